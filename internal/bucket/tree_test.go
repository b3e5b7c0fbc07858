//go:build linux

package bucket

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

func TestATreeComesBackSparseWithItsModes(t *testing.T) {
	t.Parallel()
	f, dir := newFixture(t), t.TempDir()
	writeAt(t, dir, "disk", 0, make([]byte, 1<<20))
	writeAt(t, dir, "disk", 40<<30, noise(1, 3<<20))
	check(t, os.Truncate(filepath.Join(dir, "disk"), 60<<30))
	writeAt(t, dir, "empty", 0, nil)
	for i := range 300 {
		writeAt(t, dir, fmt.Sprintf("usr/%d/é %d", i%7, i), 0, []byte("small"))
	}
	check(t, os.Chmod(filepath.Join(dir, "disk"), 0o444))
	check(t, os.Chmod(filepath.Join(dir, "empty"), 0o711|fs.ModeSetuid))
	check(t, os.Mkdir(filepath.Join(dir, "usr.d"), 0o555))

	head, stats := put(t, f.Bucket, "a@1+b", dir, PutOptions{Needs: []string{"x"}, Note: strings.Repeat("note", 2)})
	if counts := f.faults.Counts(); head.Bytes != 3<<20+300*5 || stats.Chunks != 3 || stats.Sent != counts.BytesPut || stats.Sent > 3<<20+64<<10 {
		t.Errorf("%+v, %+v, %+v", head, stats, counts)
	}
	got, room, progress := t.TempDir(), int64(0), [][2]int64{}
	gotHead, stats, err := f.Get(t.Context(), "a@1+b", got, GetOptions{
		Room:     func(bytes int64) error { room = bytes; return nil },
		Progress: func(done, total int64) { progress = append(progress, [2]int64{done, total}) },
	})
	check(t, err)
	if !slices.Equal(describe(t, got), describe(t, dir)) || !reflect.DeepEqual(gotHead, head) || stats.Chunks != 3 || stats.Received < 3<<20 {
		t.Errorf("it differs: %+v, %+v", gotHead, stats)
	}
	if total := int64(3<<20 + 300*blockSize); room != head.Bytes || len(progress) != 4 || progress[3] != [2]int64{total, total} {
		t.Errorf("room for %d, progress %v", room, progress)
	}
	if taken := fsutil.Allocated(filepath.Join(got, "disk")); taken > 3<<20+64<<10 {
		t.Errorf("the disk takes %d bytes", taken)
	}
}

func TestHeadReadsOnlyTheHeader(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	put(t, f.Bucket, "large", noisyDir(t, 1, 500), PutOptions{})
	before := f.faults.Counts()
	_, err := f.Head(t.Context(), "large")
	if after := f.faults.Counts(); err != nil || after.Gets != before.Gets+1 || after.BytesGot-before.BytesGot > headerGuess {
		t.Errorf("%+v, then %+v, error %v", before, after, err)
	}
	note := fmt.Sprintf("%x", noise(1, 5000))
	put(t, f.Bucket, "pointer", "", PutOptions{Base: "large", Needs: []string{"large"}, Note: note})
	if head, err := f.Head(t.Context(), "pointer"); err != nil || head.Note != note || head.Base != "" || !slices.Equal(head.Needs, []string{"large"}) {
		t.Errorf("%+v, error %v", head, err)
	}
	wantTree(t, f.Bucket, "pointer", t.TempDir(), GetOptions{})
	_, err = f.Head(t.Context(), "missing")
	wantError(t, err, ErrNotFound)
	wantError(t, getError(t, f.Bucket, "missing"), ErrNotFound)
}

