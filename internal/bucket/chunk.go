//go:build linux

package bucket

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

const (
	chunksDir = "chunks/"

	// A file's last block is padded with zeros.
	blockSize   = 4096
	chunkBlocks = 512
)

// The format's block size must be one to which fsutil.ReadData aligns.
var _ [0]struct{} = [fsutil.BlockSize % blockSize]struct{}{}

var zeros [blockSize]byte

// blockSum is the first half of a block's SHA-256. A guest chooses what is in its
// blocks, so a hash for which collisions can be made would not do.
type blockSum [16]byte

func sumBlock(block []byte) blockSum {
	sum := sha256.Sum256(block)
	return blockSum(sum[:])
}

func blocksIn(size int64) int64 { return (size + blockSize - 1) / blockSize }

func newID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // it never fails
	return hex.EncodeToString(id[:])
}

func (b *Bucket) writeChunk(ctx context.Context, id string, plain []byte) error {
	envelope, err := b.keys.seal(chunksDir+id, plain)
	if err != nil {
		return err
	}
	return b.objects.put(ctx, chunksDir+id, envelope)
}

func (b *Bucket) readChunk(ctx context.Context, id string) ([]byte, error) {
	plain, err := reread(func() ([]byte, error) {
		envelope, err := b.objects.get(ctx, chunksDir+id, 0)
		if err != nil {
			return nil, err
		}
		return b.keys.open(chunksDir+id, envelope)
	})
	// The index that names it was readable, so each of these is damage.
	switch {
	case errors.Is(err, ErrNotFound):
		err = fmt.Errorf("%w: it is missing", ErrCorrupt)
	case errors.Is(err, ErrForeign), errors.Is(err, ErrNewerFormat):
		err = fmt.Errorf("%w: its header is wrong", ErrCorrupt)
	}
	if err != nil {
		return nil, fmt.Errorf("chunk %s: %w", id, err)
	}
	return plain, nil
}
