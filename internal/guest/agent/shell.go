//go:build linux

package agent

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/guest/terminal"
)

// shell runs a managed terminal for one client, and hangs it up when that leaves. If it
// is the host that is lost, as in a pause, the shell stays, and can be attached to.
func (a *agent) shell(call *protocol.Call) (protocol.Reply, error) {
	m, refusal, err := a.manage(call.Request.Exec)
	if m == nil {
		return refusal, err
	}
	reader := m.log.FollowStrictly()
	defer reader.Close()
	go m.attend(a.cgroups)
	_ = call.Begin() // the next read fails too

	left := make(chan struct{})
	go func() {
		defer close(left)
		frames := call.DataReader()
		err := terminal.ReadFrames(frames, patientWriter{call, m.stdin}, func(size api.TerminalSize) { _ = terminal.Resize(m.stdin, size) })
		if !protocol.GaveUp(err) {
			// The terminal may have closed first, and its last output is still to be sent.
			_, err = io.Copy(io.Discard, frames)
		}
		if (err == nil || protocol.GaveUp(err)) && !isClosed(m.leaderGone) {
			reader.Close() // or the terminal's tap could be waiting for it
			_, _ = m.stdin.Close(), unix.Kill(-m.pid, unix.SIGHUP)
		}
	}()
	err = sendOutput(call, reader, left, func(piece protocol.Piece, frame []byte) []byte { return append(frame, piece.Data...) })
	if errors.Is(err, io.ErrClosedPipe) {
		err = nil
	}
	return m.reply(), err
}