func TestOnlyWhatIsNewTravels(t *testing.T) {
	t.Parallel()
	f, base := newFixture(t), noisyDir(t, 1, 600)
	first := changedCopy(t, base, 2, 100, 80)
	second := changedCopy(t, first, 3, 100, 10)
	third := changedCopy(t, second, 4, 110, 61)
	wantBlocks := func(what string, bytes int64, blocks int64) {
		t.Helper()
		if bytes/blockSize != blocks {
			t.Errorf("%s moved %d bytes, want %d blocks", what, bytes, blocks)
		}
	}
	baseHead, _ := put(t, f.Bucket, "base", base, PutOptions{})
	head, stats := put(t, f.Bucket, "first", first, PutOptions{Base: "base", Like: []string{"missing"}})
	wantBlocks("the first Put", stats.Sent, 80)
	_, stats = put(t, f.Bucket, "second", second, PutOptions{Base: "base", Like: []string{"first"}})
	wantBlocks("the second Put", stats.Sent, 10)
	_, stats = put(t, f.Bucket, "third", third, PutOptions{Base: "base", Like: []string{"second"}})
	wantBlocks("a Put that leaves 9 blocks of 80 in use", stats.Sent, 61+9)

	check(t, f.objects.remove(t.Context(), treesDir+"second"))
	stats = wantTree(t, f.Bucket, "third", third, GetOptions{Seed: func(name, id string) string {
		if name != "base" || id != baseHead.ID {
			t.Errorf("asked for %s, %s", name, id)
		}
		return base
	}})
	wantBlocks("a Get with a seed", stats.Received, 80)
	wantTree(t, f.Bucket, "third", third, seedWith(""))
	wantTree(t, f.Bucket, "third", third, seedWith(noisyDir(t, 9, 599)))
	wantTree(t, f.Bucket, "base", base, GetOptions{}) // the seed is as it was

	whole, _ := put(t, f.Bucket, "whole", first, PutOptions{Base: "missing"})
	if whole.ID != head.ID || whole.ID == baseHead.ID || whole.Base != "" || head.BaseID != baseHead.ID {
		t.Errorf("%+v, %+v, %+v", baseHead, head, whole)
	}
}

func TestAnyHistoryOfChangesComesBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.config.Endpoint = server.Endpoint
	b := open(t, f.config)
	b.chunkBlocks, b.pageRecords = 10, 12
	change := rapid.Custom(func(t *rapid.T) func(dir string) {
		path := rapid.SampledFrom([]string{"a", "a", "a.b", "d/a"}).Draw(t, "path")
		offset := int64(rapid.IntRange(0, 24).Draw(t, "offset")) * blockSize / 2
		size, kind := rapid.IntRange(0, 24).Draw(t, "size")*blockSize/2, rapid.IntRange(0, 6).Draw(t, "kind")
		return func(dir string) {
			switch kind {
			case 4:
				writeAt(t, dir, path, offset, make([]byte, size))
			case 5:
				_ = os.Truncate(filepath.Join(dir, path), offset)
			case 6:
				_ = os.Remove(filepath.Join(dir, path))
			default:
				writeAt(t, dir, path, offset, noise(byte(kind), size))
			}
		}
	})
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		var names []string
		for step := range 3 {
			var o PutOptions
			name := newID()
			dir := filepath.Join(root, name)
			check(t, os.Mkdir(dir, 0o700))
			if step > 0 {
				check(t, os.CopyFS(dir, os.DirFS(filepath.Join(root, names[step-1]))))
				o.Base = rapid.SampledFrom([]string{names[step-1], names[0], ""}).Draw(t, "base")
				o.Like = names[rapid.IntRange(0, step).Draw(t, "like"):]
			}
			for _, apply := range rapid.SliceOfN(change, 1, 4).Draw(t, "changes") {
				apply(dir)
			}
			put(t, b, name, dir, o)
			if names = append(names, name); step == 2 {
				wantTree(t, b, name, dir, GetOptions{})
				wantTree(t, b, name, dir, seedWith(filepath.Join(root, o.Base)))
			}
		}
	})
}

func TestALongChainOfBasesIsCut(t *testing.T) {
	t.Parallel()
	f, dir := newFixture(t), noisyDir(t, 1, 20)
	for i := range maxLayers + 1 {
		dir = changedCopy(t, dir, byte(2+i), i, 1)
		head, stats := put(t, f.Bucket, fmt.Sprint(i), dir, PutOptions{Base: fmt.Sprint(i - 1)})
		if (head.Base == "") != (i%maxLayers == 0) || i > 0 && stats.Sent > 2*blockSize {
			t.Errorf("%+v, %+v", head, stats)
		}
		wantTree(t, f.Bucket, fmt.Sprint(i), dir, GetOptions{})
	}
}

func TestTheFirstPutWins(t *testing.T) {
	t.Parallel()
	f, winner := newFixture(t), noisyDir(t, 1, 1)
	var first Head
	overtaken := f.through(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if isPut(r, treesDir) {
			first, _ = put(t, f.Bucket, "tree", winner, PutOptions{})
		}
		next.ServeHTTP(w, r)
	})
	for _, wantChunks := range []int{1, 0} {
		head, mine, stats, err := overtaken.Put(t.Context(), "tree", noisyDir(t, 2, 1), PutOptions{})
		if err != nil || mine || head.ID != first.ID || stats.Chunks != wantChunks {
			t.Fatalf("%+v, mine %t, %+v, error %v", head, mine, stats, err)
		}
	}
	wantTree(t, f.Bucket, "tree", winner, GetOptions{})
}

