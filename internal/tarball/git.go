package tarball

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// IsGit reports whether some filesystem takes a name for .git, whose hooks and settings run
// programs. macOS ignores case and some invisible characters; Windows ignores case, trailing
// dots and spaces, and a stream's name, and has a short form.
func IsGit(name string) bool {
	if name == "" || (name[0] != '.' && name[0]|0x20 != 'g' && name[0] < 0x80) {
		return false
	}
	name = strings.Map(func(r rune) rune {
		if (r >= 0x200c && r <= 0x200f) || (r >= 0x202a && r <= 0x202e) || (r >= 0x206a && r <= 0x206f) || r == 0xfeff {
			return -1
		}
		return r
	}, name)
	if end := strings.IndexAny(name, `:\`); end >= 0 {
		name = name[:end]
	}
	name = strings.TrimRight(name, ". ")
	return strings.EqualFold(name, ".git") || strings.EqualFold(name, "git~1")
}

// InGit reports whether a local path, which need not exist, is or leads to a .git or a place in one.
func InGit(path string) bool {
	in, _ := inGit(path)
	return in
}

// inGit fails for a path that is too long to follow, but which an os.Root would still write to.
func inGit(path string) (bool, error) {
	has := func(path string) bool { return slices.ContainsFunc(strings.Split(filepath.ToSlash(path), "/"), IsGit) }
	path, _ = filepath.Abs(path)
	for ; !has(path); path = filepath.Dir(path) {
		resolved, err := filepath.EvalSymlinks(path)
		if errors.Is(err, syscall.ENAMETOOLONG) {
			return false, syscall.ENAMETOOLONG
		} else if err == nil || path == filepath.Dir(path) {
			return has(resolved), nil
		}
	}
	return true, nil
}
