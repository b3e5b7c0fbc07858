//go:build linux

package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// systemDirs are closed to the file routes. Commands can still reach them.
var systemDirs = []string{"/proc", "/sys", "/dev", "/boot"}

func faultf(errno syscall.Errno, format string, args ...any) error {
	return &protocol.Fault{Errno: errno, Message: fmt.Sprintf(format, args...)}
}

// fileHandler checks a file operation's path, and hands op the path it leads to.
func (a *agent) fileHandler(op func(call *protocol.Call, file *protocol.File, path string) (protocol.Reply, error)) protocol.Handler {
	return func(call *protocol.Call) (protocol.Reply, error) {
		file := call.Request.File
		inImage(file, a.defaults())
		// These two act on a link itself.
		keepLast := call.Request.Op == protocol.OpStat || call.Request.Op == protocol.OpRemove
		path, err := resolve(file.Path, keepLast)
		if err != nil {
			return protocol.Reply{}, describe(file.Path, err)
		}
		for _, dir := range systemDirs {
			if within(file.Path, dir) || within(path, dir) {
				return protocol.Reply{}, faultf(syscall.EPERM, "%s: the file routes do not reach under %s; run a command instead", file.Path, dir)
			}
		}
		if path != file.Path && !file.FollowLinks {
			return protocol.Reply{}, faultf(syscall.ELOOP,
				"%s goes through a symbolic link; use %s, or add permissive=true", file.Path, path)
		}
		reply, err := op(call, file, path)
		return reply, describe(file.Path, err)
	}
}

func within(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

// describe words a bare system error after the path that the caller gave,
// rather than a temporary one.
func describe(path string, err error) error {
	switch cause := err.(type) { //nolint:errorlint // a wrapped error already has its context
	case *fs.PathError:
		return fmt.Errorf("%s: %w", path, cause.Err)
	case *os.LinkError:
		return fmt.Errorf("%s: %w", path, cause.Err)
	case syscall.Errno:
		return fmt.Errorf("%s: %w", path, cause)
	}
	return err
}

// resolve follows the links in path, whose end need not exist.
func resolve(path string, keepLast bool) (string, error) {
	if path == "/" {
		return path, nil
	}
	if !keepLast {
		resolved, err := filepath.EvalSymlinks(path)
		if err == nil {
			return resolved, nil
		}
		if !errors.Is(err, fs.ErrNotExist) {
			if _, statErr := os.Stat(path); statErr != nil {
				return "", statErr // EvalSymlinks reports a loop without its errno
			}
			return "", err
		}
	}
	parent, err := resolve(filepath.Dir(path), false)
	if err != nil {
		return "", err
	}
	path = filepath.Join(parent, filepath.Base(path))
	if target, err := os.Readlink(path); err == nil && !keepLast {
		return "", faultf(syscall.ENOENT, "%s is a symbolic link to %s, which does not exist", path, target)
	}
	return path, nil
}