func TestManyCallsAtOnce(t *testing.T) {
	t.Parallel()
	f, dir := newFixture(t), noisyDir(t, 1, 6)
	f.chunkBlocks = 2
	var calls sync.WaitGroup
	for i := range 40 {
		calls.Go(func() {
			put(t, f.Bucket, fmt.Sprint(i), dir, PutOptions{})
			wantTree(t, f.Bucket, fmt.Sprint(i), dir, GetOptions{})
		})
	}
	calls.Wait()
	if held := len(f.puts) + len(f.uploads) + len(f.gets) + len(f.downloads) + len(f.sent.chunks); held != 0 {
		t.Errorf("%d things are still held", held)
	}
}

func TestPutRefusesWhatItCannotStore(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, name := range []string{"", "..", "a/b", "é", strings.Repeat("a", 201)} {
		if _, _, _, err := f.Put(t.Context(), name, "", PutOptions{}); err == nil {
			t.Errorf("the name %q was taken", name)
		}
	}
	dir := noisyDir(t, 1, 1)
	check(t, os.Symlink("memory", filepath.Join(dir, "link")))
	if _, _, _, err := f.Put(t.Context(), "link", dir, PutOptions{}); err == nil || !strings.Contains(err.Error(), "neither a regular file") {
		t.Errorf("with a link: %v", err)
	}
	writeAt(t, dir, "skipped/file", 0, []byte("x"))
	put(t, f.Bucket, "skip", dir, PutOptions{Skip: func(path string) bool { return path == "link" || path == "skipped" }})
	wantTree(t, f.Bucket, "skip", noisyDir(t, 1, 1), GetOptions{})

	for name, change := range map[string]func(string) error{
		"vanishes": os.Remove,
		"grows":    func(path string) error { return os.Truncate(path, 9*blockSize) },
		"shrinks":  func(path string) error { return os.Truncate(path, blockSize) },
	} {
		dir := noisyDir(t, 1, 4)
		b := f.through(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if isPut(r, chunksDir) {
				check(t, change(filepath.Join(dir, "memory")))
			}
			next.ServeHTTP(w, r)
		})
		if _, _, _, err := b.Put(t.Context(), name, dir, PutOptions{}); err == nil || !strings.Contains(err.Error(), "memory") {
			t.Errorf("a file that %s: %v", name, err)
		}
		wantError(t, getError(t, f.Bucket, name), ErrNotFound)
	}
}

func TestGetWritesNothingUnlessItMay(t *testing.T) {
	t.Parallel()
	f, dir, full := newFixture(t), t.TempDir(), errors.New("full")
	put(t, f.Bucket, "tree", noisyDir(t, 1, 1), PutOptions{})
	_, _, err := f.Get(t.Context(), "tree", dir, GetOptions{Room: func(int64) error { return full }})
	if wantError(t, err, full); len(describe(t, dir)) > 0 {
		t.Error("it wrote without room")
	}
	if _, _, err := f.Get(t.Context(), "tree", noisyDir(t, 2, 1), GetOptions{}); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("into a directory in use: %v", err)
	}
}

func TestNothingCanBeReadWithoutTheKey(t *testing.T) {
	t.Parallel()
	// Random, so that compression alone would not hide it.
	f, dir, secret := newFixture(t), t.TempDir(), noise(1, 64)
	writeAt(t, dir, "hush-path", 0, secret)
	id, err := f.Claim(t.Context())
	check(t, err)
	head, _ := put(t, f.Bucket, "tree", dir, PutOptions{Note: "hush-note", Needs: []string{"hush-need"}})
	keys, sum := f.list(t, ""), sumBlock(slices.Concat(secret, zeros[64:]))
	for _, key := range keys {
		object, err := f.objects.get(t.Context(), key, 0)
		check(t, err)
		for _, plain := range []string{string(secret[:8]), string(sum[:]), "hush", id, head.ID, "\x28\xb5\x2f\xfd"} { // the last begins a zstd frame
			if bytes.Contains(object, []byte(plain)) || strings.Contains(key, plain) {
				t.Errorf("%s shows %q", key, plain)
			}
		}
	}
	if again, err := open(t, f.config).Claim(t.Context()); err != nil || again != id || len(keys) != 3 {
		t.Errorf("claimed %s and then %s, error %v; objects %v", id, again, err, keys)
	}
	f.config.Key = noise(2, 32)
	other := open(t, f.config)
	_, err = other.Claim(t.Context())
	wantError(t, err, ErrForeign)
	wantError(t, getError(t, other, "tree"), ErrForeign)
	_, err = other.Collect(t.Context(), only())
	wantError(t, err, ErrForeign)
}
