package treesync

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/cespare/xxhash/v2"

	"github.com/mayfly-vm/mayfly/api"
)

var (
	errTooMany         = fmt.Errorf("it has more than %d files and directories; ignore some", api.MaxSyncEntries)
	errTooManyPatterns = fmt.Errorf("the %s files are together over the limit of %d bytes", ignoreName, api.MaxIgnoreBytes)
)

// watcher says where a tree may have changed, so that the rest need not be looked at.
type watcher interface {
	add(dir *node, path string)
	remove(dir *node)
	// drain returns the names that have changed in each directory. If it fails, any may have.
	drain() (dirty map[*node]map[string]bool, ok bool)
}

// tree is one side's directory, and what was last seen in it.
type tree struct {
	dir     string
	outer   *rules
	top     *node
	dirs    map[string]*node
	entries Listing
	// ignoreBytes is the size of all its .gitignore files.
	ignoreBytes int
	// changed collects the paths whose entries change, for whoever empties it.
	changed map[string]bool
	// earlier spares reading the files that another process has read.
	earlier map[string]*node
	// noUmask spares setting each file's mode.
	noUmask bool
	watcher watcher // may be nil
	dirty   map[*node]map[string]bool

	root *os.Root // between open and close
	// The directory that was used last.
	lastNode *node
	lastDir  *os.Root
	buf      []byte
}

// node is a path in a tree.
type node struct {
	Entry
	path  string
	stamp stamp
	// judged is the rules under which it was found to be ignored or not, as a directory or not.
	judged         *rules
	wasDir, ignore bool

	// The rest is for a directory.
	info             fs.FileInfo
	children         map[string]*node
	inherited, rules *rules
	ignoreText       string
	watch            int
}

func newTree(dir string, outer outerRules) *tree {
	top := &node{Entry: Entry{Kind: Dir}, children: map[string]*node{}}
	return &tree{
		dir: dir, outer: newRules(outer), top: top, dirs: map[string]*node{"": top},
		entries: Listing{}, changed: map[string]bool{}, buf: make([]byte, smallFile),
	}
}

func (t *tree) open() (err error) {
	t.root, err = os.OpenRoot(t.dir)
	return err
}

func (t *tree) close() {
	t.leave()
	_ = t.root.Close()
}

func (t *tree) leave() {
	if t.lastDir != nil {
		_ = t.lastDir.Close()
	}
	t.lastNode, t.lastDir = nil, nil
}

// enter opens a directory that has been seen as one. Whatever has taken its place, such
// as a link, is refused. The result lasts until the next call.
func (t *tree) enter(path string) (*node, *os.Root, error) {
	n := t.dirs[path]
	if n == nil {
		return nil, nil, errStale
	}
	if n != t.lastNode {
		t.leave()
		dir, err := openDir(t.root, filepath.Join(".", path), n.info)
		if err != nil {
			return nil, nil, err
		}
		t.lastNode, t.lastDir = n, dir
	}
	return n, t.lastDir, nil
}

func openDir(in *os.Root, name string, want fs.FileInfo) (*os.Root, error) {
	dir, err := in.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	if info, err := dir.Stat("."); err != nil || !os.SameFile(info, want) {
		return nil, errors.Join(errStale, dir.Close())
	}
	return dir, nil
}

// refresh brings the entries up to date.
func (t *tree) refresh() error {
	t.leave()
	info, err := t.root.Stat(".")
	if err != nil {
		return err
	}
	watched := t.watcher != nil && t.top.info != nil && os.SameFile(info, t.top.info) && t.top.inherited == t.outer
	if t.top.info = info; t.watcher != nil {
		var ok bool
		t.dirty, ok = t.watcher.drain()
		watched = watched && ok
	}
	if !watched || t.lookAtDirty() != nil {
		err = t.scan(t.top, t.root, t.outer)
	}
	if len(t.entries) > api.MaxSyncEntries {
		err = errTooMany
	}
	if t.dirty, t.earlier = nil, nil; err != nil {
		t.top.info = nil
	}
	return err
}

func (t *tree) lookAtDirty() error {
	for _, n := range slices.SortedFunc(maps.Keys(t.dirty), func(a, b *node) int { return len(a.path) - len(b.path) }) {
		names := t.dirty[n]
		if names == nil || t.dirs[n.path] != n { // a scan from above has seen to it
			continue
		}
		_, dir, err := t.enter(n.path)
		if err == nil && names[ignoreName] {
			err, names = t.scan(n, dir, n.inherited), nil
		}
		if err != nil {
			return err
		}
		for name := range names {
			t.look(n, dir, name)
		}
	}
	return nil
}

// scan looks at everything beneath a directory.
func (t *tree) scan(n *node, dir *os.Root, inherited *rules) error {
	if delete(t.dirty, n); t.watcher != nil {
		t.watcher.add(n, filepath.Join(t.dir, n.path))
	}
	text, err := readIgnore(dir, ignoreName)
	if err != nil {
		return err
	}
	if t.ignoreBytes+len(text)-len(n.ignoreText) > api.MaxIgnoreBytes {
		return errTooManyPatterns
	}
	if t.ignoreBytes += len(text) - len(n.ignoreText); n.inherited != inherited || n.ignoreText != text {
		n.inherited, n.ignoreText, n.rules = inherited, text, inherited.with(n.path, text)
	}
	file, err := dir.Open(".")
	if err != nil {
		return err
	}
	names, err := file.Readdirnames(0)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	slices.Sort(names)
	for name := range n.children {
		if _, found := slices.BinarySearch(names, name); !found {
			t.drop(n, name)
		}
	}
	for _, name := range names {
		if len(t.entries) > api.MaxSyncEntries {
			return errTooMany
		}
		t.look(n, dir, name)
	}
	return nil
}

