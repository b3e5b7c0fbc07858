package eval

import (
	"bufio"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/gofrs/flock"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
)

// Journal keeps verdicts as they come, so that a run that is cut short, however that happens,
// can go on. Each is filed under all that it depends on.
type Journal struct {
	file *os.File
	lock *flock.Flock
	// earlier has the verdicts of other runs.
	earlier map[key]span

	mu   sync.Mutex
	size int64
}

type entry struct {
	Key     string      `json:"key"`
	Verdict api.Verdict `json:"verdict"`
}

// OpenJournal opens or creates one. With fresh, it forgets what that holds.
func OpenJournal(path string, fresh bool) (_ *Journal, err error) {
	j := &Journal{lock: flock.New(path + ".lock"), earlier: map[key]span{}}
	if locked, err := j.lock.TryLock(); err == nil && !locked { // some filesystems have no locks
		return nil, errors.New("another run is writing the same results; wait for it, or choose another file with --out")
	}
	if j.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666); err == nil && !fresh {
		err = j.scan()
	}
	if err == nil {
		err = j.file.Truncate(j.size)
	}
	if err != nil {
		j.Close(true)
		return nil, fmt.Errorf("open the journal: %w", err)
	}
	return j, nil
}

// Earlier is how many verdicts of other runs it has.
func (j *Journal) Earlier() int { return len(j.earlier) }

// scan leaves out whatever a crash has damaged.
func (j *Journal) scan() error {
	for lines := bufio.NewReader(j.file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var e entry
		if json.Unmarshal(line, &e) == nil && e.Verdict.Outcome != api.OutcomeSystemError {
			if k, _ := hex.DecodeString(e.Key); len(k) == len(key{}) {
				j.earlier[key(k)] = span{j.size, int32(len(line))}
			}
		}
		j.size += int64(len(line))
	}
}

func (j *Journal) add(k key, verdict api.Verdict) (span, error) {
	line := append(records.Encode(entry{hex.EncodeToString(k[:]), verdict}), '\n')
	j.mu.Lock()
	defer j.mu.Unlock()
	if _, err := j.file.WriteAt(line, j.size); err != nil {
		return span{}, err
	}
	j.size += int64(len(line))
	return span{j.size - int64(len(line)), int32(len(line))}, nil
}

func (j *Journal) verdict(at span) (api.Verdict, error) {
	var e entry
	line, err := at.read(j.file)
	if err == nil {
		err = json.Unmarshal(line, &e)
	}
	return e.Verdict, err
}

// Close deletes the journal, unless it is to be kept and holds anything.
func (j *Journal) Close(keep bool) {
	if j.file != nil {
		info, err := j.file.Stat()
		_ = j.file.Close()
		if !keep || (err == nil && info.Size() == 0) {
			_ = os.Remove(j.file.Name())
		}
	}
	_ = j.lock.Close()
	_ = os.Remove(j.lock.Path())
}
