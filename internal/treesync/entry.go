// Package treesync keeps a directory on a user's machine and one in a sandbox the same.
//
// Each side has a tree, which lists its files and changes them. The client compares both
// listings with the base, which is what they last agreed on, and plans; the server, in the
// guest, only obeys. Every change names what it expects to replace, so an edit that is made
// meanwhile is never lost. The client trusts nothing that the server says.
package treesync

import (
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
)

// Kind is what a path is.
type Kind byte

// The kinds. Nothing is listed beneath a path that is Ignored.
const (
	None Kind = iota
	File
	Dir
	Link
	Ignored
)

// Entry describes a path. Two that are equal need no sync.
type Entry struct {
	Kind Kind
	// Mode is the permission bits. A directory's has all of its owner's, or it could not be filled.
	Mode fs.FileMode
	Size int64
	Hash uint64
	// Text is a link's target, or why a path is Ignored, if a failure is the reason.
	Text string
}

// content is e without its mode.
func (e Entry) content() Entry {
	e.Mode = 0
	return e
}

// isLeaf reports whether e holds something that can be lost.
func (e Entry) isLeaf() bool { return e.Kind == File || e.Kind == Link }

// Listing is a tree's entries, by their paths with slashes.
type Listing map[string]Entry

func (l Listing) set(path string, e Entry) {
	if e.Kind == None {
		delete(l, path)
	} else {
		l[path] = e
	}
}

// op turns what is at a path from was into to, and fails if it finds anything else there.
type op struct {
	path    string
	was, to Entry
	// aside, if set, is a new name in the same directory for what is there.
	aside string
}

// carries reports whether o needs a file's content.
func (o op) carries() bool { return o.to.Kind == File && o.to.content() != o.was.content() }

func join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}

func split(path string) (dir, name string) {
	i := strings.LastIndexByte(path, '/')
	return path[:max(i, 0)], path[i+1:]
}

// validPath accepts any bytes in a name, as Linux does, but nothing that leads elsewhere.
func validPath(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "\x00"+string(filepath.Separator)) {
			return false
		}
	}
	return len(path) <= api.MaxPathBytes && filepath.IsLocal(path)
}