// look updates one name, and all beneath it. What cannot be read is Ignored, and so
// is never taken for deleted.
func (t *tree) look(parent *node, dir *os.Root, name string) Entry {
	info, err := dir.Lstat(name)
	n, e := t.child(parent, name), Entry{}
	if err == nil {
		e, err = t.describe(parent.rules, n, dir, info)
	}
	if errors.Is(err, fs.ErrNotExist) {
		t.drop(parent, name)
		return Entry{}
	}
	if err != nil {
		e = Entry{Kind: Ignored, Text: reasonOf(err)}
	}
	t.set(n, e)
	return e
}

func (t *tree) child(parent *node, name string) *node {
	n := parent.children[name]
	if n == nil {
		n = &node{path: join(parent.path, name)}
		if known := t.earlier[n.path]; known != nil {
			n.Size, n.Hash, n.stamp = known.stamp.size, known.Hash, known.stamp
		}
		parent.children[name] = n
	}
	return n
}

func (t *tree) describe(rules *rules, n *node, dir *os.Root, info fs.FileInfo) (Entry, error) {
	if n.judged != rules || n.wasDir != info.IsDir() {
		n.judged, n.wasDir, n.ignore = rules, info.IsDir(), rules.ignores(n.path, info.IsDir())
	}
	_, name := split(n.path)
	switch mode := info.Mode(); {
	case n.ignore:
	case len(n.path) > api.MaxPathBytes:
		return Entry{}, syscall.ENAMETOOLONG
	case mode.IsRegular():
		now := stampOf(info)
		if n.stamp.matches(now) {
			n.stamp = now
			return Entry{Kind: File, Mode: mode.Perm(), Size: n.Size, Hash: n.Hash}, nil
		}
		if n.stamp = (stamp{}); now.settled() {
			n.stamp = now
		}
		return t.read(dir, name, info)
	case mode.Type() == fs.ModeSymlink:
		target, err := dir.Readlink(name)
		return Entry{Kind: Link, Text: target}, err
	case mode.IsDir():
		inner, err := openDir(dir, name, info)
		if err != nil {
			return Entry{}, err
		}
		defer inner.Close()
		t.adopt(n, info)
		return Entry{Kind: Dir, Mode: mode.Perm() | ownerBits}, t.scan(n, inner, rules)
	}
	return Entry{Kind: Ignored}, nil
}

// adopt makes n the directory that info describes.
func (t *tree) adopt(n *node, info fs.FileInfo) {
	if n.info, t.dirs[n.path] = info, n; n.children == nil {
		n.children = map[string]*node{}
	}
}

func (t *tree) read(dir *os.Root, name string, info fs.FileInfo) (Entry, error) {
	e, sum := Entry{Kind: File, Mode: info.Mode().Perm()}, xxhash.New()
	file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		defer file.Close()
		e.Size, err = io.CopyBuffer(sum, io.LimitReader(file, info.Size()), t.buf)
	}
	e.Hash = sum.Sum64()
	return e, err
}

func (t *tree) set(n *node, e Entry) {
	if e.Kind != File {
		n.stamp = stamp{}
	}
	if e.Kind != Dir && n.children != nil {
		for name := range n.children {
			t.drop(n, name)
		}
		if delete(t.dirs, n.path); t.watcher != nil {
			t.watcher.remove(n)
		}
		t.ignoreBytes, n.ignoreText, n.inherited = t.ignoreBytes-len(n.ignoreText), "", nil
		if n.children = nil; t.lastNode == n {
			t.lastNode = nil
		}
	}
	if n.Kind != e.Kind || (e.Kind != None && n.Entry != e) {
		t.changed[n.path] = true
		t.entries.set(n.path, e)
	}
	n.Entry = e
}

func (t *tree) drop(parent *node, name string) {
	if n := parent.children[name]; n != nil {
		t.set(n, Entry{})
		delete(parent.children, name)
	}
}

// ignores says what would become of a path that is not there.
func (t *tree) ignores(path string, isDir bool) bool {
	for dir := path; ; {
		if dir, _ = split(dir); t.dirs[dir] != nil {
			return t.dirs[dir].rules.ignores(path, isDir)
		}
	}
}

// reasonOf leaves out the path, which is shown beside it.
func reasonOf(err error) string {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	return err.Error()
}

// List describes the files of a local directory that git would not ignore.
func List(dir string) (Listing, error) {
	dir, err := realPath(dir)
	if err != nil {
		return nil, err
	}
	t := newTree(dir, rulesAround(dir, nil))
	if err := t.open(); err != nil {
		return nil, err
	}
	defer t.close()
	if err := t.refresh(); err != nil {
		return nil, fmt.Errorf("read %s: %w", dir, err)
	}
	for path, e := range t.entries {
		if e.Kind == Ignored && e.Text != "" {
			return nil, fmt.Errorf("read %s: %s", path, e.Text)
		} else if e.Kind == Ignored {
			delete(t.entries, path)
		}
	}
	return t.entries, nil
}

func realPath(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}
