//go:build linux

package operator

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/dirs"
)

// defaultGroup is made by the packages. Its members may open the daemon's socket.
const defaultGroup = "mayfly"

const noGroup = -1

// findGroup returns the id of a value of --socket-group. Only the default may be missing.
func findGroup(name string) (int, error) {
	if name == "" {
		return noGroup, nil
	}
	if id, err := strconv.ParseUint(name, 10, 31); err == nil {
		return int(id), nil
	}
	group, err := user.LookupGroup(name)
	switch {
	case err == nil:
		return strconv.Atoi(group.Gid)
	case name == defaultGroup:
		return noGroup, nil
	}
	return 0, fmt.Errorf("--socket-group: /etc/group has no %.64q; give a name from there, or a number", name)
}

// shareSocket lets a group open the socket, once it can get through the data directory.
func shareSocket(dataDir string, gid int) error {
	if gid == noGroup {
		return nil
	}
	if err := os.Chown(dirs.Socket(dataDir), -1, gid); err != nil {
		return fmt.Errorf("--socket-group: %w", err)
	}
	return os.Chmod(dirs.Socket(dataDir), 0o660)
}

// openPassage lets a group through the data directory to the socket, and no further:
// it cannot list the directory, and every other entry becomes owner-only.
func openPassage(dataDir string, gid int) error {
	info, err := os.Stat(dataDir)
	switch {
	case err != nil || gid == noGroup:
		return err
	case info.Mode()&0o001 != 0: // the operator has opened it to all
		return nil
	case info.Mode()&0o060 != 0 && groupOf(info) != gid:
		return fmt.Errorf("%s is shared with another group; `chmod g=` it, or name that with --socket-group", dataDir)
	}
	if err := closeEntries(dataDir); err != nil {
		return err
	}
	if err := os.Chown(dataDir, -1, gid); err != nil {
		return err
	}
	return os.Chmod(dataDir, info.Mode()|0o010)
}

func closeEntries(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && info.Mode()&(fs.ModeSymlink|fs.ModeSocket) == 0 && info.Mode()&0o077 != 0 {
			err = os.Chmod(filepath.Join(dir, entry.Name()), info.Mode()&^0o077)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func groupOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Gid) }

type ownUserKey struct{}

// withPeer notes whether a local connection is from the daemon's own user, or from root.
func withPeer(ctx context.Context, conn *net.UnixConn) context.Context {
	own := false
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
			own = err == nil && (peer.Uid == 0 || int(peer.Uid) == os.Geteuid())
		})
	}
	return context.WithValue(ctx, ownUserKey{}, own)
}

func fromOwnUser(ctx context.Context) bool { return ctx.Value(ownUserKey{}) == true }
