//go:build linux

package agent

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/account"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/tarball"
)

func modeOr(file *protocol.File, fallback uint32) uint32 {
	if file.Mode != nil {
		return *file.Mode
	}
	return fallback
}

// upload writes aside and renames, so that path never holds a part of the file.
func upload(call *protocol.Call, file *protocol.File, path string) (reply protocol.Reply, err error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return reply, syscall.EISDIR
	}
	owner, err := makeDirs(filepath.Dir(path), file.User, 0o755)
	if err != nil {
		return reply, err
	}
	temp, err := os.OpenFile(filepath.Join(filepath.Dir(path), tarball.TempName()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return reply, err
	}
	defer func() {
		if err != nil {
			_, _ = temp.Close(), os.Remove(temp.Name())
		}
	}()
	if reply.Bytes, err = io.Copy(struct{ io.Writer }{temp}, call.DataReader()); err != nil {
		return reply, err
	}
	if err := temp.Chown(owner.UID, owner.GID); err != nil {
		return reply, err
	}
	if err := syscall.Chmod(temp.Name(), modeOr(file, 0o644)); err != nil {
		return reply, err
	}
	if err := temp.Close(); err != nil {
		return reply, err
	}
	return reply, os.Rename(temp.Name(), path)
}

// makeDirs creates dir and its missing parents for user, and returns that owner.
func makeDirs(dir, user string, mode uint32) (tarball.Owner, error) {
	acct, err := account.Lookup(user)
	owner := tarball.Owner{UID: int(acct.Uid), GID: int(acct.Gid)}
	if err != nil {
		return owner, err
	}
	return owner, makeOwnedDirs(dir, owner, mode)
}

func makeOwnedDirs(dir string, owner tarball.Owner, mode uint32) error {
	info, err := os.Stat(dir)
	switch {
	case err == nil && info.IsDir():
		return nil
	case err == nil:
		return syscall.ENOTDIR
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if err := makeOwnedDirs(filepath.Dir(dir), owner, 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); errors.Is(err, fs.ErrExist) {
		return nil // another call was quicker
	} else if err != nil {
		return err
	}
	if err := os.Chown(dir, owner.UID, owner.GID); err != nil {
		return err
	}
	return syscall.Chmod(dir, mode)
}

func download(call *protocol.Call, file *protocol.File, path string) (reply protocol.Reply, err error) {
	// Without O_NONBLOCK, opening a FIFO would wait for a writer.
	source, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return reply, err
	}
	defer source.Close()
	info, err := source.Stat()
	switch {
	case err != nil:
		return reply, err
	case info.IsDir():
		return reply, faultf(syscall.EISDIR, "%s is a directory; download it from files/archive", file.Path)
	case !info.Mode().IsRegular():
		return reply, faultf(syscall.EINVAL, "%s is not a regular file", file.Path)
	}
	described := describeFile(path, info)
	if err := call.WriteJSON(protocol.KindStarted, protocol.Reply{Info: &described}); err != nil {
		return reply, err
	}
	reply.Bytes, err = io.CopyBuffer(call.DataWriter(), io.LimitReader(source, info.Size()), make([]byte, protocol.ChunkSize))
	if err == nil && reply.Bytes < info.Size() {
		err = fmt.Errorf("%s shrank while it was being read", file.Path)
	}
	return reply, err
}

func unpack(call *protocol.Call, file *protocol.File, path string) (reply protocol.Reply, err error) {
	owner, err := makeDirs(path, file.User, 0o755)
	if err != nil {
		return reply, err
	}
	reply.Bytes, err = tarball.Unpack(call.DataReader(), path, &owner)
	if _, hasErrno := errors.AsType[syscall.Errno](err); err != nil && !hasErrno {
		err = faultf(syscall.EINVAL, "%v", err)
	} else if err != nil {
		err = fmt.Errorf("%s: %w", file.Path, err)
	}
	return reply, err
}

func pack(call *protocol.Call, _ *protocol.File, path string) (reply protocol.Reply, err error) {
	if _, err := os.Stat(path + "/."); err != nil {
		return reply, err
	}
	if path == "/" {
		return reply, faultf(syscall.EPERM, "/ holds /proc, /sys and /dev; download its directories one by one")
	}
	if err := call.WriteJSON(protocol.KindStarted, reply); err != nil {
		return reply, err
	}
	out := bufio.NewWriterSize(call.DataWriter(), protocol.ChunkSize)
	if err := tarball.Pack(out, path); err != nil {
		return reply, fmt.Errorf("pack: %w", err)
	}
	return reply, out.Flush()
}

func stat(_ *protocol.Call, _ *protocol.File, path string) (protocol.Reply, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return protocol.Reply{}, err
	}
	described := describeFile(path, info)
	return protocol.Reply{Info: &described}, nil
}

func list(_ *protocol.Call, file *protocol.File, path string) (reply protocol.Reply, err error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return reply, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return reply, err
	}
	slices.Sort(names)
	reply.Total = len(names)
	names = names[min(file.Offset, len(names)):]
	room := api.MaxListedBytes // which fits in a reply with every byte escaped
	for _, name := range names[:min(file.Limit, len(names))] {
		entry := filepath.Join(path, name)
		if info, err := os.Lstat(entry); err == nil { // it may have been deleted since
			described := describeFile(entry, info)
			if room -= len(name) + len(described.LinkTarget); room < 0 {
				break
			}
			reply.Entries = append(reply.Entries, described)
		}
	}
	return reply, nil
}

func mkdir(call *protocol.Call, file *protocol.File, path string) (protocol.Reply, error) {
	if _, err := makeDirs(path, file.User, modeOr(file, 0o755)); err != nil {
		return protocol.Reply{}, err
	}
	return stat(call, file, path)
}

func remove(_ *protocol.Call, file *protocol.File, path string) (protocol.Reply, error) {
	if path == "/" {
		return protocol.Reply{}, faultf(syscall.EPERM, "/ cannot be removed; destroy the sandbox instead")
	}
	err := os.Remove(path)
	if errors.Is(err, syscall.ENOTEMPTY) {
		if !file.Recursive {
			return protocol.Reply{}, faultf(syscall.ENOTEMPTY, "%s is not empty; add recursive=true to remove its contents too", file.Path)
		}
		err = os.RemoveAll(path)
	}
	return protocol.Reply{}, err
}

func describeFile(path string, info fs.FileInfo) api.FileInfo {
	sys := info.Sys().(*syscall.Stat_t)
	described := api.FileInfo{
		Name: info.Name(), Type: api.TypeOther, Size: info.Size(), Mode: fmt.Sprintf("%04o", sys.Mode&0o7777),
		UID: sys.Uid, GID: sys.Gid, ModifiedAt: api.Time{Time: info.ModTime()},
	}
	switch info.Mode().Type() {
	case 0:
		described.Type = api.TypeFile
	case fs.ModeDir:
		described.Type = api.TypeDir
	case fs.ModeSymlink:
		described.Type = api.TypeSymlink
		described.LinkTarget, _ = os.Readlink(path)
	}
	return described
}
