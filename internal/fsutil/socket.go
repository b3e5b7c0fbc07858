package fsutil

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
)

// maxSocketPath is the longest path that fits a Unix socket's address.
const maxSocketPath = 103

// linuxOPath is O_PATH, which opens a directory that may be entered but not listed.
const linuxOPath = 0x200000

// withShortPath calls use with a name for path that fits a socket's address.
func withShortPath[T any](path string, use func(string) (T, error)) (result T, err error) {
	if len(path) <= maxSocketPath || runtime.GOOS != "linux" {
		return use(path)
	}
	dir, err := os.OpenFile(filepath.Dir(path), linuxOPath, 0)
	if err != nil {
		return result, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}

// DialUnix connects to the socket at path, however long the path is.
func DialUnix(ctx context.Context, path string) (net.Conn, error) {
	return withShortPath(path, func(short string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", short)
	})
}

// ListenUnix listens at path, however long it is. Closing the listener leaves
// the socket's file in place.
func ListenUnix(path string) (*net.UnixListener, error) {
	return withShortPath(path, func(short string) (*net.UnixListener, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: short})
		if err == nil {
			listener.SetUnlinkOnClose(false)
		}
		return listener, err
	})
}
