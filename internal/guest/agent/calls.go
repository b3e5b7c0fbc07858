//go:build linux

package agent

import (
	"errors"
	"os"
	"time"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// stuckCheck is how often a write that is stuck looks whether anyone still waits for it.
const stuckCheck = 2 * time.Second

// whenAbandoned returns a channel that is closed if the host gives up on call. It takes over reading it.
func whenAbandoned(call *protocol.Call) <-chan struct{} {
	abandoned := make(chan struct{})
	go func() {
		if call.Abandoned() {
			close(abandoned)
		}
	}()
	return abandoned
}

// whenOver is whenAbandoned for a call that is no use without the host, however that went.
func whenOver(call *protocol.Call) <-chan struct{} {
	over := make(chan struct{})
	go func() {
		call.Abandoned()
		close(over)
	}()
	return over
}

// patientWriter writes a call's data to a program that may never read it.
type patientWriter struct {
	call *protocol.Call
	to   interface {
		Write([]byte) (int, error)
		SetWriteDeadline(time.Time) error
	}
}

func (w patientWriter) Write(p []byte) (written int, err error) {
	defer func() { _ = w.to.SetWriteDeadline(time.Time{}) }()
	for err == nil {
		_ = w.to.SetWriteDeadline(time.Now().Add(stuckCheck))
		var n int
		n, err = w.to.Write(p[written:])
		if written += n; !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		err = w.call.Over()
	}
	return written, err
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
