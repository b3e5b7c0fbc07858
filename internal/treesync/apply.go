package treesync

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/mayfly-vm/mayfly/internal/tarball"
)

const (
	// smallFile is the size up to which a new file is written at once, with no temporary name.
	smallFile = 128 << 10
	ownerBits = 0o700
)

// errStale fails an op that was planned on what is no longer so. The next round plans again.
var errStale = errors.New("it keeps changing")

func isStale(err error) bool {
	return errors.Is(err, errStale) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) || errors.Is(err, syscall.ENOTDIR)
}

// apply does an op. It may leave some of content unread.
func (t *tree) apply(o op, content io.Reader) error {
	path, name := split(o.path)
	if tarball.IsGit(name) {
		return fs.ErrPermission
	}
	parent, dir, err := t.enter(path)
	if err != nil {
		return err
	}
	unchanged := func() error {
		if t.peek(parent, dir, name) != o.was {
			return errStale
		}
		return nil
	}
	made := stamp{size: o.to.Size, mtime: time.Now().UnixNano()}
	switch {
	case o.carries() && o.was.Kind == None && o.to.Size <= smallFile:
		err = t.createSmall(dir, name, o.to, made, content)
	case o.carries():
		err = replace(dir, name, unchanged, func(temp string) error { return t.create(dir, temp, o.to, made, content) })
	case o.to.Kind == Link:
		err = replace(dir, name, unchanged, func(temp string) error { return dir.Symlink(o.to.Text, temp) })
	case o.to.Kind == Dir && o.was.Kind == None:
		return t.mkdir(parent, dir, name, o.to)
	default:
		if err = unchanged(); err == nil {
			err = alter(dir, name, o)
		}
		made = stamp{}
	}
	if err != nil {
		return err
	}
	if o.to.Kind == None {
		t.drop(parent, name)
		return nil
	}
	n := t.child(parent, name)
	n.stamp, n.judged, n.wasDir, n.ignore = made, parent.rules, o.to.Kind == Dir, false
	if t.set(n, o.to); name == ignoreName { // now, while little has come that would be judged again
		_ = t.scan(parent, dir, parent.inherited) // the next refresh fails too
	}
	return nil
}

// peek is look, but does not go into a directory.
func (t *tree) peek(parent *node, dir *os.Root, name string) Entry {
	if info, err := dir.Lstat(name); err == nil && info.IsDir() {
		return Entry{Kind: Dir, Mode: info.Mode().Perm() | ownerBits}
	}
	return t.look(parent, dir, name)
}

// alter does what needs nothing new: a rename, a removal or a change of mode.
func alter(dir *os.Root, name string, o op) error {
	switch {
	case o.aside != "":
		return dir.Rename(name, o.aside)
	case o.to.Kind == None:
		return dir.Remove(name) // which spares a directory that is not empty
	}
	return dir.Chmod(name, o.to.Mode)
}

func (t *tree) mkdir(parent *node, dir *os.Root, name string, e Entry) error {
	if err := dir.Mkdir(name, e.Mode); err != nil {
		return err
	}
	info, err := dir.Lstat(name)
	if err == nil && info.Mode().Perm() != e.Mode { // the umask
		err = dir.Chmod(name, e.Mode)
	}
	if err != nil || !info.IsDir() {
		return cmp.Or(err, errStale)
	}
	t.drop(parent, name)
	n := t.child(parent, name)
	n.judged, n.wasDir, n.inherited, n.rules = parent.rules, true, parent.rules, parent.rules
	t.adopt(n, info)
	t.set(n, e)
	return nil
}

// replace has create make an entry under a temporary name, which takes name's place if that is unchanged.
func replace(dir *os.Root, name string, unchanged func() error, create func(temp string) error) error {
	temp := tarball.TempName()
	err := create(temp)
	if err == nil {
		err = unchanged()
	}
	if err == nil {
		err = dir.Rename(temp, name)
	}
	if err != nil {
		_ = dir.Remove(temp)
	}
	return err
}

func (t *tree) createSmall(dir *os.Root, name string, e Entry, made stamp, content io.Reader) error {
	data := t.buf[:e.Size]
	if _, err := io.ReadFull(content, data); err != nil {
		return err
	}
	if xxhash.Sum64(data) != e.Hash {
		return errStale
	}
	return t.writeNew(dir, name, e, made, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}

func (t *tree) create(dir *os.Root, name string, e Entry, made stamp, content io.Reader) error {
	return t.writeNew(dir, name, e, made, func(file *os.File) error {
		sum := xxhash.New()
		n, err := io.CopyBuffer(io.MultiWriter(file, sum), content, t.buf)
		if err == nil && (n != e.Size || sum.Sum64() != e.Hash) {
			err = errStale
		}
		return err
	})
}

// writeNew gives a file the present time, so that make and its like see it as new.
func (t *tree) writeNew(dir *os.Root, name string, e Entry, made stamp, fill func(*os.File) error) error {
	file, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, e.Mode)
	if err != nil {
		return err
	}
	if err = fill(file); err == nil && !t.noUmask {
		err = file.Chmod(e.Mode)
	}
	if err = errors.Join(err, file.Close()); err != nil {
		_ = dir.Remove(name)
		return err
	}
	_ = dir.Chtimes(name, time.Time{}, time.Unix(0, made.mtime)) // or it is read again
	return nil
}

// send writes exactly size bytes for a file. If it has changed or gone they are the wrong ones,
// which the receiver finds out. One that has only grown is sent as it was.
func (t *tree) send(w io.Writer, path string, size int64) error {
	var content io.Reader = zeros{}
	parent, name := split(path)
	if _, dir, err := t.enter(parent); err == nil {
		if file, err := openRegular(dir, name); err == nil {
			defer file.Close()
			content = io.MultiReader(untilError{file}, content)
		}
	}
	_, err := io.CopyBuffer(struct{ io.Writer }{w}, io.LimitReader(content, size), t.buf)
	return err
}

// openRegular refuses a link, even one that has this moment taken a file's place.
func openRegular(dir *os.Root, name string) (*os.File, error) {
	file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := dir.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(errStale, file.Close())
	}
	return file, nil
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

type untilError struct{ io.Reader }

func (r untilError) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil {
		err = io.EOF
	}
	return n, err
}
