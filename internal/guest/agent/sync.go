//go:build linux

package agent

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/account"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/guest/timers"
	"github.com/mayfly-vm/mayfly/internal/treesync"
)

const (
	// SyncHelper is the first argument with which this program serves one synced directory.
	SyncHelper = "sync"
	// syncMarks has a file for each client's tree. Being in memory, it goes back with a rollback,
	// and is lost in a cold boot, as recent writes may be.
	syncMarks = "/dev/.mayfly-sync"
	// syncerIdle is how long a helper is kept for its index of the files.
	syncerIdle = 30 * time.Minute
)

// syncers are the helpers that wait for a next request.
type syncers struct {
	mu   sync.Mutex
	idle []*syncer // the least recently used first
}

type syncer struct {
	*process
	args   []string
	frames *protocol.Frames
	expiry *time.Timer
}

// take removes an idle helper that is wanted, if there is one.
func (s *syncers) take(wanted func(*syncer) bool) *syncer {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.idle, wanted)
	if i < 0 {
		return nil
	}
	helper := s.idle[i]
	s.idle = slices.Delete(s.idle, i, i+1)
	helper.expiry.Stop()
	return helper
}

func (a *agent) keepSyncer(helper *syncer) {
	s := &a.syncers
	if oldest := s.take(func(*syncer) bool { return len(s.idle) >= api.MaxSyncsPerSandbox }); oldest != nil {
		a.retire(oldest.process)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle, helper.expiry = append(s.idle, helper), time.AfterFunc(syncerIdle, func() {
		if s.take(func(other *syncer) bool { return other == helper }) != nil {
			a.retire(helper.process)
		}
	})
}

// sync passes one request to the directory's helper, and its answer back.
func (a *agent) sync(call *protocol.Call, file *protocol.File, path string) (reply protocol.Reply, err error) {
	if path == "/" {
		return reply, faultf(unix.EPERM, "/ holds /proc, /sys and /dev; sync a directory under it")
	}
	if _, err := makeDirs(path, file.User, 0o755); err != nil {
		return reply, err
	}
	args := []string{SyncHelper, call.Request.Tree, file.User, path}
	helper := a.syncers.take(func(other *syncer) bool { return slices.Equal(other.args, args) })
	if helper != nil && len(helper.status) > 0 { // something killed it
		a.retire(helper.process)
		helper = nil
	}
	if helper == nil {
		p, err := a.startHelper(args...)
		if err != nil {
			return reply, fmt.Errorf("start the sync helper: %w", err)
		}
		helper = &syncer{process: p, args: args, frames: framesOn(p.stdout, p.stdin)}
	}
	if err = helper.relay(call); err != nil {
		a.retire(helper.process)
		return reply, fmt.Errorf("the sync helper failed: %s", err.Error())
	}
	a.keepSyncer(helper)
	return reply, nil
}

func framesOn(r io.Reader, w io.Writer) *protocol.Frames {
	return protocol.NewFrames(struct {
		io.Reader
		io.Writer
	}{bufio.NewReaderSize(r, 2*protocol.ChunkSize), w})
}

func (h *syncer) relay(call *protocol.Call) error {
	buf := make([]byte, protocol.ChunkSize)
	if _, err := io.CopyBuffer(h.frames.DataWriter(), call.DataReader(), buf); err != nil {
		return err
	}
	if err := errors.Join(h.frames.Write(protocol.KindEnd, nil), call.Begin()); err != nil {
		return err
	}
	_, err := io.CopyBuffer(call.DataWriter(), h.frames.DataReader(), buf)
	return err
}

// ServeSync is the helper. It answers requests on stdin, as user, until that is closed.
func ServeSync(tree, user, dir string) error {
	acct, err := account.Lookup(user)
	if err != nil {
		return err
	}
	_, _ = timers.Slacken(), os.MkdirAll(syncMarks, 0o700)
	// Without its mark, the client deletes and overwrites nothing.
	mark, _ := os.OpenFile(filepath.Join(syncMarks, tree), os.O_RDWR|os.O_CREATE, 0o600)
	// Every file that it writes makes events, which it reads only afterwards.
	_ = os.WriteFile("/proc/sys/fs/inotify/max_queued_events", []byte("262144"), 0)
	if err := acct.Become(); err != nil {
		return err
	}
	unix.Umask(0)
	server, frames := treesync.NewServer(dir, mark), framesOn(os.Stdin, os.Stdout)
	for err == nil {
		if err = server.Serve(frames.DataReader(), frames.DataWriter()); err == nil {
			err = frames.Write(protocol.KindEnd, nil)
		}
	}
	return err
}
