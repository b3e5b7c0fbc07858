package dockerfile

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moby/patternmatcher"
	"pgregory.net/rapid"
)

func write(t rapid.TB, text, dir string, names ...string) {
	t.Helper()
	for _, name := range names {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

// packed returns the names of a context's files, sorted.
func packed(t rapid.TB, dir, dockerfile string) (names []string) {
	t.Helper()
	var buf bytes.Buffer
	if err := PackContext(&buf, dir, dockerfile); err != nil {
		t.Fatal(err)
	}
	for r := tar.NewReader(&buf); ; {
		switch header, err := r.Next(); {
		case errors.Is(err, io.EOF):
			return slices.Sorted(slices.Values(names))
		case err != nil:
			t.Fatal(err)
		case header.Typeflag != tar.TypeDir:
			names = append(names, header.Name)
		}
	}
}

func TestDockerignore(t *testing.T) {
	dir := t.TempDir()
	write(t, "", dir, "a.go", "a.log", "sub/b.go", "sub/deep/c.log")
	if got := strings.Join(packed(t, dir, ""), " "); got != "a.go a.log sub/b.go sub/deep/c.log" {
		t.Errorf("with none: %s", got)
	}
	for patterns, want := range map[string]string{
		"*.log":                          ".dockerignore a.go sub/b.go sub/deep/c.log",
		"**/*.log":                       ".dockerignore a.go sub/b.go",
		"\ufeff/sub/\r\n# a.go\r\n\r\n":  ".dockerignore a.go a.log",
		"*\n!sub/deep/c.log":             "sub/deep/c.log",
		"*\n!**/*.go":                    "a.go sub/b.go",
		"*\n!sub\nsub/deep":              "sub/b.go",
		"!sub/b.go\nsub\n.*\n!s*/*/?.l*": "a.go a.log sub/deep/c.log",
	} {
		write(t, patterns, dir, ignoreFile)
		if got := strings.Join(packed(t, dir, filepath.Join(dir, "Dockerfile")), " "); got != want {
			t.Errorf("%q: %s", patterns, got)
		}
	}
	for _, patterns := range []string{"[", "!"} {
		write(t, patterns, dir, ignoreFile)
		if err := PackContext(io.Discard, dir, ""); err == nil || !strings.Contains(err.Error(), ignoreFile) {
			t.Errorf("%q: %v", patterns, err)
		}
	}
}

func TestADockerfilesOwnIgnoreFileWins(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	write(t, "a", dir, "a", "b", ignoreFile)
	write(t, "b", elsewhere, "Dockerfile"+ignoreFile, ignoreFile)
	t.Chdir(elsewhere)
	for dockerfile, want := range map[string]string{"Dockerfile": "a", "Other": ".dockerignore b", "": ".dockerignore b"} {
		if got := strings.Join(packed(t, dir, dockerfile), " "); got != want {
			t.Errorf("%q: %s", dockerfile, got)
		}
	}
	if err := os.Symlink("Loop"+ignoreFile, "Loop"+ignoreFile); err != nil {
		t.Fatal(err)
	}
	if err := PackContext(io.Discard, dir, "Loop"); err == nil {
		t.Error("one that cannot be read is passed over")
	}
}

func TestAnIgnoredDirectoryIsNotEntered(t *testing.T) {
	dir := t.TempDir()
	write(t, "", dir, "src/a")
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	// Not even root can read a path that is this long.
	if err := root.MkdirAll("data/deep"+strings.Repeat("/"+strings.Repeat("x", 250), 20), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := PackContext(io.Discard, dir, ""); err == nil {
		t.Fatal("it can be read")
	}
	for _, patterns := range []string{"data\n.*", "*\n!src", "*\n!s*/**", "*\n!*/a", "*\n!src\n!data\ndata/deep"} {
		write(t, patterns, dir, ignoreFile)
		if got := packed(t, dir, ""); !slices.Equal(got, []string{"src/a"}) {
			t.Errorf("%q: %v", patterns, got)
		}
	}
}

func TestSkippingDirectoriesChangesNoVerdict(t *testing.T) {
	dir, files := t.TempDir(), []string{ignoreFile}
	for _, parent := range []string{"", "a/", "ab/", "a/a/", "a/b/", "b/a/", "b/a/ab/"} {
		files = append(files, parent+"f", parent+"g.go")
	}
	slices.Sort(files)
	write(t, "", dir, files...)
	part := rapid.SampledFrom([]string{"*", "**", "a", "b", "f", "a*", "?", "*.go", "[ab]", "a**", "**f", "a[^x]f", `\a`})
	pattern := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"!", ""}).Draw(t, "sign") + strings.Join(rapid.SliceOfN(part, 1, 3).Draw(t, "parts"), "/")
	})
	rapid.Check(t, func(t *rapid.T) {
		patterns := append([]string{rapid.SampledFrom([]string{"*", "a", "*/a"}).Draw(t, "first")}, rapid.SliceOfN(pattern, 1, 5).Draw(t, "patterns")...)
		matcher, err := patternmatcher.New(patterns)
		if err != nil {
			t.Fatal(err)
		}
		want := slices.DeleteFunc(slices.Clone(files), func(name string) bool {
			ignored, _ := matcher.MatchesOrParentMatches(name)
			return ignored
		})
		write(t, strings.Join(patterns, "\n"), dir, ignoreFile)
		if got := packed(t, dir, ""); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
