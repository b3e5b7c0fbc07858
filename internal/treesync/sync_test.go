//go:build linux

package treesync

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

type files = map[string]string

func TestAConflictKeepsBothVersions(t *testing.T) {
	long := strings.Repeat("é", 127)
	p := newPair(t, files{"f": "old", long: "old", ".gitignore": "*conflict*"}, nil)
	p.sync()
	for _, name := range []string{"f", long} {
		p.write(here, name, "mine")
		p.write(there, name, "theirs")
	}
	copies := p.sync().Conflicts
	p.has(here, files{"f": "mine", copies["f"]: "theirs", long: "mine", copies[long]: "theirs", ".gitignore": "*conflict*"})
	p.agrees()
}

func TestAnEditAndAChangeOfModeAreMerged(t *testing.T) {
	p := newPair(t, files{"f": "old"}, nil)
	p.sync()
	check(t, os.Chmod(p.path(here, "f"), 0o755))
	p.write(there, "f", "new")
	p.sync()
	if p.agrees(); !maps.Equal(read(p.dirs[here], true), files{"f": "-rwxr-xr-x new"}) {
		t.Fatal(read(p.dirs[here], true))
	}
}

func TestOnlyChangesTravel(t *testing.T) {
	p := newPair(t, numbered(500), files{"large": strings.Repeat("x", 3*smallFile)})
	p.sync()
	p.restartClient()
	p.write(here, "keep/0/0", "changed")
	p.traffic = 0
	if report := p.sync(); report.Sent != 1 || p.traffic > 400 {
		t.Fatalf("%+v in %d bytes", report, p.traffic)
	}
	p.agrees()
}

func TestLossesAreUndone(t *testing.T) {
	for name, lose := range map[string]func(*pair){
		"emptied":           func(p *pair) { p.remove(there, "keep", ".dot") },
		"all but dot files": func(p *pair) { p.remove(there, "keep") },
		"most":              func(p *pair) { p.remove(there, "keep/0", "keep/1") },
		"made anew":         func(p *pair) { p.remove(there, ""); check(p.t, os.Mkdir(p.dirs[there], 0o755)) },
		"emptied here":      func(p *pair) { p.remove(here, "keep") },
		"bit by bit": func(p *pair) {
			p.session.config.Settle = time.Nanosecond
			left := []string{"keep/0", "keep/1", "keep/2"}
			p.between = func(serve func() []byte) []byte {
				if len(left) > 1 {
					p.remove(there, left[0])
					left = left[1:]
				}
				return serve()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			want := numbered(30)
			want[".dot"] = "dot"
			p := newPair(t, want, nil)
			p.sync()
			lose(p)
			if report := p.sync(); report.RestoredHere+report.RestoredThere < 20 {
				t.Errorf("the user is told %+v", report)
			}
			p.has(here, want)
			p.agrees()
		})
	}
}

func TestAFewFilesAreNotLostEither(t *testing.T) {
	for _, emptied := range []side{here, there} {
		want := files{"a": "a", "b": "b", "one/__init__.py": "", "two/__init__.py": ""}
		p := newPair(t, want, nil)
		p.sync()
		p.remove(emptied, "a", "b", "one", "two")
		want["a"], want["log"] = "edited", ""
		p.write(emptied.other(), "a", "edited")
		p.write(emptied, "log", "")
		p.sync()
		p.has(here, want)
		p.agrees()
	}
}

func TestMovingEverythingIsNoLoss(t *testing.T) {
	p := newPair(t, numbered(30), nil)
	p.sync()
	check(t, os.Rename(p.path(there, "keep"), p.path(there, "moved")))
	if report := p.sync(); report.DeletedHere != 30 || report.Received != 30 {
		t.Fatalf("%+v", report)
	}
	p.write(there, "moved/0/0", "its watch has moved too")
	p.sync()
	p.agrees()
}

