package treesync

import (
	"fmt"
	"maps"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
)

// guards keep a sandbox from fetching a file such as .env by taking it out of .gitignore. For
// each directory whose .gitignore it has changed, they have the patterns that were there before.
type guards map[string]string

// before notes the patterns that some local ops would replace, and reports whether there are any such ops.
func (g guards) before(ops []op, local *tree) (found bool, _ error) {
	for _, o := range ops {
		dir, name := split(o.path)
		if !strings.EqualFold(name, ignoreName) {
			continue
		}
		now := local.ignoreTextOf(dir)
		if old, guarded := g[dir]; guarded {
			now = withPatterns(old, now)
		}
		g[dir], found = now, true
	}
	size := 0
	for _, text := range g {
		size += len(text)
	}
	if found && size > api.MaxIgnoreBytes {
		return false, fmt.Errorf("the sandbox has replaced over %d bytes of %s; read that, and then use --reset", api.MaxIgnoreBytes, ignoreName)
	}
	return found, nil
}

// withPatterns adds to text those lines of more that are new, and that ignore something.
func withPatterns(text, more string) string {
	known, all := map[string]bool{}, []string{text}
	for line := range strings.SplitSeq(text, "\n") {
		known[line] = true
	}
	for line := range strings.SplitSeq(strings.TrimPrefix(more, "\ufeff"), "\n") {
		if !known[line] && !strings.HasPrefix(line, "!") {
			all = append(all, line)
		}
	}
	return strings.Join(all, "\n")
}

// prune drops the guards of files that have only gained patterns, so that the user can take some out.
func (g guards) prune(local *tree) {
	maps.DeleteFunc(g, func(dir, old string) bool {
		added, kept := strings.CutPrefix(local.ignoreTextOf(dir)+"\n", strings.TrimSuffix(old, "\n")+"\n")
		return (kept || old == "") && !strings.Contains(added, "!")
	})
}

// judge returns a function that says whether the earlier patterns would have ignored a path.
func (g guards) judge(local *tree) func(path string, isDir bool) bool {
	known := map[string]*rules{}
	var rulesIn func(dir string) *rules
	rulesIn = func(dir string) *rules {
		if known[dir] == nil {
			inherited := local.outer
			if parent, _ := split(dir); dir != "" {
				inherited = rulesIn(parent)
			}
			text, guarded := g[dir]
			if !guarded {
				text = local.ignoreTextOf(dir)
			}
			known[dir] = inherited.with(dir, text)
		}
		return known[dir]
	}
	return func(path string, isDir bool) bool {
		dir, _ := split(path)
		return len(g) > 0 && rulesIn(dir).ignores(path, isDir)
	}
}

func (t *tree) ignoreTextOf(dir string) string {
	if n := t.dirs[dir]; n != nil {
		return n.ignoreText
	}
	return ""
}
