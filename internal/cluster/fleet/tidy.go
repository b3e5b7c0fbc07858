//go:build linux

package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/internal/cluster/node"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

const (
	// inMaking is how long a copy may be on record before its host has it, or an image there before a record names it.
	inMaking = 10 * time.Minute
	// shedAtOnce is how many states that the bucket has are deleted from a host whose disk is tight, each time.
	shedAtOnce = 16
)

func (s *steward) keepTidy(ctx context.Context) {
	for wait := 2 * s.tick(); sleep(ctx, wait); wait = s.Timeout / 2 {
		if err := s.tidy(ctx); err != nil && ctx.Err() == nil && !Unreachable(err) {
			s.log.Warn("cannot tidy a host yet", "host", s.peer.id, "error", err)
		}
	}
}

// tidy brings the records of a host's copies into line with what it has, and deletes there what no
// record needs. Intent is recorded before anything is made, so the inventory is taken first.
func (s *steward) tidy(ctx context.Context) error {
	has, err := call(ctx, s.Fleet, s.peer, node.Inventory, node.None{})
	if err != nil {
		return err
	}
	// Before the names: a pause whose answer was lost has its VM's record until its state is named.
	assigned, assignedErr := s.store.AssignedTo(ctx, s.peer.id)
	present := slices.Concat(has.Saved, has.Images)
	named, namedErr := s.store.Named(ctx, present, false)
	fallbacks, fallbacksErr := s.store.Named(ctx, has.Saved, true)
	copies, copiesErr := s.store.CopiesOn(ctx, s.peer.id)
	wants, wantsErr := s.store.Wants(ctx, has.Templates, has.Uploads)
	if err := errors.Join(assignedErr, namedErr, fallbacksErr, copiesErr, wantsErr); err != nil {
		return err
	}
	for _, a := range assigned {
		named[refOf(&a.VM).PauseName()] = true
	}
	var (
		known             = map[string]*store.Copy{}
		found, gone, shed []string
	)
	for _, c := range copies {
		if known[c.Name] = c; c.Age > inMaking && !slices.Contains(present, c.Name) {
			gone = append(gone, c.Name)
		} else if has.Tight && c.InBucket && c.Age > inMaking && len(shed) < shedAtOnce && slices.Contains(has.Saved, c.Name) {
			shed = append(shed, c.Name)
		}
	}
	wanted := host.Wanted{Images: map[string]bool{}, Templates: wants, Uploads: wants}
	for _, name := range present {
		c := known[name]
		if c == nil && named[name] {
			found = append(found, name)
		}
		if young := c != nil && c.Age < inMaking; slices.Contains(has.Images, name) {
			if named[name] || young {
				wanted.Images[name] = c == nil || !c.InBucket
			}
		} else if (!named[name] && (!young || !fallbacks[name])) || slices.Contains(shed, name) { // a resume may be going back to that
			gone, err = append(gone, name), errors.Join(err, errorOf(call(ctx, s.Fleet, s.peer, node.Drop, name)))
		}
	}
	if len(found) > 0 {
		err = errors.Join(err, s.store.AddCopies(ctx, s.peer.id, found...))
	}
	if len(gone) > 0 {
		err = errors.Join(err, s.store.DropCopies(ctx, s.peer.id, gone...))
	}
	return errors.Join(err, errorOf(call(ctx, s.Fleet, s.peer, node.Trim, node.Trimming{Of: has, Wanted: wanted})))
}
