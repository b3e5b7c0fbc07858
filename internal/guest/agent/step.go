//go:build linux

package agent

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/account"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// attempt is a step's process. Its stdout is the answer, and its stderr the output. Its stdin
// is a file, as under a contest's judge, so a program may ask for its size.
type attempt struct {
	*process
	job    *os.File // if the forker made it
	exited bool
	peak   peak

	output *output
	mu     sync.Mutex
	said   []byte
}

// openStreams returns the child's stdin, output and answer. The last two are the caller's to close.
func (p *process) openStreams() (stdin uintptr, theirs []uintptr, err error) {
	fd, err := unix.MemfdCreate("stdin", unix.MFD_CLOEXEC)
	if err != nil {
		return 0, nil, err
	}
	p.stdin = os.NewFile(uintptr(fd), "stdin")
	for _, ours := range []**os.File{&p.stderr, &p.stdout} {
		var end int
		if *ours, end, err = pipe(false, trialAccount); err != nil {
			break
		}
		theirs = append(theirs, uintptr(end))
	}
	return uintptr(fd), theirs, err
}

func (t *attempt) close() {
	t.closeFiles()
	_ = t.job.Close()
	t.peak.close()
}

func (a *agent) step(call *protocol.Call) (protocol.Reply, error) {
	b, spec, in := &a.bench, call.Request.Step, call.DataReader()
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := a.clearLast(); err != nil {
		return protocol.Reply{}, err
	}
	if err := b.writeFiles(spec, in); err != nil {
		return protocol.Reply{}, err
	}
	t, err := a.begin(spec, in)
	if err != nil {
		return protocol.Reply{}, err
	}
	abandoned := whenAbandoned(call)
	_ = call.Begin()
	answer := &answer{call: call, until: []byte(spec.Until), left: spec.MaxAnswer, over: make(chan struct{})}
	t.output = forwardOutput(t.process, func(kind protocol.Kind, text []byte) error {
		if kind == protocol.KindData {
			return answer.add(text)
		}
		t.keep(text)
		return nil
	}, 0)
	var status *unix.WaitStatus
	select {
	case exited, ok := <-t.status:
		if !ok {
			return protocol.Reply{}, errForkerGone
		}
		status, t.exited = &exited, true
	case <-answer.over:
	case <-abandoned:
		return protocol.Reply{}, errors.New("abandoned")
	}
	end := t.end(status)
	end.Overran = answer.left < 0
	return protocol.Reply{Ended: end}, nil
}

// begin takes the rest of in, and sets a step's process going.
func (a *agent) begin(spec *protocol.Step, in io.Reader) (t *attempt, err error) {
	b := &a.bench
	fill := func(stdin *os.File) error {
		if spec.StdinBytes == 0 {
			return nil
		}
		_, err := io.CopyN(io.NewOffsetWriter(stdin, 0), in, spec.StdinBytes)
		return err
	}
	if len(spec.Argv) == 0 {
		if t, b.next = b.next, nil; t == nil {
			if t, err = a.fork(); err != nil {
				return nil, err
			}
		}
		b.last = t
		defer t.job.Close()
		if err := fill(t.stdin); err != nil {
			return nil, err
		}
		chunk := chunks.Get().(*[protocol.ChunkSize]byte)
		defer chunks.Put(chunk)
		if _, err = io.CopyBuffer(struct{ io.Writer }{t.job}, in, chunk[:]); errors.Is(err, unix.EPIPE) {
			_, err = io.Copy(io.Discard, in) // its status says why
		}
		return t, err
	}
	t = new(attempt)
	var theirs []uintptr
	defer func() { closeAll(theirs) }()
	t.process, err = a.launch(b.env, &protocol.Exec{Argv: spec.Argv, User: b.user, Cwd: spec.Dir}, func(p *process, _ account.Account) (_ []uintptr, err error) {
		var stdin uintptr
		if stdin, theirs, err = p.openStreams(); err != nil {
			return nil, err
		}
		t.peak = watchPeak(p.group)
		if spec.Capture {
			return []uintptr{stdin, theirs[1], theirs[0]}, fill(p.stdin)
		}
		return []uintptr{stdin, theirs[0], theirs[0], theirs[1]}, fill(p.stdin)
	})
	if err != nil {
		t.peak.close()
		return nil, err
	}
	b.last = t
	return t, nil
}

func (b *bench) writeFiles(spec *protocol.Step, in io.Reader) error {
	mkdir, open, dir := os.MkdirAll, os.OpenFile, spec.Dir
	if b.pad == nil {
		if err := mkdir(dir, 0o755); err != nil {
			return faultf(unix.EINVAL, "%v", err)
		}
	} else if len(spec.Files) > 0 { // an earlier step may have left links
		root, err := os.OpenRoot("/tmp")
		if err != nil {
			return err
		}
		defer root.Close()
		mkdir, open, dir = root.MkdirAll, root.OpenFile, filepath.Base(protocol.TrialDir)
	}
	for _, f := range spec.Files {
		path := filepath.Join(dir, f.Path)
		_ = mkdir(filepath.Dir(path), 0o755) // if it fails, so does what follows
		file, err := open(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NONBLOCK, 0o755)
		if err != nil {
			return faultf(unix.EINVAL, "%v", err)
		}
		_, err = io.CopyN(file, in, f.Size)
		if err = cmp.Or(err, file.Close()); err != nil {
			return fmt.Errorf("write %s: %w", f.Path, err)
		}
	}
	return nil
}

func (t *attempt) keep(text []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.said = appendTail(t.said, text, api.MaxVerdictOutputBytes)
}

// end describes a step, whose process has ended if there is a status.
func (t *attempt) end(status *unix.WaitStatus) *protocol.StepEnd {
	if t.output != nil {
		t.output.flush()
		t.output = nil
	}
	end := &protocol.StepEnd{Output: t.said, PeakBytes: t.peak.read()}
	if status != nil {
		end.Exit = t.exit(*status)
	} else {
		end.Exit.OOMKilled = t.group.sawOOMKill()
	}
	return end
}

// answer passes on what a step answers, until that is complete or too long.
type answer struct {
	call        *protocol.Call
	until, seen []byte
	left        int64
	over        chan struct{}
}

func (a *answer) add(text []byte) (err error) {
	if isClosed(a.over) {
		return nil
	}
	if fits := text[:min(int64(len(text)), a.left)]; len(fits) > 0 {
		err = a.call.Write(protocol.KindData, fits)
	}
	a.left -= int64(len(text))
	a.seen = append(a.seen, text...)
	if a.left < 0 || (len(a.until) > 0 && bytes.Contains(a.seen, a.until)) {
		close(a.over)
	}
	a.seen = append(a.seen[:0], a.seen[max(0, len(a.seen)-len(a.until)):]...)
	return err
}

// peak follows the most memory that a cgroup holds, beyond what it held at first. One that is
// used again is still charged for the files that its earlier programs read.
type peak struct {
	fd    int
	first int64
}

func watchPeak(g *cgroup) (p peak) {
	fd, err := unix.Openat(g.dir, "memory.peak", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return p
	}
	_, _ = unix.Write(fd, []byte("reset"))
	p.fd = fd
	p.first = p.read()
	return p
}

func (p peak) read() int64 {
	if p.fd == 0 {
		return 0
	}
	var text [32]byte
	n, _ := unix.Pread(p.fd, text[:], 0)
	most, _ := strconv.ParseInt(string(text[:max(n-1, 0)]), 10, 64)
	return max(0, most-p.first)
}

func (p peak) close() {
	if p.fd != 0 {
		_ = unix.Close(p.fd)
	}
}
