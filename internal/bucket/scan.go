//go:build linux

package bucket

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"os"
	"path/filepath"
	"slices"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

// scanner compares a directory with its base, block by block.
type scanner struct {
	tree   *index
	base   overlay
	emit   func(context.Context, record) error
	digest hash.Hash

	entry uint32
	next  int64 // the file's first block that has not been compared
}

// scan emits a record for each block that differs from the base's, with no chunk
// chosen yet, and sets the tree's ID and Bytes.
func scan(ctx context.Context, tree *index, dir string, base overlay, emit func(context.Context, record) error) error {
	s := scanner{tree: tree, base: base, emit: emit, digest: sha256.New()}
	for i, e := range tree.Entries {
		fmt.Fprintf(s.digest, "e%s\x00%d %d\x00", e.Path, uint32(e.Mode), e.Size)
		if e.Size == 0 {
			continue
		}
		s.entry, s.next = uint32(i), 0
		if err := s.file(ctx, dir, e); err != nil {
			return err
		}
	}
	tree.ID = hex.EncodeToString(s.digest.Sum(nil))
	return nil
}

func (s *scanner) file(ctx context.Context, dir string, e entry) error {
	file, err := os.Open(filepath.Join(dir, e.Path))
	if err != nil {
		return err
	}
	defer file.Close()
	err = fsutil.ReadData(file, func(data []byte, offset int64) error {
		if offset+int64(len(data)) > e.Size {
			return errChanged(e)
		}
		for block := range slices.Chunk(data, blockSize) {
			if !bytes.Equal(block, zeros[:len(block)]) {
				if err := s.block(ctx, e.Path, offset/blockSize, block); err != nil {
					return err
				}
			}
			offset += blockSize
		}
		return context.Cause(ctx)
	})
	if err != nil {
		return err
	}
	_, _, err = s.zerosUpTo(ctx, e.Path, blocksIn(e.Size))
	return err
}

func (s *scanner) block(ctx context.Context, path string, number int64, data []byte) error {
	s.tree.Bytes += int64(len(data))
	if len(data) < blockSize {
		data = slices.Concat(data, zeros[len(data):])
	}
	r := record{entry: s.entry, block: uint32(number), sum: sumBlock(data)}
	_, _ = s.digest.Write(append(binary.BigEndian.AppendUint32([]byte{'b'}, r.block), r.sum[:]...)) // it never fails
	old, ok, err := s.zerosUpTo(ctx, path, number)
	s.next = number + 1
	if err != nil || ok && old.block == r.block && !old.isHole() && old.sum == r.sum {
		return err
	}
	return s.emit(ctx, r)
}

// zerosUpTo emits a hole wherever the base has data before end, and returns the
// base's next record.
func (s *scanner) zerosUpTo(ctx context.Context, path string, end int64) (record, bool, error) {
	for {
		old, ok, err := s.base.seek(ctx, path, s.next)
		if !ok || int64(old.block) >= end {
			return old, ok, err
		}
		s.next = int64(old.block) + 1
		if old.isHole() {
			continue
		}
		if err := s.emit(ctx, record{entry: s.entry, block: old.block, chunk: noChunk}); err != nil {
			return old, false, err
		}
	}
}
