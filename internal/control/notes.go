//go:build linux

package control

import (
	"context"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

const (
	// noteDelay is how long notes gather, and so how much of them a crash can lose.
	noteDelay = time.Second
	// maxNotes of each kind wait for a database that cannot be written.
	maxNotes = 20_000
)

// notes are the timelines, the audit log and keys' last uses, on their way to the database.
// A request does not wait for its own, but a read waits for all that came before it.
type notes struct {
	wake    chan struct{}
	writing sync.Mutex

	mu      sync.Mutex
	pending store.Notes
}

func (n *notes) add(note func(*store.Notes)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.pending.KeysUsed == nil {
		n.pending.KeysUsed = map[string]time.Time{}
	}
	note(&n.pending)
	n.pending.Events = n.pending.Events[max(0, len(n.pending.Events)-maxNotes):]
	n.pending.Audit = n.pending.Audit[max(0, len(n.pending.Audit)-maxNotes):]
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

func (c *Control) noteEvent(event store.Event) {
	c.notes.add(func(n *store.Notes) {
		// Most commands end before their start has been written.
		if last := len(n.Events) - 1; last >= 0 && n.Events[last].Ref == event.Ref && n.Events[last].SandboxID == event.SandboxID {
			n.Events[last].EventEnd = event.EventEnd
		} else {
			n.Events = append(n.Events, &event)
		}
	})
}

// flushNotes does not fail for a full disk: what is there can still be read.
func (c *Control) flushNotes(ctx context.Context) error {
	n := &c.notes
	n.writing.Lock()
	defer n.writing.Unlock()
	n.mu.Lock()
	batch := n.pending
	n.pending = store.Notes{}
	n.mu.Unlock()
	if len(batch.Events)+len(batch.Audit)+len(batch.KeysUsed) == 0 {
		return nil
	}
	err := c.store.AddNotes(ctx, batch)
	if err != nil {
		n.add(func(later *store.Notes) {
			later.Events, later.Audit = append(batch.Events, later.Events...), append(batch.Audit, later.Audit...)
		})
	}
	if api.ReasonOf(err) == api.ReasonDiskFull {
		return nil
	}
	return err
}

func (c *Control) writeNotes() {
	for {
		select {
		case <-c.notes.wake:
		case <-c.ctx.Done():
		}
		if !c.sleep(noteDelay) {
			return // Close writes the rest
		}
		c.flushOrLog(c.ctx)
	}
}

func (c *Control) flushOrLog(ctx context.Context) {
	if err := c.flushNotes(ctx); err != nil {
		c.log.Error("cannot write the timelines and the audit log yet", "error", err)
	}
}
