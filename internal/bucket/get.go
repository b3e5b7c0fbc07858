//go:build linux

package bucket

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// GetOptions may be empty.
type GetOptions struct {
	// Seed returns a local copy of the tree's Base, or "". Only the sizes of its
	// files are checked, so the caller must know it to be the tree with that ID.
	Seed func(base, baseID string) (dir string)
	// Room is told the tree's Bytes before anything is written, and may refuse.
	Room func(bytes int64) error
	// Progress is told how much of what must be fetched has been, one call at a time.
	Progress func(done, total int64)
}

// Get fills an empty directory with a tree. It syncs nothing, and after an error
// leaves the caller to remove what it wrote.
func (b *Bucket) Get(ctx context.Context, name, dir string, o GetOptions) (Head, Stats, error) {
	ctx, meter := withMeter(ctx)
	head, err := b.get(ctx, name, dir, o)
	if err != nil {
		return Head{}, meter.stats(), fmt.Errorf("get %s: %w", name, err)
	}
	return head, meter.stats(), nil
}

func (b *Bucket) get(ctx context.Context, name, dir string, o GetOptions) (Head, error) {
	if err := checkNames(name); err != nil {
		return Head{}, err
	}
	if present, err := os.ReadDir(dir); err != nil {
		return Head{}, err
	} else if len(present) > 0 {
		return Head{}, fmt.Errorf("%s is not empty", dir)
	}
	x, err := b.readIndex(ctx, name, treesDir+name)
	if err != nil {
		return Head{}, err
	}
	// No slot is held yet, so Seed may itself call Get.
	f := &filler{bucket: b, tree: x, dir: dir, progress: o.Progress}
	if x.Base != "" && o.Seed != nil {
		if seed := o.Seed(x.Base, x.BaseID); seed != "" && seedFits(seed, x.Entries) {
			f.seed = seed
		}
	}
	if o.Room != nil {
		if err := o.Room(x.Bytes); err != nil {
			return Head{}, err
		}
	}
	if err := b.gets.take(ctx); err != nil {
		return Head{}, err
	}
	defer b.gets.release()
	layers := []*index{x}
	if f.seed == "" {
		if layers, err = b.readLayers(ctx, x); err != nil {
			return Head{}, err
		}
	}
	return x.Head, f.fill(ctx, layers)
}

func seedFits(seed string, entries []entry) bool {
	for _, e := range entries {
		if !e.isSeeded() {
			continue
		}
		if info, err := os.Stat(filepath.Join(seed, e.Path)); err != nil || !info.Mode().IsRegular() || info.Size() != e.BaseSize {
			return false
		}
	}
	return true
}

func (e entry) isSeeded() bool { return e.Size > 0 && e.BaseSize > 0 }
