//go:build linux

package node

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
)

var errRejoining = api.Errorf(api.ReasonNoCapacity, "no capacity: the host is still joining the cluster; try again")

// Launch asks for a VM, of a template that may first take Wait to prepare.
type Launch struct {
	Ref   host.Ref
	Spec  host.Spec
	Epoch int64
	Wait  time.Duration
}

func (n *Node) start(ctx context.Context, l Launch) (host.Started, error) {
	defer n.inTurn(l.Ref)()
	n.mu.Lock()
	current := n.membership.Epoch == l.Epoch
	delete(n.deaths, l.Ref)
	n.mu.Unlock()
	if !current {
		return host.Started{}, errRejoining
	}
	if l.Wait > 0 {
		if err := n.prepare(ctx, l.Spec.Template, l.Wait); err != nil {
			return host.Started{}, err
		}
	}
	return n.host.Start(ctx, l.Ref, l.Spec)
}

// prepare measures the guests' speed too for the judge, whose first program would otherwise wait for that.
func (n *Node) prepare(ctx context.Context, template host.Template, wait time.Duration) error {
	deadline := time.Now().Add(wait)
	if template.Runner != nil {
		_, _ = n.host.Slowdown(ctx, 0) // which begins it
	}
	err := n.host.Prepare(ctx, template, wait)
	if err == nil && template.Runner != nil {
		_, err = n.host.Slowdown(ctx, time.Until(deadline))
	}
	return err
}

func (n *Node) stop(ctx context.Context, ref host.Ref, fate string) (host.Logs, error) {
	defer n.inTurn(ref)()
	n.mu.Lock()
	died, known := n.deaths[ref]
	delete(n.deaths, ref)
	n.mu.Unlock()
	logs, err := n.host.Stop(ctx, ref, fate)
	if known {
		logs = died.Logs
	}
	return logs, err
}

// Fate is what has become of a VM.
type Fate struct {
	// If it is not Alive, it may have been Paused, or have died of a Cause. If neither, it went while there was no daemon.
	Alive, Paused bool
	Cause         string
	Rebooted      bool
}

func (n *Node) fate(ctx context.Context, ref host.Ref) (fate Fate, err error) {
	defer n.inTurn(ref)()
	fate.Alive, fate.Rebooted = slices.Contains(n.host.Sandboxes(), ref), n.host.Status().Rebooted
	if fate.Paused, err = n.host.HasSaved(ctx, ref.PauseName()); fate.Alive || fate.Paused {
		return fate, err
	}
	time.Sleep(10 * time.Millisecond) // its death has been received, and is being noted
	n.mu.Lock()
	defer n.mu.Unlock()
	fate.Cause = n.deaths[ref].Cause
	return fate, err
}

func (n *Node) configure(ctx context.Context, ref host.Ref, policy host.Policy) (address string, _ error) {
	if err := n.host.Configure(ctx, ref, policy); err != nil {
		return "", err
	}
	n.mu.Lock()
	delete(n.adopted, ref)
	n.mu.Unlock()
	return n.host.Address(ref), nil
}

func (n *Node) dial(ctx context.Context, ref host.Ref, port int, streams protocol.Streams) error {
	conn, err := n.host.Dial(ctx, ref, port)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := streams.Started(protocol.Reply{}); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(conn, streams.In)
		_ = conn.Close()
	}()
	_, _ = io.Copy(streams.Out, conn) // either side may hang up
	return nil
}

// keepPoint holds a sandbox's readings here, where every replica can get at them.
func (n *Node) keepPoint(id string, point api.LoadPoint) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.series[id] = append(slices.DeleteFunc(n.series[id], func(old api.LoadPoint) bool { return point.At.Sub(old.At.Time) >= api.LoadWindow }), point)
}

func (n *Node) points(id string) []api.LoadPoint {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.series[id])
}
