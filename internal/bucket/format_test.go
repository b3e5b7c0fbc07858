//go:build linux

package bucket

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"testing"
)

var addFormat = flag.Bool("add-format", false, "write the current format's objects to testdata, if they are not there")

const goldenID = "e368338d97e5785e2da21011916334ad374af3d0479f51efc1aec56c3ccf7a9b"

// goldenTrees has a base, and a child that changes, clears and adds blocks.
func goldenTrees(t *testing.T) (base, child string) {
	base, child = t.TempDir(), t.TempDir()
	for _, dir := range []string{base, child} {
		writeAt(t, dir, "memory", blockSize, bytes.Repeat([]byte("mayfly"), 2000))
	}
	writeAt(t, child, "memory", blockSize, zeros[:])
	writeAt(t, child, "memory", 3*blockSize, []byte("changed"))
	writeAt(t, child, "sub/disk", 1<<33, []byte("added"))
	for path, mode := range map[string]fs.FileMode{base + "/memory": 0o444, child + "/memory": 0o400, child + "/sub": 0o750, child + "/sub/disk": 0o600} {
		check(t, os.Chmod(path, mode))
	}
	return base, child
}

func TestEveryFormatIsStillRead(t *testing.T) {
	t.Parallel()
	base, child := goldenTrees(t)
	if *addFormat {
		writeGolden(t, base, child)
	}
	for version := 1; version <= format; version++ {
		f, objects := newFixture(t), os.DirFS(fmt.Sprint("testdata/format", version))
		check(t, fs.WalkDir(objects, ".", func(key string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			object, err := fs.ReadFile(objects, key)
			check(t, err)
			return f.objects.put(t.Context(), key, object)
		}))
		_, err := f.readMarker(t.Context())
		check(t, err)
		wantTree(t, f.Bucket, "child", child, GetOptions{})
		wantTree(t, f.Bucket, "child", child, seedWith(base))
		old, err := f.Head(t.Context(), "child")
		if err != nil || old.ID != goldenID || old.Base != "base" || old.Note != "note" || len(old.Needs) != 1 {
			t.Errorf("format %d: %+v, error %v", version, old, err)
		}
		if head, stats := put(t, f.Bucket, "again", child, PutOptions{Base: "base", Like: []string{"child"}}); head.ID != goldenID || stats.Chunks != 0 {
			t.Errorf("format %d: %+v, %+v", version, head, stats)
		}
	}
}

func writeGolden(t *testing.T, base, child string) {
	f, dir := newFixture(t), fmt.Sprint("testdata/format", format)
	check(t, os.Mkdir(dir, 0o755))
	f.pageRecords = 2
	_, err := f.Claim(t.Context())
	check(t, err)
	put(t, f.Bucket, "base", base, PutOptions{})
	put(t, f.Bucket, "child", child, PutOptions{Base: "base", Needs: []string{"image"}, Note: "note"})
	for _, key := range f.list(t, "") {
		object, err := f.objects.get(t.Context(), key, 0)
		check(t, err)
		writeAt(t, dir, key, 0, object)
	}
}
