//go:build linux

package bucket

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

const downloadsPerGet = 12

// filler writes a tree's layers over one another, beginning with the deepest base
// or with a clone of the seed.
type filler struct {
	bucket    *Bucket
	tree      *index
	dir, seed string
	created   chan struct{} // closed once every file is there, at its full size

	mu          sync.Mutex
	progress    func(done, total int64)
	done, total int64
}

func (f *filler) fill(ctx context.Context, layers []*index) error {
	for _, layer := range layers {
		for _, chunk := range layer.Chunks {
			f.total += int64(chunk.Uses) * blockSize
		}
	}
	f.advance(0)
	f.created = make(chan struct{})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return f.create(ctx) })
	group.Go(func() error {
		for i := range slices.Backward(layers) {
			if err := f.lay(ctx, layers[i], layers[:i]); err != nil {
				return err
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	// Modes come last, and a directory's after its files', since one may forbid writing.
	for _, e := range slices.Backward(f.tree.Entries) {
		if err := os.Chmod(filepath.Join(f.dir, e.Path), e.Mode); err != nil {
			return err
		}
	}
	return nil
}

func (f *filler) create(ctx context.Context) error {
	for _, e := range f.tree.Entries {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if err := f.createEntry(e); err != nil {
			return err
		}
	}
	close(f.created)
	return nil
}

func (f *filler) createEntry(e entry) (err error) {
	path := filepath.Join(f.dir, e.Path)
	switch {
	case e.Mode.IsDir():
		return os.Mkdir(path, 0o700)
	case f.seed != "" && e.isSeeded():
		err = fsutil.Clone(path, filepath.Join(f.seed, e.Path), 0o600)
	default:
		err = os.WriteFile(path, nil, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Truncate(path, e.Size)
}

// lay writes the blocks of one layer, but for those that the layers above cut off.
func (f *filler) lay(ctx context.Context, layer *index, above []*index) error {
	ends := make([]int64, len(layer.Entries))
	for i, e := range layer.Entries {
		ends[i] = math.MaxInt64
		for _, x := range above {
			ends[i] = min(ends[i], blocksIn(x.size(e.Path)))
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(1 + downloadsPerGet)
	group.Go(func() error {
		return byChunk(ctx, f.bucket.newCursor(layer), func(records []record) {
			group.Go(func() error {
				isData, count := !records[0].isHole(), len(records)
				records = slices.DeleteFunc(records, func(r record) bool { return int64(r.block) >= ends[r.entry] })
				err := f.apply(ctx, layer, records)
				if err == nil && isData {
					f.advance(count)
				}
				return err
			})
		})
	})
	return group.Wait()
}

// byChunk hands over all the records of a chunk as soon as the last has been read,
// so that each is fetched once, and the holes in batches.
func byChunk(ctx context.Context, table *cursor, visit func([]record)) error {
	waiting := map[uint32][]record{}
	for ctx.Err() == nil {
		r, ok, err := table.peek(ctx)
		if err != nil {
			return err
		}
		if !ok {
			for _, records := range waiting {
				visit(records)
			}
			return nil
		}
		table.pass(r)
		records := append(waiting[r.chunk], r)
		if r.isHole() && len(records) == chunkBlocks || !r.isHole() && table.ahead(r.chunk) == 0 {
			delete(waiting, r.chunk)
			visit(records)
		} else {
			waiting[r.chunk] = records
		}
	}
	return context.Cause(ctx)
}

// apply writes records that are all in one chunk, or all holes.
func (f *filler) apply(ctx context.Context, layer *index, records []record) (err error) {
	if len(records) == 0 {
		return nil
	}
	var chunk []byte
	if !records[0].isHole() {
		if err := f.bucket.downloads.take(ctx); err != nil {
			return err
		}
		defer f.bucket.downloads.release()
		ref := layer.Chunks[records[0].chunk]
		if chunk, err = f.bucket.readChunk(ctx, ref.ID); err != nil {
			return err
		}
		if len(chunk) != ref.Blocks*blockSize || !sumsHold(chunk, records) {
			return fmt.Errorf("chunk %s: %w: it does not hold what its index says", ref.ID, ErrCorrupt)
		}
		meterOf(ctx).chunks.Add(1)
	}
	select {
	case <-f.created:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for inFile := range byEntry(records) {
		if err := f.write(layer.Entries[inFile[0].entry].Path, chunk, inFile); err != nil {
			return err
		}
	}
	return nil
}

func (f *filler) write(path string, chunk []byte, records []record) (err error) {
	file, err := os.OpenFile(filepath.Join(f.dir, path), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size := f.tree.size(path)
	for run := range adjacent(records) {
		offset := run[0].offset()
		length := min(int64(len(run))*blockSize, size-offset)
		switch {
		case length <= 0:
			return fmt.Errorf("%w: a block lies beyond the end of %s", ErrCorrupt, path)
		case run[0].isHole():
			err = punch(file, offset, length)
		default:
			_, err = file.WriteAt(blocksOf(chunk, run)[:length], offset)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func punch(file *os.File, offset, length int64) error {
	if unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length) == nil {
		return nil
	}
	_, err := file.WriteAt(make([]byte, length), offset)
	return err
}

func (f *filler) advance(blocks int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.done += int64(blocks) * blockSize; f.progress != nil {
		f.progress(f.done, f.total)
	}
}
