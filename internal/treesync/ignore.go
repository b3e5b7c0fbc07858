package treesync

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/git-pkgs/gitignore"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/tarball"
)

const (
	ignoreName     = ".gitignore"
	conflictMarker = ".conflict-"
)

var conflictName = regexp.MustCompile(`\.conflict-[0-9a-f]{8}$`)

// outerRules come from outside a tree, and apply on both sides.
type outerRules struct {
	// prefix is the tree's path in its repository.
	prefix string
	files  []ignoreFile
	// exclude has the user's own patterns, which no file overrides.
	exclude string
	// tracked has the files that a pattern matches but git tracks, and so does not ignore.
	tracked []string
}

// ignoreFile has the patterns for a directory of the repository.
type ignoreFile struct{ dir, text string }

// rules say what is ignored in one directory: those of its parent, and then a file's.
type rules struct {
	*common
	parent *rules
	file   ignoreFile
}

// common is shared by all of a tree's rules.
type common struct {
	outerRules
	ofUser *gitignore.Matcher
	exempt map[string]bool // the tracked files and their directories
	// Each matcher repeats the patterns from above, so not all can be kept.
	matchers map[*rules]*gitignore.Matcher
	compiled int
}

func newRules(outer outerRules) *rules {
	r := &rules{common: &common{outerRules: outer, ofUser: gitignore.New(""), exempt: map[string]bool{}, matchers: map[*rules]*gitignore.Matcher{}}}
	for _, path := range outer.tracked {
		for ; path != "" && !r.exempt[path]; path, _ = split(path) {
			r.exempt[path] = true
		}
	}
	r.ofUser.AddPatterns([]byte(outer.exclude), "")
	return r
}

// with adds the .gitignore of one of the tree's directories.
func (r *rules) with(dir, text string) *rules {
	if text == "" {
		return r
	}
	return &rules{r.common, r, ignoreFile{strings.TrimSuffix(join(r.prefix, dir), "/"), text}}
}

func (r *rules) ofFiles() *gitignore.Matcher {
	matcher := r.matchers[r]
	if matcher != nil {
		return matcher
	}
	if r.compiled > api.MaxIgnoreFileBytes {
		clear(r.matchers)
		r.compiled = 0
	}
	var inner []ignoreFile
	for one := r; one.parent != nil; one = one.parent {
		inner = append(inner, one.file)
	}
	slices.Reverse(inner)
	matcher = gitignore.New("")
	for _, file := range slices.Concat(r.files, inner) {
		matcher.AddPatterns([]byte(file.text), file.dir)
		r.compiled += len(file.text)
	}
	r.matchers[r] = matcher
	return matcher
}

func (r *rules) ignores(path string, isDir bool) bool {
	_, name := split(path)
	switch {
	case tarball.IsGit(name) || tarball.IsTempName(name):
		return true
	case strings.Contains(name, conflictMarker) && conflictName.MatchString(name):
		return false // both sides must get it
	}
	return r.ofUser.MatchPath(path, isDir) || (!r.exempt[path] && r.ofFiles().MatchPath(join(r.prefix, path), isDir))
}

// readIgnore returns nothing for what git would not read either, such as a link.
func readIgnore(dir *os.Root, name string) (string, error) {
	info, err := dir.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && !info.Mode().IsRegular()) {
		return "", nil
	}
	file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, api.MaxIgnoreFileBytes+1))
	if len(text) > api.MaxIgnoreFileBytes {
		err = fmt.Errorf("%s is over the limit of %d bytes", name, api.MaxIgnoreFileBytes)
	}
	return string(text), err
}

// rulesAround reads what git would apply to dir from outside it. dir is absolute, with no links.
func rulesAround(dir string, exclude []string) outerRules {
	none := outerRules{exclude: strings.Join(exclude, "\n")}
	outer, top := none, dir
	for ; !exists(filepath.Join(top, ".git")); top = filepath.Dir(top) {
		if top == filepath.Dir(top) {
			return none
		}
	}
	add := func(to, file string) {
		if text, err := os.ReadFile(file); err == nil && len(text) <= api.MaxIgnoreFileBytes {
			outer.files = append(outer.files, ignoreFile{to, string(text)})
		}
	}
	config := os.Getenv("XDG_CONFIG_HOME")
	if home, err := os.UserHomeDir(); config == "" && err == nil {
		config = filepath.Join(home, ".config")
	}
	add("", gitPath(top, filepath.Join(config, "git", "ignore"), "config", "--path", "core.excludesFile"))
	add("", gitPath(top, filepath.Join(top, ".git", "info", "exclude"), "rev-parse", "--git-path", "info/exclude"))
	if inside, _ := filepath.Rel(top, dir); inside != "." {
		for name := range strings.SplitSeq(filepath.ToSlash(inside), "/") {
			add(outer.prefix, filepath.Join(top, outer.prefix, ignoreName))
			outer.prefix = join(outer.prefix, name)
		}
		if newRules(outer).ofFiles().MatchPath(outer.prefix, true) { // so it is no part of that repository
			return none
		}
	}
	tracked, _ := exec.Command("git", "-C", dir, "-c", "core.fsmonitor=", "ls-files", "-z", "--cached", "--ignored", "--exclude-standard").Output()
	for path := range strings.SplitSeq(string(tracked), "\x00") {
		if validPath(path) {
			outer.tracked = append(outer.tracked, path)
		}
	}
	return outer
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// gitPath asks git for a path, if it is installed.
func gitPath(top, fallback string, args ...string) string {
	out, err := exec.Command("git", append([]string{"-C", top}, args...)...).Output()
	path := strings.TrimSuffix(string(out), "\n")
	switch {
	case err != nil:
		return fallback
	case filepath.IsAbs(path):
		return path
	}
	return filepath.Join(top, path)
}