func TestARollbackOverwritesNothing(t *testing.T) {
	p := newPair(t, files{"f": "old", "same": "same"}, nil)
	p.sync()
	mark, err := os.ReadFile(p.mark.Name())
	check(t, err)
	p.write(here, "f", "new")
	p.write(here, "added", "added")
	p.sync()

	p.write(there, "f", "old")
	p.remove(there, "added")
	check(t, os.WriteFile(p.mark.Name(), mark, 0o600))
	p.restartServer()
	p.between = func(serve func() []byte) []byte { return serve()[:1] }
	for range 5 { // answers that are lost do not make it forget
		_, _ = p.session.Sync(t.Context())
	}
	p.between = nil
	report := p.sync()
	if p.has(here, files{"f": "new", "added": "added", "same": "same", report.Conflicts["f"]: "old"}); !report.WentBack {
		t.Error("the user is not told")
	}
}

func TestARollbackToALaterSnapshotOverwritesNothing(t *testing.T) {
	p := newPair(t, files{"f": "0"}, nil)
	var marks [][]byte
	for i := range 10 {
		p.write(here, "f", fmt.Sprint(i))
		p.sync()
		mark, err := os.ReadFile(p.mark.Name())
		check(t, err)
		marks = append(marks, mark)
	}
	for _, i := range []int{1, 8, 9} {
		p.write(there, "f", fmt.Sprint(i))
		check(t, os.WriteFile(p.mark.Name(), marks[i], 0o600))
		p.restartServer()
		if report := p.sync(); !report.WentBack || read(p.dirs[here], false)["f"] != "9" {
			t.Fatalf("to %d: %+v", i, report)
		}
	}
}

func TestIgnoredFilesStayWhereTheyAre(t *testing.T) {
	shared := files{".gitignore": ".env\nbuild/\n*.pyc", "pkg/a.py": "a", "b.py": "b"}
	with := func(more files) files {
		maps.Copy(more, shared)
		return more
	}
	p := newPair(t, with(files{".env": "mine", ".git/config": "mine"}), files{"build/out": "out", "pkg/a.pyc": "pyc", ".git/config": "theirs"})
	p.sync()
	p.has(here, with(files{".env": "mine", ".git/config": "mine"}))

	p.remove(here, "pkg")
	delete(shared, "pkg/a.py")
	p.sync()
	p.has(there, with(files{"build/out": "out", "pkg/a.pyc": "pyc", ".git/config": "theirs"}))
	if _, err := os.Lstat(p.path(here, "pkg")); err == nil {
		t.Error("the directory came back")
	}
}

func TestTheSandboxCannotUnignoreASecret(t *testing.T) {
	for _, tamper := range []func(*pair){
		func(p *pair) { p.write(there, ".gitignore", "") },
		func(p *pair) { p.remove(there, ".gitignore") },
		func(p *pair) { p.write(there, "app/.gitignore", "!.env") },
	} {
		p := newPair(t, files{".gitignore": ".env", "app/.env": "secret", "app/main": "main"}, nil)
		p.sync()
		tamper(p)
		p.sync()
		p.restartClient()
		if report := p.sync(); read(p.dirs[there], false)["app/.env"] != "" || !slices.Equal(report.Held, []string{"app/.env"}) {
			t.Fatalf("%+v: %q", report, read(p.dirs[there], false))
		}
		p.config.Reset = true
		p.restartClient()
		p.sync()
		p.agrees()
	}
}

func TestPatternsHoldWhateverTheSandboxDoesNext(t *testing.T) {
	p := newPair(t, files{".gitignore": "keys/\n.env*\n", "keys/k": "secret", "app/.env": "secret", "app/main": "main"}, nil)
	p.sync()
	p.write(there, "keys/k", "theirs")
	for _, patterns := range []string{"", "app/", "x"} {
		p.write(there, ".gitignore", patterns)
		p.sync()
	}
	p.write(here, ".gitignore", "x\ntoken")
	p.sync()
	p.write(there, ".gitignore", "")
	p.sync()
	for _, name := range []string{".env.local", "keys/new", "token"} {
		p.write(here, name, "secret")
	}
	p.restartClient()
	p.sync()
	if p.has(there, files{".gitignore": "", "keys/k": "theirs", "app/main": "main"}); read(p.dirs[here], false)["keys/k"] != "secret" {
		t.Error("an ignored file was overwritten")
	}
}

