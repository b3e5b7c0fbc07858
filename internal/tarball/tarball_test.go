package tarball

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func archiveOf(headers ...*tar.Header) *bytes.Buffer {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, header := range headers {
		if w.WriteHeader(header) == nil {
			_, _ = w.Write(bytes.Repeat([]byte("x"), int(header.Size)))
		}
	}
	_ = w.Close()
	return &buf
}

func TestRoundTrip(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	name, then := "/dir/"+strings.Repeat("long é ", 30)+"\xff", time.Unix(1e9, 0)
	var archive bytes.Buffer
	err := errors.Join(os.MkdirAll(from+"/dir/empty", 0o750), os.WriteFile(from+name, []byte("data"), 0o600), os.Chtimes(from+name, then, then),
		os.Symlink("/etc", from+"/link"), Pack(&archive, from))
	if n, unpackErr := Unpack(&archive, to, nil); errors.Join(err, unpackErr) != nil || n != 4 {
		t.Fatal(n, err, unpackErr)
	}
	data, _ := os.ReadFile(to + name)
	file, _ := os.Stat(to + name)
	dir, _ := os.Stat(to + "/dir/empty")
	target, _ := os.Readlink(to + "/link")
	if string(data) != "data" || file.Mode() != 0o600 || !file.ModTime().Equal(then) || dir.Mode().Perm() != 0o750 || target != "/etc" {
		t.Fatal(data, file, dir, target)
	}
}

func TestAnyTruncationIsAnError(t *testing.T) {
	whole := archiveOf(&tar.Header{Name: "a", Size: 700, Mode: 0o644}, &tar.Header{Name: "b", Size: 512, Mode: 0o644}).Bytes()
	for size := 0; size < len(whole); size += 128 {
		dir := t.TempDir()
		if _, err := Unpack(bytes.NewReader(whole[:size]), dir, nil); !errors.Is(err, ErrMalformed) {
			t.Errorf("%d of %d bytes: %v", size, len(whole), err)
		}
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if info, _ := entry.Info(); info.Size() != map[string]int64{"a": 700, "b": 512}[entry.Name()] {
				t.Errorf("%d bytes left %s with %d", size, entry.Name(), info.Size())
			}
		}
	}
}

func TestNothingEscapesOrGainsPrivilege(t *testing.T) {
	base := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		outside, _ := os.MkdirTemp(base, "")
		inside, victim := filepath.Join(outside, "inside"), filepath.Join(outside, "victim")
		if err := errors.Join(os.Mkdir(inside, 0o700), os.WriteFile(victim, []byte("mine"), 0o600)); err != nil {
			t.Fatal(err)
		}
		path := rapid.SampledFrom([]string{"a", "b", "a/b", "a/victim", "b/new", ".", "..", "../victim", "a/../../victim", outside, victim})
		header := rapid.Custom(func(t *rapid.T) *tar.Header {
			kind := rapid.SampledFrom([]byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink, tar.TypeSymlink, tar.TypeLink, tar.TypeChar}).Draw(t, "type")
			return &tar.Header{Typeflag: kind, Name: path.Draw(t, "name"), Linkname: path.Draw(t, "target"), Mode: 0o6777}
		})
		_, _ = Unpack(archiveOf(rapid.SliceOfN(header, 1, 5).Draw(t, "entries")...), inside, nil)

		data, _ := os.ReadFile(victim)
		file, _ := os.Stat(victim)
		parent, _ := os.Stat(outside)
		if entries, _ := os.ReadDir(outside); len(entries) != 2 || string(data) != "mine" || file.Mode() != 0o600 || parent.Mode().Perm() != 0o700 {
			t.Fatal("the outside changed")
		}
		if top, _ := os.Stat(inside); top.Mode().Perm() != 0o700 {
			t.Fatalf("the destination became %v", top.Mode())
		}
		_ = filepath.Walk(inside, func(name string, info fs.FileInfo, _ error) error {
			if info.Mode()&(fs.ModeSetuid|fs.ModeSetgid|fs.ModeDevice) != 0 || os.SameFile(info, file) {
				t.Fatalf("%s is %v", name, info.Mode())
			}
			return nil
		})
	})
}

func TestNothingReachesGit(t *testing.T) {
	base := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, _ := os.MkdirTemp(base, "")
		if err := errors.Join(os.MkdirAll(dir+"/.git/hooks", 0o700), os.WriteFile(dir+"/.git/config", []byte("mine"), 0o600)); err != nil {
			t.Fatal(err)
		}
		path := rapid.SampledFrom([]string{"a", "a", "b", "a/config", "a/hooks", "a/hooks/new", ".git", ".git/config", "b/../.git/hooks/new", ".GIT/x", "b/.git", "."})
		header := rapid.Custom(func(t *rapid.T) *tar.Header {
			kind := rapid.SampledFrom([]byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink, tar.TypeSymlink, tar.TypeLink}).Draw(t, "type")
			return &tar.Header{Typeflag: kind, Name: path.Draw(t, "name"), Linkname: path.Draw(t, "target"), Mode: 0o500}
		})
		_, _ = UnpackOutsideGit(archiveOf(rapid.SliceOfN(header, 1, 6).Draw(t, "entries")...), dir, func(string) {})

		var found []string
		_ = filepath.Walk(dir, func(name string, info fs.FileInfo, _ error) error {
			if name = name[len(dir):]; strings.Contains(strings.ToLower(name), ".git") {
				found = append(found, name, info.Mode().String())
			} else if info.IsDir() {
				_ = os.Chmod(dir+name, 0o700) // so that it can be removed
			}
			return nil
		})
		if got := strings.Join(found, " "); got != "/.git drwx------ /.git/config -rw------- /.git/hooks drwx------" {
			t.Fatal(got)
		}
	})
}

func TestALongPathDoesNotHideGit(t *testing.T) {
	dir, deep := t.TempDir(), strings.Repeat(strings.Repeat("x", 250)+"/", 17)
	if err := os.Mkdir(dir+"/.git", 0o700); err != nil {
		t.Fatal(err)
	}
	_, err := UnpackOutsideGit(archiveOf(
		&tar.Header{Typeflag: tar.TypeSymlink, Name: deep + "l", Linkname: strings.Repeat("../", 17) + ".git"},
		&tar.Header{Typeflag: tar.TypeReg, Name: deep + "l/config", Mode: 0o600},
	), dir, func(string) {})
	if found, _ := os.ReadDir(dir + "/.git"); err == nil || len(found) > 0 {
		t.Error(found, err)
	}
}

func TestNamesForGit(t *testing.T) {
	for name, want := range map[string]bool{
		".git": true, ".GiT": true, ".git. ": true, "GIT~1": true, "\ufeff.g\u200cit": true, ".git::$INDEX_ALLOCATION": true, `.git\hooks`: true,
		"git": false, ".gitignore": false, ".github": false, "x.git": false, "": false,
	} {
		if IsGit(name) != want {
			t.Errorf("%q: want %v", name, want)
		}
	}
}
