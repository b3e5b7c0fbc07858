//go:build linux

package backup

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"pgregory.net/rapid"
)

const block = 4096

func must(t interface{ Fatal(...any) }, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

// describe says all that must survive: names, modes, links, holes and contents.
func describe(dir string) string {
	var all []string
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		info, _ := entry.Info()
		link, _ := os.Readlink(path)
		line := fmt.Sprint(path[len(dir):], info.Mode(), link)
		if file, err := os.Open(path); err == nil && entry.Type().IsRegular() {
			extents, _ := extentsOf(file)
			content, _ := os.ReadFile(path)
			line += fmt.Sprint(extents, len(content), xxhash.Sum64(content), file.Close())
		}
		all = append(all, line)
		return nil
	})
	return strings.Join(all[1:], "\n")
}

func randomTree(t *rapid.T, dir string) {
	must(t, errors.Join(os.Mkdir(dir+"/sub dir", 0o751), os.Symlink("/usr/lib/x", dir+"/sub dir/link")))
	for i := range rapid.IntRange(1, 3).Draw(t, "files") {
		file, err := os.OpenFile(fmt.Sprint(dir, "/sub dir/é", strings.Repeat("n", 60*i)), os.O_CREATE|os.O_WRONLY, 0o444)
		must(t, err)
		must(t, file.Truncate(rapid.Int64Range(0, 8*block).Draw(t, "size")))
		for _, at := range rapid.SliceOfN(rapid.Int64Range(0, 8), 0, 4).Draw(t, "blocks") {
			_, err := file.WriteAt(rapid.SliceOfN(rapid.Byte(), 1, 9).Draw(t, "data"), at*block)
			must(t, err)
		}
		must(t, file.Close())
	}
}

func TestWhatIsRestoredIsWhatWasWrittenOrAnError(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		from, whole, harmed := outer.TempDir(), outer.TempDir(), outer.TempDir()
		randomTree(t, from)
		var stream bytes.Buffer
		must(t, Write(&stream, from))
		_, err := Extract(bytes.NewReader(stream.Bytes()), whole)
		if want, got := describe(from), describe(whole); err != nil || got != want {
			t.Fatalf("%v\n%s\n\n%s", err, got, want)
		}
		damaged, at := stream.Bytes(), rapid.IntRange(0, stream.Len()-1).Draw(t, "at")
		if rapid.Bool().Draw(t, "cut") {
			damaged = damaged[:at]
		} else {
			damaged[at] ^= byte(rapid.IntRange(1, 255).Draw(t, "flip"))
		}
		if _, err := Extract(bytes.NewReader(damaged), harmed); err == nil && describe(harmed) != describe(from) {
			t.Fatal("damage went unnoticed")
		}
	})
}

func TestNothingIsWrittenOutside(t *testing.T) {
	outside := t.TempDir()
	for _, name := range []string{"link/file", "../file", outside + "/file"} {
		var stream bytes.Buffer
		w, dir := writer{tar.NewWriter(&stream), xxhash.New()}, filepath.Join(outside, "restored")
		must(t, errors.Join(os.Mkdir(dir, 0o700), w.addText(manifestName, []byte(`{"format":1}`)),
			w.add(&tar.Header{Typeflag: tar.TypeSymlink, Name: "link", Linkname: outside}), w.addText(name, []byte("x"))))
		_, err := Extract(&stream, dir)
		if _, statErr := os.Stat(outside + "/file"); err == nil || statErr == nil {
			t.Errorf("%s: %v, %v", name, err, statErr)
		}
		must(t, os.RemoveAll(dir))
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	var stream bytes.Buffer
	must(t, writer{tar.NewWriter(&stream), xxhash.New()}.addText(manifestName, []byte(`{"format":2,"version":"v9"}`)))
	if _, err := Extract(&stream, t.TempDir()); err == nil || !strings.Contains(err.Error(), `newer Mayfly, "v9"`) {
		t.Fatal(err)
	}
}