func TestTheUserCanUnignoreAfterTheSandboxAddsPatterns(t *testing.T) {
	p := newPair(t, files{".gitignore": "dist", "dist": "built"}, nil)
	p.sync()
	p.write(there, ".gitignore", "dist\n*.pyc\n")
	p.sync()
	p.write(here, ".gitignore", "*.pyc\n")
	p.sync()
	p.agrees()
}

func TestPatternsTakeBoundedMemory(t *testing.T) {
	comments := "#" + strings.Repeat("x", api.MaxIgnoreFileBytes-1)
	tree := files{".gitignore": comments}
	for i := range 20 {
		tree[fmt.Sprint(i, "/.gitignore")] = "x"
	}
	p := newPair(t, tree, nil)
	if p.sync(); len(p.session.local.outer.matchers) > 2 {
		t.Errorf("%d matchers are kept", len(p.session.local.outer.matchers))
	}
	for i := range 4 {
		p.write(here, fmt.Sprint(i, "/.gitignore"), comments)
	}
	if _, err := List(p.dirs[here]); err == nil || !strings.Contains(err.Error(), "together over the limit") {
		t.Error(err)
	}
}

func TestWhatCannotBeReadIsNotDeleted(t *testing.T) {
	p := newPair(t, files{"dir/f": "f", "other": "other"}, nil)
	p.sync()
	p.write(there, "dir/.gitignore", strings.Repeat("x\n", 1<<20))
	report, err := p.session.Sync(t.Context())
	if p.has(here, files{"dir/f": "f", "other": "other"}); err != nil || !strings.Contains(report.Failed["dir"], "over the limit") {
		t.Fatal(report, err)
	}
}

func TestADamagedStateLosesNothing(t *testing.T) {
	p := newPair(t, files{"f": "old", "g": "g"}, nil)
	p.sync()
	if _, err := Open(p.config); err == nil {
		t.Error("two sessions run at once")
	}
	check(t, os.Truncate(p.session.file, 40))
	p.restartClient()
	p.write(there, "f", "new")
	p.remove(there, "g")
	p.has(here, files{"f": "old", "g": "g", p.sync().Conflicts["f"]: "new"})
}

func TestListAgreesWithGit(t *testing.T) {
	tree := files{
		".gitignore": "*.log\n/sub/top\n!keep.log\nout/\n", "sub/.gitignore": "\\#odd\ndeep/**/x\n!a.log\r\nspace\\ \n", "sub/deep/.gitignore": "!out/\n",
		".git/info/exclude": "private\n", "../global": "*.swp\n",
	}
	for name := range strings.FieldsSeq("a.log b.log keep.log top #odd private f.swp out/f deep/top deep/out/f deep/x deep/1/2/x deep/y") {
		tree[name], tree["sub/"+name] = "x", "x"
	}
	p := newPair(t, tree, nil)
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(p.base, "config"))
	git := func(dir string, args ...string) string {
		out, err := exec.CommandContext(context.Background(), "git", append([]string{"-C", dir}, args...)...).Output()
		check(t, err)
		return string(out)
	}
	git(p.dirs[here], "init", "-q")
	git(p.dirs[here], "config", "--global", "core.excludesFile", filepath.Join(p.base, "global"))
	git(p.dirs[here], "add", "-f", "b.log", "sub/out/f", "sub/deep/x")
	for _, dir := range []string{"", "sub", "sub/deep"} {
		listing, err := List(p.path(here, dir))
		check(t, err)
		maps.DeleteFunc(listing, func(_ string, e Entry) bool { return e.Kind == Dir })
		want := strings.Fields(git(p.path(here, dir), "ls-files", "--cached", "--others", "--exclude-standard"))
		slices.Sort(want)
		if got := slices.Sorted(maps.Keys(listing)); fmt.Sprint(got) != fmt.Sprint(want) || len(want) < 3 {
			t.Errorf("in %q: got %q, git has %q", dir, got, want)
		}
	}
	p.restartClient()
	p.sync()
	p.write(there, "sub/out/f", "tracked")
	p.write(there, "sub/out/g", "ignored")
	p.sync()
	if got := read(p.dirs[here], false); got["sub/out/f"] != "tracked" || got["sub/out/g"] != "" {
		t.Errorf("a sync left %q", got)
	}
}
