//go:build linux

package judge

import (
	"context"
	"crypto/sha256"
	"slices"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
)

// linger is how long a VM waits for its owner's next program.
const linger = 5 * time.Second

// workers hands out VMs, and keeps those that programs take turns in.
type workers struct {
	control *control.Control
	most    func() int // that wait

	mu      sync.Mutex
	idle    []*worker // oldest first
	taken   []*worker
	closing sync.WaitGroup
}

type worker struct {
	*control.Worker
	owner    string
	kind     [sha256.Size]byte
	programs int
	expiry   *time.Timer
}

// take returns a fresh VM or, if shared, perhaps one that has been renewed.
func (ws *workers) take(ctx context.Context, b *Batch, shared bool) (*worker, error) {
	if err := ws.control.MayRun(ctx, b.owner); err != nil {
		return nil, err
	}
	w := ws.remove(func(w *worker) bool { return shared && w.kind == b.kind })
	if w == nil {
		started, err := ws.control.StartWorker(ctx, b.owner, b.bench)
		if err != nil {
			return nil, err
		}
		w = &worker{Worker: started, owner: b.owner, kind: b.kind}
	} else {
		ws.closing.Done()
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.taken = append(ws.taken, w)
	return w, nil
}

// ownedBy matches an owner's VMs, or with "" everybody's.
func ownedBy(owner string) func(*worker) bool {
	return func(w *worker) bool { return owner == "" || w.owner == owner }
}

// busy reports whether any of those has a program.
func (ws *workers) busy(owner string) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return slices.ContainsFunc(ws.taken, ownedBy(owner))
}

func (ws *workers) giveBack(w *worker) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	i := slices.Index(ws.taken, w) // it may have been taken again already
	ws.taken = slices.Delete(ws.taken, i, i+1)
}

// remove takes the first that matches off the list. The caller must then call closing.Done.
func (ws *workers) remove(match func(*worker) bool) *worker {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	i := slices.IndexFunc(ws.idle, match)
	if i < 0 {
		return nil
	}
	w := ws.idle[i]
	ws.idle = slices.Delete(ws.idle, i, i+1)
	w.expiry.Stop()
	return w
}

// release destroys a VM, unless it may be kept and can be renewed. It returns what this use of it cost.
func (ws *workers) release(ctx context.Context, w *worker, keep bool) api.Credits {
	defer ws.giveBack(w)
	w.programs++
	keep = keep && w.programs < api.MaxProgramsPerVM && w.Renew(ctx) == nil
	cost := w.Charge(ctx)
	if !keep {
		w.Close()
		return cost
	}
	most := ws.most()
	ws.mu.Lock()
	ws.closing.Add(1)
	ws.idle = append(ws.idle, w)
	w.expiry = time.AfterFunc(linger, func() { ws.retire(func(other *worker) bool { return other == w }) })
	crowded := len(ws.idle) > most
	ws.mu.Unlock()
	if crowded {
		ws.retireOldest("")
	}
	return cost
}

func (ws *workers) retire(match func(*worker) bool) (found bool) {
	w := ws.remove(match)
	if w != nil {
		defer ws.closing.Done()
		w.Close()
	}
	return w != nil
}

func (ws *workers) retireOldest(owner string) (found bool) { return ws.retire(ownedBy(owner)) }

func (ws *workers) close() {
	for ws.retireOldest("") {
	}
	ws.closing.Wait()
}
