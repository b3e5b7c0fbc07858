package treesync

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// side is here or there, as an index.
type side int

const (
	here side = iota
	there
)

func (s side) other() side { return 1 - s }

// maxStem leaves room in a file's name for a conflict's ending.
const maxStem = 255 - len(conflictMarker) - 8

// planner works out what makes two listings the same. It brings the base up to date
// wherever they already are.
type planner struct {
	sides [2]Listing
	base  Listing
	// leftAlone reports whether a path, and all beneath it, is not to be synced.
	leftAlone func(path string) bool
	ops       [2][]op // by the side that they change
}

func (p *planner) plan() {
	var differing []string
	for path, e := range p.sides[here] {
		if e != p.sides[there][path] {
			differing = append(differing, path)
		} else if e.Kind == Ignored {
			delete(p.base, path)
		} else if p.base[path] != e {
			p.base[path] = e
		}
	}
	for path := range p.sides[there] {
		if p.sides[here][path].Kind == None {
			differing = append(differing, path)
		}
	}
	for path := range p.base {
		if p.sides[here][path].Kind == None && p.sides[there][path].Kind == None {
			delete(p.base, path)
		}
	}
	slices.SortFunc(differing, comparePaths)
	p.ops = [2][]op{}
	p.visitAll(differing)
}

// comparePaths puts a directory's contents right after it.
func comparePaths(a, b string) int {
	rank := func(c byte) int {
		if c == '/' {
			return 0
		}
		return int(c)
	}
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return rank(a[i]) - rank(b[i])
		}
	}
	return len(a) - len(b)
}

// eachTop calls visit for each of some sorted paths that is beneath none of the others.
func eachTop(paths []string, visit func(path string, beneath []string)) {
	for len(paths) > 0 {
		end, prefix := 1, paths[0]+"/"
		for end < len(paths) && strings.HasPrefix(paths[end], prefix) {
			end++
		}
		visit(paths[0], paths[1:end])
		paths = paths[end:]
	}
}

func (p *planner) visitAll(paths []string) { eachTop(paths, p.visit) }

func (p *planner) change(s side, path string, was, to Entry) {
	p.ops[s] = append(p.ops[s], op{path: path, was: was, to: to})
}

func (p *planner) ignored(path string) bool {
	return p.sides[here][path].Kind == Ignored || p.sides[there][path].Kind == Ignored || p.leftAlone(path)
}

func (p *planner) visit(path string, beneath []string) {
	mine, theirs := p.sides[here][path], p.sides[there][path]
	switch {
	case p.ignored(path):
		p.forget(path, beneath)
	case mine.Kind == Dir && theirs.Kind == Dir:
		p.merge(path)
		p.visitAll(beneath)
	case mine.Kind == Dir:
		p.visitDir(here, path, beneath)
	case theirs.Kind == Dir:
		p.visitDir(there, path, beneath)
	case mine.Kind == None:
		p.visitLone(there, path)
	case theirs.Kind == None:
		p.visitLone(here, path)
	default:
		p.merge(path)
	}
}

func (p *planner) forget(path string, beneath []string) {
	delete(p.base, path)
	for _, inner := range beneath {
		delete(p.base, inner)
	}
}

// visitLone is for a file that only s has. An edit outweighs a deletion.
func (p *planner) visitLone(s side, path string) {
	if e := p.sides[s][path]; e == p.base[path] {
		p.change(s, path, e, Entry{})
	} else {
		p.change(s.other(), path, Entry{}, e)
	}
}

// merge takes content and mode each from the side that changed it.
func (p *planner) merge(path string) {
	mine, theirs, base := p.sides[here][path], p.sides[there][path], p.base[path]
	want := mine
	switch {
	case mine.content() == theirs.content() || theirs.content() == base.content():
	case mine.content() == base.content():
		want = theirs
	default:
		p.conflict(path, nil)
		return
	}
	if mine.Kind == base.Kind && theirs.Kind == base.Kind {
		if want.Mode = mine.Mode; mine.Mode == base.Mode {
			want.Mode = theirs.Mode
		}
	}
	for s, listing := range p.sides {
		if listing[path] != want {
			p.change(side(s), path, listing[path], want)
		}
	}
}

