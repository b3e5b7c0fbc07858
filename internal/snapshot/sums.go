//go:build linux

package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/mayfly-vm/mayfly/internal/crash"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

// Sums are XXH64, which finds damage at the speed of memory. Whoever could forge a
// file could rewrite its sum too, so a slower hash would guard against nothing more.

func sumWhole(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := xxhash.New()
	_, err = io.CopyBuffer(sum, struct{ io.Reader }{file}, make([]byte, 128<<10))
	return fmt.Sprintf("xxh64:%016x", sum.Sum64()), err
}

// sumSparse covers each block that is not all zeros, after its offset. So it costs
// nothing for holes, and does not depend on where they are.
func sumSparse(ctx context.Context, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum, zeros := xxhash.New(), make([]byte, fsutil.BlockSize)
	err = fsutil.ReadData(file, func(chunk []byte, offset int64) error {
		var where [8]byte
		for block := range slices.Chunk(chunk, fsutil.BlockSize) {
			if !bytes.Equal(block, zeros[:len(block)]) {
				binary.BigEndian.PutUint64(where[:], uint64(offset))
				_, _ = sum.Write(where[:]) // it never fails
				_, _ = sum.Write(block)
			}
			offset += fsutil.BlockSize
		}
		return context.Cause(ctx)
	})
	return fmt.Sprintf("xxh64-blocks:%016x", sum.Sum64()), err
}

// checkSum checks a file whose sum is in the manifest, if it is.
func (s *Snapshot) checkSum(name string) error {
	want, ok := s.Sums[name]
	if !ok {
		return nil
	}
	got, err := sumWhole(s.path(name))
	if err == nil && got != want {
		err = damaged("%s has been altered", name)
	}
	return err
}

func (s *Snapshot) largeFiles() []string {
	return slices.DeleteFunc([]string{memoryFile, diskFile}, func(name string) bool { return !s.has(name) })
}

// Sealed reports whether Seal has recorded its sums.
func (s *Snapshot) Sealed() bool {
	_, err := os.Stat(s.path(sealFile))
	return err == nil
}

// SealDigest is the same for two sealed snapshots only if their memory and disks are.
func (s *Snapshot) SealDigest() string {
	sum, _ := sumWhole(s.path(sealFile)) // one that has none matches nothing
	return sum
}

// Seal follows Merge. It records the sums of the memory and the disk, makes the
// memory durable, and drops what that was made from.
func (s *Snapshot) Seal(ctx context.Context) error {
	if !s.Sealed() {
		sums := map[string]string{}
		for _, name := range s.largeFiles() {
			err := cmp.Or(s.checkSize(name, s.Sizes[name]), fsutil.SyncGently(ctx, s.path(name)))
			if err == nil {
				sums[name], err = sumSparse(ctx, s.path(name))
			}
			if err != nil {
				return err
			}
		}
		text, err := json.MarshalIndent(sums, "", "  ")
		if err := errors.Join(err, fsutil.Sync(s.Dir)); err != nil {
			return err
		}
		if err := fsutil.WriteFile(s.path(sealFile), text); err != nil {
			return err
		}
		crash.Point("snapshot sealed")
	}
	entries, err := os.ReadDir(s.Dir)
	for _, entry := range entries {
		if name := entry.Name(); name == parentFile || name == diffFile || fsutil.IsTemp(name) {
			err = errors.Join(err, os.Remove(s.path(name)))
		}
	}
	return err
}

// Verify reads all of a snapshot, and checks it against every sum that it has.
// Merge and Seal must not be in progress.
func (s *Snapshot) Verify(ctx context.Context) error {
	err := s.CheckDisk()
	if s.has(stateFile) {
		err = cmp.Or(err, s.checkSize(stateFile, s.Sizes[stateFile]), s.checkSum(stateFile))
	}
	switch {
	case err != nil:
		return err
	case s.Sealed():
		return s.verifySeal(ctx)
	case !s.has(memoryFile):
		return nil
	case !s.has(diffFile):
		return s.Check()
	}
	return s.checkLayers()
}

func (s *Snapshot) verifySeal(ctx context.Context) error {
	text, err := os.ReadFile(s.path(sealFile))
	if err != nil {
		return err
	}
	var sums map[string]string
	if err := json.Unmarshal(text, &sums); err != nil {
		return damaged("%s: %v", sealFile, err)
	}
	for _, name := range s.largeFiles() {
		if err := s.checkSize(name, s.Sizes[name]); err != nil {
			return err
		}
		got, err := sumSparse(ctx, s.path(name))
		if err != nil {
			return err
		}
		if got != sums[name] {
			return damaged("%s has been altered", name)
		}
	}
	return nil
}
