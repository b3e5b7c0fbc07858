//go:build linux

package bucket

import (
	"context"
	"errors"
	"fmt"
)

const (
	treesDir   = "trees/"
	retiredDir = "retired/"

	// Nearly every header lies within this many bytes.
	headerGuess = 2048
	// maxLayers limits a chain of bases, the tree itself included.
	maxLayers = 8
)

// Head describes a tree without reading its block table.
func (b *Bucket) Head(ctx context.Context, name string) (Head, error) {
	if err := checkNames(name); err != nil {
		return Head{}, err
	}
	h, err := b.readHeader(ctx, name)
	if err != nil {
		return Head{}, fmt.Errorf("tree %s: %w", name, err)
	}
	return h.Head, nil
}

// Names lists the trees.
func (b *Bucket) Names(ctx context.Context) (names []string, _ error) {
	objects, err := b.objects.list(ctx, treesDir)
	for _, object := range objects {
		names = append(names, object.key[len(treesDir):])
	}
	return names, err
}

func (b *Bucket) readHeader(ctx context.Context, name string) (header, error) {
	return reread(func() (header, error) {
		object, err := b.objects.get(ctx, treesDir+name, headerGuess)
		if err != nil {
			return header{}, err
		}
		end, err := b.keys.headerEnd(object)
		if end > len(object) {
			object, err = b.objects.get(ctx, treesDir+name, int64(end))
		}
		if err != nil {
			return header{}, err
		}
		h, _, err := b.keys.openHeader(name, object)
		return h, err
	})
}

// readIndex reads the tree called name from key, which may be a retired one.
func (b *Bucket) readIndex(ctx context.Context, name, key string) (*index, error) {
	return reread(func() (*index, error) {
		object, err := b.objects.get(ctx, key, 0)
		if err != nil {
			return nil, err
		}
		return b.keys.openIndex(name, object)
	})
}

// readLayers returns a tree, its base, that one's base, and so on.
func (b *Bucket) readLayers(ctx context.Context, x *index) ([]*index, error) {
	layers := []*index{x}
	for x.Base != "" {
		if len(layers) == maxLayers {
			return nil, fmt.Errorf("%w: it has too many bases", ErrCorrupt)
		}
		base, err := b.readBase(ctx, x.Base, x.BaseSerial)
		if err != nil {
			return nil, fmt.Errorf("base %s: %w", x.Base, err)
		}
		x, layers = base, append(layers, base)
	}
	return layers, nil
}

// readBase looks among the retired too. A base may have been retired during the
// Put that chose it, and its name may have been taken since.
func (b *Bucket) readBase(ctx context.Context, name, serial string) (*index, error) {
	x, liveErr := b.readIndex(ctx, name, treesDir+name)
	if liveErr == nil && x.Serial == serial {
		return x, nil
	}
	if liveErr != nil && !errors.Is(liveErr, ErrNotFound) && !errors.Is(liveErr, ErrCorrupt) {
		return nil, liveErr
	}
	retired, err := b.objects.list(ctx, retiredDir+name+"/"+serial)
	if err != nil {
		return nil, err
	}
	for _, object := range retired {
		if x, err := b.readIndex(ctx, name, object.key); !errors.Is(err, ErrNotFound) {
			return x, err
		}
	}
	if errors.Is(liveErr, ErrCorrupt) {
		return nil, liveErr
	}
	return nil, fmt.Errorf("%w: it is missing", ErrCorrupt)
}
