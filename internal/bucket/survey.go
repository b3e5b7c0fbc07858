//go:build linux

package bucket

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"
)

const clockKey = "clock"

// Objects with any other names are not ours, and are left alone.
var (
	validID    = regexp.MustCompile(`^[0-9a-f]{32}$`)
	validIndex = regexp.MustCompile(`^` + treesDir + `([^/]+)$|^` + retiredDir + `([^/]+)/[0-9a-f]*-[0-9a-f]{32}$`)
)

// survey is every index in the bucket, as Collect needs them.
type survey struct {
	// cutoff is a Grace before the indexes were listed.
	cutoff time.Time
	trees  []*storedTree
	// Where several share a name or a serial, these have the one that is not
	// retired, or else the last that was.
	current, bySerial map[string]*storedTree
}

type storedTree struct {
	listed
	name         string
	retired, old bool

	damage             error // if so, the fields below are empty
	serial, baseSerial string
	base               string
	needs, chunks      []string
}

func (b *Bucket) survey(ctx context.Context) (*survey, error) {
	now, err := b.now(ctx)
	if err != nil {
		return nil, err
	}
	s := &survey{cutoff: now.Add(-b.Grace), current: map[string]*storedTree{}, bySerial: map[string]*storedTree{}}
	// In this order, an index that is being retired is seen at least once.
	for _, dir := range []string{treesDir, retiredDir} {
		objects, err := b.objects.list(ctx, dir)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			if parts := validIndex.FindStringSubmatch(object.key); parts != nil && checkNames(parts[1]+parts[2]) == nil {
				s.trees = append(s.trees, &storedTree{
					listed: object, name: parts[1] + parts[2], retired: dir == retiredDir, old: !object.written.After(s.cutoff),
				})
			}
		}
	}
	if err := each(ctx, s.trees, b.describe); err != nil {
		return nil, err
	}
	for _, t := range s.trees {
		if t.supersedes(s.current[t.name]) {
			s.current[t.name] = t
		}
		if t.damage == nil && t.supersedes(s.bySerial[t.serial]) {
			s.bySerial[t.serial] = t
		}
	}
	return s, nil
}

// now reads the bucket's clock, by which ages are measured: this machine's may be wrong.
func (b *Bucket) now(ctx context.Context) (time.Time, error) {
	if err := b.objects.put(ctx, clockKey, b.keys.header); err != nil {
		return time.Time{}, err
	}
	objects, err := b.objects.list(ctx, clockKey)
	if err != nil {
		return time.Time{}, err
	}
	for _, object := range objects {
		if object.key == clockKey {
			return object.written, nil
		}
	}
	return time.Time{}, fmt.Errorf("%w: it does not list what was just written", ErrUnavailable)
}

func (b *Bucket) describe(ctx context.Context, t *storedTree) error {
	x, err := b.readIndex(ctx, t.name, t.key)
	if errors.Is(err, ErrCorrupt) {
		t.damage = fmt.Errorf("no chunk is deleted while %s cannot be read: %w", t.key, err)
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", t.key, err)
	}
	t.serial, t.base, t.baseSerial, t.needs, t.chunks = x.Serial, x.Base, x.BaseSerial, x.Needs, x.Pages
	for _, chunk := range x.Chunks {
		t.chunks = append(t.chunks, chunk.ID)
	}
	return nil
}

func (t *storedTree) supersedes(other *storedTree) bool {
	return other == nil || other.retired && (!t.retired || t.written.After(other.written))
}

func (s *survey) names() []string { return slices.Sorted(maps.Keys(s.current)) }

// reach returns the roots, and all that they need.
func (s *survey) reach(isRoot func(*storedTree) bool) map[*storedTree]bool {
	reached := map[*storedTree]bool{}
	var visit func(*storedTree)
	visit = func(t *storedTree) {
		if t == nil || reached[t] {
			return
		}
		reached[t] = true
		if base, ok := s.bySerial[t.baseSerial]; ok {
			visit(base)
		} else {
			visit(s.current[t.base]) // it may be damaged
		}
		for _, name := range t.needs {
			visit(s.current[name])
		}
	}
	for _, t := range s.trees {
		if isRoot(t) {
			visit(t)
		}
	}
	return reached
}