// visitDir is for a directory on s, where the other side has a file or nothing.
func (p *planner) visitDir(s side, path string, beneath []string) {
	dir, rival, base := p.sides[s][path], p.sides[s.other()][path], p.base[path]
	edited, occupied := p.survey(s, beneath)
	switch removed := base.Kind == Dir && !edited; {
	case removed && (rival.Kind == None || !occupied):
		p.visitAll(beneath)
		if !occupied { // otherwise it stays, for the ignored files in it
			p.change(s, path, dir, Entry{})
		}
		if rival.Kind != None {
			p.change(s, path, Entry{}, rival)
		}
	case rival.Kind == None || rival == base:
		if rival.Kind != None {
			p.change(s.other(), path, rival, Entry{})
		}
		p.change(s.other(), path, Entry{}, dir)
		p.visitAll(beneath)
	default:
		p.conflict(path, beneath)
	}
}

// survey says whether some paths of s have anything new, and anything that is ignored.
func (p *planner) survey(s side, paths []string) (edited, occupied bool) {
	eachTop(paths, func(path string, beneath []string) {
		if edited || p.ignored(path) {
			occupied = true
			return
		}
		e, base := p.sides[s][path], p.base[path]
		innerEdited, innerOccupied := p.survey(s, beneath)
		edited, occupied = innerEdited || (e != base && (e.Kind != Dir || base.Kind != Dir)), occupied || innerOccupied
	})
	return edited, occupied
}

// conflict moves the sandbox's version aside. The next round copies each to the other side.
func (p *planner) conflict(path string, beneath []string) {
	_, name := split(path)
	if len(name) > maxStem {
		name = strings.ToValidUTF8(name[:maxStem], "")
	}
	p.forget(path, beneath)
	p.ops[there] = append(p.ops[there], op{path: path, was: p.sides[there][path], aside: fmt.Sprintf("%s%s%08x", name, conflictMarker, rand.Uint32())})
}

// manyFiles is how many deletions are never too many, while anything is left.
const manyFiles = 10

// removals lists the files that the plan deletes on s.
func (p *planner) removals(s side) (gone []op) {
	for _, o := range p.ops[s] {
		if o.was.isLeaf() && o.to.Kind == None && o.aside == "" && p.sides[s.other()][o.path].Kind == None {
			gone = append(gone, o)
		}
	}
	return gone
}

// wiped reports whether what s has lost looks like an accident: everything but dot files,
// which `rm -r *` spares, or in the sandbox more than half. A file that has moved is not lost.
func (p *planner) wiped(s side) bool {
	if len(p.removals(s.other())) == 0 {
		return false
	}
	arrived := map[Entry]int{}
	for path, e := range p.sides[s] {
		if e != p.base[path] && (e.Size > 0 || e.Kind == Link) { // empty files are all alike
			arrived[e.content()]++
		}
	}
	var all, lost [2]int // visible, and hidden
	for path, e := range p.base {
		if !e.isLeaf() {
			continue
		}
		hidden := min(strings.Count("/"+path, "/."), 1)
		if all[hidden]++; p.sides[s][path].Kind == None {
			if arrived[e.content()]--; arrived[e.content()] < 0 {
				lost[hidden]++
			}
		}
	}
	total, gone := all[0]+all[1], lost[0]+lost[1]
	return (lost[0] > 0 && lost[0] == all[0]) || gone == total || (s == there && gone > max(manyFiles, total/2))
}

// restore plans to copy back what s has lost, and returns how many files that is.
func (p *planner) restore(s side) int {
	count := len(p.removals(s.other()))
	for path := range p.base {
		if p.sides[s][path].Kind == None {
			delete(p.base, path)
		}
	}
	p.plan()
	return count
}
