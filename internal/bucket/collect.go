//go:build linux

package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Collect deletes what is no longer wanted, and returns the number of indexes and
// chunks that went. wanted is given every tree's name, and picks those to keep.
//
// It is safe beside any Put or Get, on any machine. A tree that is not wanted, not
// younger than Grace, and not a Base or in the Needs of such a tree, is retired: it
// can no longer be found, but its chunks stay. It is deleted once another Grace has
// passed, when every Put that found it has ended and has an index of its own, and
// put back if it is wanted before that. A chunk goes once no index names it, if it
// is too old to belong to a Put that is under way.
//
// One Collect should run at a time. With two, one could retire a tree, and the
// other delete a new tree of that name which was stored in the same instant.
func (b *Bucket) Collect(ctx context.Context, wanted func(ctx context.Context, names []string) (map[string]bool, error)) (deleted int, err error) {
	c := &collector{bucket: b}
	if err := c.run(ctx, wanted); err != nil {
		return int(c.deleted.Load()), fmt.Errorf("collect: %w", err)
	}
	return int(c.deleted.Load()), nil
}

type collector struct {
	bucket  *Bucket
	deleted atomic.Int64
	*survey
}

func (c *collector) run(ctx context.Context, wanted func(context.Context, []string) (map[string]bool, error)) (err error) {
	if _, err := c.bucket.readMarker(ctx); err != nil && !errors.Is(err, ErrNotFound) {
		return fmt.Errorf("%s: %w", markerKey, err)
	}
	if c.survey, err = c.bucket.survey(ctx); err != nil {
		return err
	}
	keep := map[string]bool{}
	if names := c.names(); len(names) > 0 {
		if keep, err = wanted(ctx, names); err != nil {
			return err
		}
	}
	kept := c.reach(func(t *storedTree) bool { return t == c.current[t.name] && keep[t.name] || !t.retired && !t.old })
	// What is on its way out may yet be put back, or be the Base of a Put under way.
	held := c.reach(func(t *storedTree) bool { return kept[t] || !t.retired || !t.old })

	var back, out, expired []*storedTree
	var blind, damaged error
	for _, t := range c.trees {
		switch {
		case t.retired && kept[t] && t == c.current[t.name]:
			back = append(back, t)
		case !t.retired && !kept[t]:
			out = append(out, t)
		case !held[t]:
			expired = append(expired, t)
		}
		if held[t] {
			damaged = cmp.Or(damaged, t.damage)
		}
		if kept[t] {
			blind = cmp.Or(blind, t.damage)
		}
	}
	// There is no telling which trees a damaged one needs, or which chunks.
	if err := cmp.Or(each(ctx, back, c.putBack), blind); err != nil {
		return err
	}
	if err := each(ctx, out, c.retire); err != nil {
		return err
	}
	err = each(ctx, expired, func(ctx context.Context, t *storedTree) error { return c.delete(ctx, t.key) })
	if err := cmp.Or(err, damaged); err != nil {
		return err
	}
	return c.sweep(ctx, held)
}

// putBack leaves the retired copy to expire, so that no listing can miss both.
func (c *collector) putBack(ctx context.Context, t *storedTree) error {
	object, err := c.readAgain(ctx, t)
	if err != nil {
		return err
	}
	// A server may ignore create's condition.
	if _, err := c.bucket.readHeader(ctx, t.name); !errors.Is(err, ErrNotFound) {
		return err
	}
	return c.bucket.objects.create(ctx, treesDir+t.name, object)
}

func (c *collector) retire(ctx context.Context, t *storedTree) error {
	object, err := c.readAgain(ctx, t)
	if err != nil {
		return err
	}
	if err := c.bucket.objects.put(ctx, retiredDir+t.name+"/"+t.serial+"-"+newID(), object); err != nil {
		return err
	}
	return c.bucket.objects.remove(ctx, t.key)
}

// readAgain returns an index as it is stored, if it is still the one surveyed.
func (c *collector) readAgain(ctx context.Context, t *storedTree) ([]byte, error) {
	object, err := reread(func() ([]byte, error) {
		object, err := c.bucket.objects.get(ctx, t.key, 0)
		if err != nil {
			return nil, err
		}
		x, err := c.bucket.keys.openIndex(t.name, slices.Clone(object))
		switch {
		case errors.Is(err, ErrCorrupt) && t.serial == "": // as it was then
			err = nil
		case err == nil && x.Serial != t.serial:
			err = errors.New("it has changed since it was first read")
		}
		return object, err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.key, err)
	}
	return object, nil
}

// sweep deletes the old chunks that none of the trees names.
func (c *collector) sweep(ctx context.Context, trees map[*storedTree]bool) error {
	used := map[string]bool{}
	for t := range trees {
		for _, id := range t.chunks {
			used[id] = true
		}
	}
	chunks, err := c.bucket.objects.list(ctx, chunksDir)
	if err != nil {
		return err
	}
	chunks = slices.DeleteFunc(chunks, func(chunk listed) bool {
		id := strings.TrimPrefix(chunk.key, chunksDir)
		return used[id] || !validID.MatchString(id) || chunk.written.After(c.cutoff)
	})
	return each(ctx, chunks, func(ctx context.Context, chunk listed) error { return c.delete(ctx, chunk.key) })
}

func (c *collector) delete(ctx context.Context, key string) error {
	err := c.bucket.objects.remove(ctx, key)
	if err == nil {
		c.deleted.Add(1)
	}
	return err
}

// each visits a few items at a time, until one fails.
func each[T any](ctx context.Context, items []T, visit func(context.Context, T) error) error {
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, item := range items {
		if inner.Err() != nil {
			break
		}
		group.Go(func() error { return visit(inner, item) })
	}
	return cmp.Or(group.Wait(), context.Cause(ctx))
}
