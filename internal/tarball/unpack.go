package tarball

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const copyBufferSize = 128 << 10

// ErrMalformed marks an archive that is damaged, cut short, or holds something
// that Unpack refuses.
var ErrMalformed = errors.New("bad tar archive")

// Owner is who gets the files.
type Owner struct{ UID, GID int }

// Unpack extracts r into dir, which must exist, and returns the bytes of file
// content written. The archive is not trusted: nothing is written outside dir,
// even through a link, and set-id bits are dropped. Each file appears whole or
// not at all, and a directory that exists keeps its mode. With a nil owner, files
// belong to the calling user, whose umask applies.
func Unpack(r io.Reader, dir string, owner *Owner) (int64, error) {
	return unpack(r, dir, owner, nil)
}

// UnpackOutsideGit is Unpack for a user's own machine. It passes over each entry that is
// in a .git, or would be written to one through a link, and tells skipped its name.
func UnpackOutsideGit(r io.Reader, dir string, skipped func(name string)) (int64, error) {
	return unpack(r, dir, nil, skipped)
}

func unpack(r io.Reader, dir string, owner *Owner, skipped func(string)) (int64, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return 0, err
	}
	defer root.Close()
	source := &watchedReader{Reader: r}
	u := &unpacker{root: root, owner: owner, skipped: skipped, archive: tar.NewReader(source), buf: make([]byte, copyBufferSize), made: map[string]*tar.Header{}}
	for {
		header, err := u.archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return u.written, fmt.Errorf("%w: %w", ErrMalformed, err)
		}
		if err := u.entry(header); errors.Is(err, io.ErrUnexpectedEOF) {
			return u.written, fmt.Errorf("%w: it ends inside %q", ErrMalformed, header.Name)
		} else if err != nil {
			return u.written, err
		}
	}
	// archive/tar takes the end of input between entries for the end of the archive.
	if source.starved {
		return u.written, fmt.Errorf("%w: it has no end marker, so it may be cut short", ErrMalformed)
	}
	if _, err := io.Copy(io.Discard, r); err != nil {
		return u.written, err
	}
	return u.written, u.finishDirs()
}

// watchedReader notes whether a Read found nothing left.
type watchedReader struct {
	io.Reader
	starved bool
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.starved = r.starved || (n < len(p) && errors.Is(err, io.EOF))
	return n, err
}

type unpacker struct {
	root    *os.Root
	owner   *Owner
	skipped func(name string) // if set, .git is off limits
	archive *tar.Reader
	buf     []byte
	written int64
	made    map[string]*tar.Header // the directories created, each with its entry if it has one
}

func (u *unpacker) offLimits(name string) (bool, error) {
	if u.skipped == nil {
		return false, nil
	}
	return inGit(filepath.Join(u.root.Name(), name))
}

func localName(name string) (string, error) {
	local := filepath.Clean(filepath.FromSlash(name))
	if !filepath.IsLocal(local) {
		return "", fmt.Errorf("%w: %q points outside the directory", ErrMalformed, name)
	}
	return local, nil
}

func (u *unpacker) entry(header *tar.Header) (err error) {
	if header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	if header.Name, err = localName(header.Name); err != nil || header.Name == "." {
		return err
	}
	if off, err := u.offLimits(header.Name); err != nil {
		return fmt.Errorf("unpack %.200s: %w", header.Name, err)
	} else if off {
		u.skipped(header.Name)
		return nil
	}
	switch header.Typeflag {
	case tar.TypeDir:
		err := u.mkdirAll(header.Name)
		if _, ours := u.made[header.Name]; ours {
			u.made[header.Name] = &tar.Header{Mode: header.Mode, ModTime: header.ModTime}
		}
		return err
	case tar.TypeReg, tar.TypeGNUSparse:
		return u.place(header.Name, func(temp string) error { return u.writeFile(temp, header) })
	case tar.TypeSymlink:
		return u.place(header.Name, func(temp string) error { return u.root.Symlink(header.Linkname, temp) })
	case tar.TypeLink:
		target, err := localName(header.Linkname)
		if err != nil {
			return err
		}
		if u.skipped != nil { // Pack makes none, and it could give a new name to one of the user's files
			return fmt.Errorf("%w: %q is a hard link", ErrMalformed, header.Name)
		}
		return u.place(header.Name, func(temp string) error { return u.root.Link(target, temp) })
	default:
		return fmt.Errorf("%w: %q is not a file, directory or link", ErrMalformed, header.Name)
	}
}

// place has create make an entry under a temporary name, and renames it to name.
func (u *unpacker) place(name string, create func(temp string) error) error {
	if err := u.mkdirAll(filepath.Dir(name)); err != nil {
		return err
	}
	temp := filepath.Join(filepath.Dir(name), TempName())
	err := create(temp)
	if err == nil {
		err = u.chown(temp)
	}
	if err == nil {
		err = u.root.Rename(temp, name)
	}
	if err != nil {
		_ = u.root.Remove(temp)
		return fmt.Errorf("unpack %s: %w", name, err)
	}
	return nil
}

const tempPrefix, tempRandom = ".mayfly-", 12

// TempName returns a file name under which to write before a rename.
func TempName() string { return tempPrefix + strings.ToLower(rand.Text()[:tempRandom]) }

// IsTempName reports whether name could be from TempName.
func IsTempName(name string) bool {
	random, ok := strings.CutPrefix(name, tempPrefix)
	return ok && len(random) == tempRandom && strings.Trim(random, "abcdefghijklmnopqrstuvwxyz234567") == ""
}

func (u *unpacker) writeFile(name string, header *tar.Header) error {
	file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(header.Mode).Perm())
	if err != nil {
		return err
	}
	n, err := io.CopyBuffer(struct{ io.Writer }{file}, u.archive, u.buf)
	u.written += n
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return u.setAttributes(name, header)
}

func (u *unpacker) mkdirAll(name string) error {
	info, err := u.root.Stat(name)
	if err == nil && info.IsDir() {
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		if err := u.mkdirAll(filepath.Dir(name)); err != nil {
			return err
		}
	} else if err != nil {
		return err
	}
	if err := u.root.Mkdir(name, 0o777); err != nil {
		return err
	}
	u.made[name] = nil
	return u.chown(name)
}

func (u *unpacker) chown(name string) error {
	if u.owner == nil {
		return nil
	}
	return u.root.Lchown(name, u.owner.UID, u.owner.GID)
}

func (u *unpacker) setAttributes(name string, header *tar.Header) error {
	mode := fs.FileMode(header.Mode).Perm()
	if u.owner == nil {
		info, err := u.root.Stat(name)
		if err != nil {
			return err
		}
		mode &= info.Mode() // as it was created, under the umask
	}
	if err := u.root.Chmod(name, mode); err != nil {
		return err
	}
	return u.root.Chtimes(name, header.ModTime, header.ModTime)
}

// finishDirs runs last, children first: a read-only directory could not have
// been filled, and filling one changes its time.
func (u *unpacker) finishDirs() error {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(u.made))) {
		off, err := u.offLimits(name) // a link on the way may have changed
		if header := u.made[name]; header != nil && !off && err == nil {
			if err := u.setAttributes(name, header); err != nil {
				return err
			}
		}
	}
	return nil
}
