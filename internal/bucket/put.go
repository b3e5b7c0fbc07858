//go:build linux

package bucket

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"
)

// PutOptions may be empty. A Base or Like that is missing or damaged is ignored.
type PutOptions struct {
	// Base is a tree from which this one is stored as differences. Get can start
	// from a local copy of it, and Collect keeps it.
	Base string
	// Like are trees whose chunks this one may share. They need not be kept. As
	// with Base, a block is looked for at the same path and offset.
	Like []string
	// Needs are trees that Collect keeps for as long as it keeps this one.
	Needs []string
	Note  string
	// Skip leaves out a file, or a directory and all in it.
	Skip func(relPath string) bool
}

func (o PutOptions) check(name string) error {
	if !utf8.ValidString(o.Note) {
		return errors.New("its note is not UTF-8")
	}
	optional := slices.DeleteFunc(append([]string{o.Base}, o.Like...), func(name string) bool { return name == "" })
	return checkNames(slices.Concat([]string{name}, o.Needs, optional)...)
}

// Put stores dir, or an empty tree if dir is "". The first Put of a name wins: any
// other returns the winner's Head, and mine is false.
func (b *Bucket) Put(ctx context.Context, name, dir string, o PutOptions) (head Head, mine bool, s Stats, err error) {
	ctx, meter := withMeter(ctx)
	if err = o.check(name); err == nil {
		head, mine, err = b.put(ctx, name, dir, o)
	}
	if err != nil {
		return Head{}, false, meter.stats(), fmt.Errorf("put %s: %w", name, err)
	}
	b.sent.forget(name)
	return head, mine, meter.stats(), nil
}

func (b *Bucket) put(ctx context.Context, name, dir string, o PutOptions) (_ Head, mine bool, err error) {
	if h, err := b.readHeader(ctx, name); !errors.Is(err, ErrNotFound) {
		return h.Head, false, err
	}
	if dir != "" {
		if err := b.puts.take(ctx); err != nil {
			return Head{}, false, err
		}
		defer b.puts.release()
	}
	// Collect relies on this limit, and on that of sentChunks.
	ctx, cancel := context.WithTimeoutCause(ctx, b.Grace/2, fmt.Errorf("%w: the upload took over %v", ErrUnavailable, b.Grace/2))
	defer cancel()
	b.sent.expire(b.Grace / 4)

	x, err := b.upload(ctx, name, dir, o)
	if errors.Is(err, ErrCorrupt) { // a page of another tree's table
		o.Base, o.Like = "", nil
		x, err = b.upload(ctx, name, dir, o)
	}
	if err != nil {
		return Head{}, false, err
	}
	object, err := b.keys.sealIndex(x)
	if err != nil {
		return Head{}, false, err
	}
	if err := b.objects.create(ctx, treesDir+name, object); err != nil {
		return Head{}, false, err
	}
	winner, err := b.readHeader(ctx, name)
	if errors.Is(err, ErrNotFound) {
		err = fmt.Errorf("%w: it does not return what was just written", ErrUnavailable)
	}
	return winner.Head, winner.Serial == x.Serial, err
}

// upload stores a tree's chunks, and returns its index.
func (b *Bucket) upload(ctx context.Context, name, dir string, o PutOptions) (x *index, err error) {
	x = &index{header: header{Head: Head{Name: name, Needs: o.Needs, Note: o.Note}, Serial: newID()}}
	var base overlay
	var like []*cursor
	if dir != "" {
		if x.Entries, err = walk(dir, o.Skip); err != nil {
			return nil, err
		}
		if base, like, err = b.readSources(ctx, o); err != nil {
			return nil, err
		}
	}
	if len(base) > 0 {
		x.Base, x.BaseID, x.BaseSerial = base[0].Name, base[0].ID, base[0].Serial
		for i, e := range x.Entries {
			x.Entries[i].BaseSize = base[0].size(e.Path)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(1 + uploadsPerPut)
	group.Go(func() error {
		packer := newPacker(b, group, x, dir, like)
		if err := scan(ctx, x, dir, base, packer.add); err != nil {
			return err
		}
		return packer.finish(ctx)
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return x, checkSizes(dir, x.Entries)
}

// readSources returns the layers of the base, and every other layer of the Like trees.
func (b *Bucket) readSources(ctx context.Context, o PutOptions) (base overlay, like []*cursor, err error) {
	seen := map[string]bool{}
	for i, name := range append([]string{o.Base}, o.Like...) {
		if name == "" {
			continue
		}
		top, err := b.readIndex(ctx, name, treesDir+name)
		layers := []*index{top}
		if err == nil && !seen[top.BaseSerial] {
			layers, err = b.readLayers(ctx, top)
		}
		if errors.Is(err, ErrNotFound) || errors.Is(err, ErrCorrupt) {
			continue
		}
		if err != nil {
			return nil, nil, fmt.Errorf("tree %s: %w", name, err)
		}
		for _, layer := range layers {
			switch {
			case seen[layer.Serial]:
			case i == 0 && len(layers) < maxLayers:
				base = append(base, b.newCursor(layer))
			default:
				like = append(like, b.newCursor(layer))
			}
			seen[layer.Serial] = true
		}
	}
	return base, like, nil
}
