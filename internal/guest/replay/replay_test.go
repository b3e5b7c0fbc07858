package replay

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

const pieceSize = 16 << 10

func fill(l *Log, size int) {
	for i := range size / pieceSize {
		l.Write(protocol.Stdout, bytes.Repeat([]byte{byte(i)}, pieceSize))
	}
	l.End()
}

// drain reads with a pause before each frame.
func drain(t *testing.T, r *Reader, pause time.Duration) (size int, err error) {
	defer r.Close()
	for err == nil {
		time.Sleep(pause)
		var pieces []protocol.Piece
		pieces, err = r.Read(nil)
		for _, piece := range pieces {
			if piece.Data[0] != byte(piece.Seq-1) || int(piece.Seq-1)*pieceSize != size {
				t.Fatalf("piece %d came after %d bytes", piece.Seq, size)
			}
			size += len(piece.Data)
		}
	}
	return size, err
}

func TestReaders(t *testing.T) {
	const size = 4 * api.MaxReplayBytes
	for name, c := range map[string]struct {
		strict, whole bool
		pause         time.Duration
	}{
		"a slow one misses nothing":          {pause: time.Second, whole: true},
		"a stalled one holds nothing up":     {pause: time.Hour},
		"a terminal waits however long that": {pause: time.Hour, strict: true, whole: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := new(Pool).NewLog()
				r, _ := l.Follow(0)
				if c.strict {
					r.Close()
					r = l.FollowStrictly()
				}
				go fill(l, size)
				got, err := drain(t, r, c.pause)
				_, expired := errors.AsType[Expired](err)
				if c.whole != (got == size && errors.Is(err, io.EOF)) || c.whole == expired || l.Extent().Bytes != api.MaxReplayBytes {
					t.Fatal(got, err, l.Extent())
				}
			})
		})
	}
}

func TestThePoolDropsTheOldestThatEnded(t *testing.T) {
	var pool Pool
	var logs []*Log
	for range 40 {
		logs = append(logs, pool.NewLog())
		fill(logs[len(logs)-1], api.MaxReplayBytes)
	}
	var total int64
	for _, l := range logs {
		total += l.Extent().Bytes
	}
	if _, err := logs[0].Follow(0); err == nil || total > api.MaxSandboxReplayBytes || logs[10].Extent().Bytes != api.MaxReplayBytes {
		t.Fatal(err, total, logs[10].Extent())
	}
}
