//go:build linux

package treesync

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// editor is two users, who know what each has written and neither has since destroyed.
type editor struct {
	*pair
	rapid  *rapid.T
	wanted map[string]bool
	count  int
}

func newEditor(t *rapid.T) *editor {
	e := &editor{pair: newPair(t, numbered(3), nil), rapid: t, wanted: map[string]bool{}}
	if rapid.IntRange(0, 3).Draw(t, "unwatched") == 0 {
		e.stopServer()
		e.server.tree.watcher = nil
	}
	return e
}

func (e *editor) name() string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "a b\xff"}), 1, 3).Draw(e.rapid, "path"), "/")
}

// clear makes way for name, and unless it is kept, removes it.
func (e *editor) clear(s side, name string, keep func(fs.FileInfo) bool) {
	if dir := filepath.Dir(name); dir != "." {
		e.clear(s, dir, fs.FileInfo.IsDir)
		check(e.t, os.MkdirAll(e.path(s, dir), 0o755))
	}
	info, err := os.Lstat(e.path(s, name))
	if err != nil || (keep != nil && keep(info) && info.IsDir()) {
		return
	}
	for path, content := range read(e.dirs[s], false) {
		if path == name || strings.HasPrefix(path, name+"/") {
			delete(e.wanted, content)
		}
	}
	if keep == nil || !keep(info) {
		e.remove(s, name)
	}
}

func (e *editor) edit(s side) {
	e.count++
	name, content := e.name(), fmt.Sprintf("%04d", e.count) // all one size, so only the time can tell them apart
	switch kind := rapid.SampledFrom([]string{"write", "write", "write", "link", "remove", "mkdir", "chmod", "move"}).Draw(e.rapid, "edit"); kind {
	case "write":
		e.clear(s, name, func(info fs.FileInfo) bool { return info.Mode().IsRegular() })
		e.write(s, name, content)
		e.wanted[content] = true
	case "link":
		e.clear(s, name, nil)
		e.write(s, name, "-> ../"+content)
		e.wanted["-> ../"+content] = true
	case "remove":
		e.clear(s, name, nil)
	case "mkdir":
		e.clear(s, name, fs.FileInfo.IsDir)
		check(e.t, os.MkdirAll(e.path(s, name), 0o755))
	case "chmod":
		if info, err := os.Lstat(e.path(s, name)); err == nil && info.Mode().Type() != fs.ModeSymlink {
			check(e.t, os.Chmod(e.path(s, name), rapid.SampledFrom([]fs.FileMode{0o700, 0o750, 0o777}).Draw(e.rapid, "mode")))
		}
	case "move":
		if to := e.name(); !strings.HasPrefix(to+"/", name+"/") && !strings.HasPrefix(name, to+"/") {
			e.clear(s, to, nil)
			_ = os.Rename(e.path(s, name), e.path(s, to)) // it may not be there
		}
	}
}

func (e *editor) editEither() { e.edit(side(rapid.IntRange(0, 1).Draw(e.rapid, "side"))) }

func TestRandomEditsEndEqualWithNothingLost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := newEditor(t)
		for range rapid.IntRange(1, 8).Draw(t, "syncs") {
			for range rapid.IntRange(0, 8).Draw(t, "edits") {
				e.editEither()
			}
			// The users go on during the sync, and either end of it may be lost.
			e.between = func(serve func() []byte) []byte {
				switch rapid.IntRange(0, 9).Draw(t, "trouble") {
				case 1:
					e.editEither()
				case 2:
					defer e.editEither()
				case 3:
					e.restartServer()
				case 4:
					answer := serve()
					return answer[:rapid.IntRange(0, len(answer)-1).Draw(t, "cut")]
				}
				return serve()
			}
			_, _ = e.session.Sync(context.Background())
			if e.between = nil; rapid.Bool().Draw(t, "restart") {
				e.restartClient()
			}
		}
		e.sync()
		e.agrees()
		kept := slices.Collect(maps.Values(read(e.dirs[here], false)))
		for content := range e.wanted {
			if !slices.Contains(kept, content) {
				t.Fatalf("%q was lost; left are %q", content, read(e.dirs[here], false))
			}
		}
	})
}

// Keeping everything would pass the test above.
func TestOneSidesEditsArriveExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := newEditor(t)
		e.sync()
		for range rapid.IntRange(1, 8).Draw(t, "syncs") {
			s := side(rapid.IntRange(0, 1).Draw(t, "side"))
			for range rapid.IntRange(1, 6).Draw(t, "edits") {
				e.edit(s)
			}
			want := read(e.dirs[s], true)
			e.sync()
			if e.agrees(); !maps.Equal(read(e.dirs[s], true), want) {
				t.Fatalf("got %q, want %q", read(e.dirs[s], true), want)
			}
		}
	})
}
