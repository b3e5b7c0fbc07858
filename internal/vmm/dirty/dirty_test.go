//go:build linux

package dirty

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// pageSet keeps the first byte of each page that it is given.
type pageSet map[int]byte

func (s pageSet) WriteAt(p []byte, offset int64) (int, error) {
	for at := 0; at < len(p); at += pageSize {
		page := (int(offset) + at) / pageSize
		if _, twice := s[page]; twice {
			return 0, errors.New("a page came twice")
		}
		s[page] = p[at]
	}
	return len(p), nil
}

func TestExactlyTheWrittenPagesAreCopied(t *testing.T) {
	const pages = 40_000
	path := filepath.Join(t.TempDir(), "memory")
	if err := errors.Join(os.WriteFile(path, bytes.Repeat([]byte{9}, 100*pageSize), 0o600), os.Truncate(path, pages*pageSize)); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	random := rand.New(rand.NewPCG(1, 1))
	// From none, through more separate runs than one scan returns, to all.
	for _, percent := range []int{0, 1, 3, 50, 100} {
		memory, err := unix.Mmap(int(file.Fd()), 0, pages*pageSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
		if err != nil {
			t.Fatal(err)
		}
		want := pageSet{}
		for page := range pages {
			if random.IntN(100) < percent {
				want[page] = byte(random.Uint32())
				memory[page*pageSize] = want[page]
			} else if page < 100 && memory[page*pageSize] != 9 { // a page that is only read
				t.Fatal("the file shows through wrongly")
			}
		}
		for name, find := range map[string]finder{"the quickest way": find, "reading pagemap": read} {
			got := pageSet{}
			if err := copyFound(t.Context(), got, os.Getpid(), path, find); err != nil || !maps.Equal(got, want) {
				t.Errorf("%d%% written, %s: %d pages, want %d: %v", percent, name, len(got), len(want), err)
			}
		}
		if err := unix.Munmap(memory); err != nil {
			t.Fatal(err)
		}
	}
	if err := Copy(t.Context(), pageSet{}, os.Getpid(), path); err == nil {
		t.Error("a file that is not mapped gave no error")
	}
}
