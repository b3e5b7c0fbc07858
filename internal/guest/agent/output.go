//go:build linux

package agent

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

var chunks = sync.Pool{New: func() any { return new([protocol.ChunkSize]byte) }}

// output forwards a command's stdout and stderr.
type output struct {
	limit   int64 // per pipe; zero is none
	pipes   []*os.File
	flushed sync.WaitGroup

	mu   sync.Mutex // orders the two pipes' frames
	send func(protocol.Kind, []byte) error
}

func forwardOutput(p *process, send func(protocol.Kind, []byte) error, limit int64) *output {
	o := &output{limit: limit, send: send, pipes: []*os.File{p.stdout, p.stderr}}
	o.flushed.Add(len(o.pipes))
	go o.pump(p.stdout, protocol.KindData)
	go o.pump(p.stderr, protocol.KindStderr)
	return o
}

// flush sends what the pipes hold now, and nothing after. A command ends when
// its process does, although a background child may keep the pipes open.
func (o *output) flush() {
	for _, pipe := range o.pipes {
		_ = pipe.SetReadDeadline(time.Unix(1, 0)) // it fails if the pump is done
	}
	o.flushed.Wait()
}

func (o *output) pump(pipe *os.File, kind protocol.Kind) {
	defer pipe.Close()
	chunk := chunks.Get().(*[protocol.ChunkSize]byte)
	sink := &pipeSink{output: o, kind: kind}
	_, err := io.CopyBuffer(sink, struct{ io.Reader }{pipe}, chunk[:])
	lingers := errors.Is(err, os.ErrDeadlineExceeded)
	if lingers {
		_ = pipe.SetReadDeadline(time.Time{})
		_, _ = io.CopyBuffer(sink, io.LimitReader(pipe, buffered(pipe)), chunk[:])
	}
	chunks.Put(chunk)
	o.flushed.Done()
	if lingers {
		// Closing the pipe would kill a background child at its next write.
		_, _ = io.Copy(io.Discard, struct{ io.Reader }{pipe})
	}
}

// buffered returns how many bytes wait in pipe.
func buffered(pipe *os.File) (n int64) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			count, _ := unix.IoctlGetUint32(int(fd), unix.TIOCINQ)
			n = int64(count)
		})
	}
	return n
}

// pipeSink never fails: past the limit, or with the host gone, output is
// dropped and the command runs on.
type pipeSink struct {
	*output
	kind protocol.Kind
	sent int64
}

func (s *pipeSink) Write(p []byte) (int, error) {
	keep := p
	if s.limit > 0 {
		keep = p[:min(int64(len(p)), s.limit-s.sent)]
	}
	if len(keep) > 0 {
		s.sent += int64(len(keep))
		_ = s.sendInTurn(s.kind, keep)
	}
	return len(p), nil
}

func (o *output) sendInTurn(kind protocol.Kind, payload []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.send(kind, payload)
}

// appendTail appends text, and keeps only the last most bytes.
func appendTail(kept, text []byte, most int) []byte {
	kept = append(kept, text[max(0, len(text)-most):]...)
	return append(kept[:0], kept[max(0, len(kept)-most):]...)
}
