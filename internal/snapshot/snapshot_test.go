//go:build linux

package snapshot

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

func must(t rapid.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

type buffer []byte

func (b buffer) WriteAt(p []byte, offset int64) (int, error) { return copy(b[offset:], p), nil }

// scribble draws some writes, and makes them to each of to.
func scribble(t *rapid.T, size int, to ...io.WriterAt) {
	for range rapid.IntRange(0, 6).Draw(t, "writes") {
		at := rapid.IntRange(0, size-1).Draw(t, "at")
		data := bytes.Repeat([]byte{rapid.Byte().Draw(t, "byte")}, rapid.IntRange(1, size-at).Draw(t, "length"))
		for _, w := range to {
			_, err := w.WriteAt(data, int64(at))
			must(t, err)
		}
	}
}

func TestADiffAppliesWholeOrIsRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size = 2*maxRecord + 5
		var diff bytes.Buffer
		out, want, got := bufio.NewWriter(&diff), make(buffer, size), make(buffer, size)
		scribble(t, size, diffWriter{out}, want)
		must(t, out.Flush(), applyDiff(t.Context(), got, size, bytes.NewReader(diff.Bytes())))
		if !bytes.Equal(got, want) {
			t.Fatal("the memory differs")
		}
		if diff.Len() > 0 && !errors.Is(applyDiff(t.Context(), got, size, bytes.NewReader(diff.Bytes()[:diff.Len()-1])), ErrDamaged) {
			t.Fatal("a diff that was cut short was taken")
		}
	})
}

// bounded fails a write that would grow the memory.
type bounded int64

func (b bounded) WriteAt(p []byte, offset int64) (int, error) {
	if offset < 0 || offset > int64(b)-int64(len(p)) {
		return 0, errors.New("out of bounds")
	}
	return len(p), nil
}

func TestNoBytesMakeADiffWriteOutOfBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		junk := rapid.SliceOf(rapid.SampledFrom([]byte{0, 0, 0, 0, 0, 0, 1, 9, 0x7f, 0xff})).Draw(t, "junk")
		if err := applyDiff(t.Context(), bounded(16), 16, bytes.NewReader(append(junk, make([]byte, 300)...))); err != nil && !errors.Is(err, ErrDamaged) {
			t.Fatal(err)
		}
	})
}

func anyRoom(string, int64) (func(), error) { return func() {}, nil }

// Whether or not the parent is shared, and however often the merge begins again.
func TestMergeGivesTheMemoryAndSparesASharedParent(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		const size = 5 * fsutil.BlockSize
		dir := t.TempDir()
		parent, original := filepath.Join(dir, "mapped"), make(buffer, size)
		scribble(rt, size, original)
		must(rt, os.WriteFile(parent, original, 0o444))
		want := buffer(bytes.Clone(original))
		s, err := Write(filepath.Join(dir, "s"), Origin{}, func(s *Snapshot) error {
			return errors.Join(os.WriteFile(s.Disk(), []byte("disk"), 0o600), s.WriteDiff(parent, func(pages io.WriterAt) ([]byte, error) {
				scribble(rt, size, pages, want)
				return []byte("state"), nil
			}))
		})
		must(rt, err, s.Verify(t.Context()))
		before, err := os.Stat(parent)
		shared := rapid.Bool().Draw(rt, "shared")
		if must(rt, err); !shared {
			must(rt, os.Remove(parent))
		}
		// A file that was never synced may hold anything after a power cut.
		must(rt, os.WriteFile(s.Saved().Memory, []byte("junk"), 0o444))
		must(rt, s.Merge(t.Context(), anyRoom), s.Merge(t.Context(), anyRoom), s.Seal(t.Context()), s.Check(), s.Verify(t.Context()))

		got, err := os.ReadFile(s.Saved().Memory)
		after, statErr := os.Stat(s.Saved().Memory)
		must(rt, err, statErr)
		left, _ := filepath.Glob(s.path("*"))
		if !bytes.Equal(got, want) || os.SameFile(before, after) == shared || len(left) != 5 {
			rt.Fatalf("the memory is right: %v; merged in place: %v; files: %v", bytes.Equal(got, want), os.SameFile(before, after), left)
		}
		if kept, _ := os.ReadFile(parent); shared && !bytes.Equal(kept, original) {
			rt.Fatal("the parent has changed")
		}
	})
}

func TestASumFollowsContentAndNotHoles(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		const size = 80*fsutil.BlockSize + 7
		sparse, dense := filepath.Join(t.TempDir(), "sparse"), filepath.Join(t.TempDir(), "dense")
		file, err := os.Create(sparse)
		must(rt, err)
		content := make(buffer, size)
		scribble(rt, size, file, content)
		must(rt, file.Truncate(size), file.Close())
		sum := func(path string) string {
			text, err := sumSparse(t.Context(), path)
			must(rt, err)
			return text
		}
		if must(rt, os.WriteFile(dense, content, 0o600)); sum(sparse) != sum(dense) {
			rt.Fatal("holes change the sum")
		}
		content[rapid.IntRange(0, size-1).Draw(rt, "altered")] ^= 0x10
		if must(rt, os.WriteFile(dense, content, 0o600)); sum(sparse) == sum(dense) {
			rt.Fatal("an altered byte leaves the sum as it was")
		}
	})
}

// These directories are what each format's version of Write made. They never change.
func TestEveryFormatOpens(t *testing.T) {
	for _, format := range []string{"format1", "format2"} {
		dir := filepath.Join(t.TempDir(), format)
		must(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", format))))
		s, err := Read(dir)
		must(t, err)
		must(t, s.Verify(t.Context()), s.Merge(t.Context(), anyRoom), s.Check(), s.Seal(t.Context()), s.Verify(t.Context()))
		memory, err := os.ReadFile(s.Saved().Memory)
		if string(memory) != "the memory" || s.MemMiB != 512 || s.VMM.Name != "qemu" || s.Image.Name != "base-1" {
			t.Errorf("%s has %q and %+v: %v", format, memory, s.Manifest, err)
		}
		must(t, os.WriteFile(s.Disk(), []byte("the dusk"), 0o600))
		if err := s.Verify(t.Context()); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s, altered: %v", format, err)
		}
	}
}
