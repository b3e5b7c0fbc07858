//go:build linux

// Package node is a host's side of a cluster: it joins, answers the replicas' calls, and stops its
// sandboxes when its lease runs out. It has no database and calls no replica after the join.
package node

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"net"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/cluster/wire"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
)

// deathsKept is long enough for a replica to have asked.
const deathsKept = time.Hour

// Node serves one host.
type Node struct {
	host   *host.Host
	labels map[string]string
	log    *slog.Logger

	polling sync.Mutex // held through a poll, which may end every VM

	mu         sync.Mutex
	membership Membership
	lease      lease
	leaving    bool
	drained    chan struct{}
	peersAsOf  time.Time
	// adopted has the VMs that an earlier daemon left, until they are given their policies.
	adopted map[host.Ref]bool
	deaths  map[host.Ref]death
	turns   map[host.Ref]chan struct{}
	series  map[string][]api.LoadPoint
}

type death struct {
	host.Death
	at time.Time
}

// New returns the node of a host that has just been opened. Unless that still has its lease, its sandboxes stand still.
func New(ctx context.Context, h *host.Host, m Membership, labels map[string]string, log *slog.Logger) (*Node, error) {
	n := &Node{
		host: h, membership: m, labels: labels, log: log, drained: make(chan struct{}),
		adopted: map[host.Ref]bool{}, deaths: map[host.Ref]death{}, turns: map[host.Ref]chan struct{}{}, series: map[string][]api.LoadPoint{},
	}
	for _, ref := range h.Sandboxes() {
		n.adopted[ref] = true
	}
	err := n.renew(loadLease(h.DataDir))
	h.StandStill(ctx, !n.leased())
	return n, err
}

// Serve answers the replicas until ctx ends, and returns when no call is in progress.
func (n *Node) Serve(ctx context.Context, listener net.Listener, id wire.Identity) {
	var workers sync.WaitGroup
	defer workers.Wait()
	timeout := n.membership.Timeout
	workers.Go(func() { n.keepLease(ctx, timeout) })
	workers.Go(func() { n.keepDeaths(ctx) })
	answer := methods.Of(n)
	id.Serve(ctx, listener, n.membership.ReplicaKey, Patience(timeout),
		func(ctx context.Context, method string, args json.RawMessage, streams protocol.Streams) (any, error) {
			switch {
			case unleased[method] || n.leased():
				return answer(ctx, method, args, streams)
			case placed[method]:
				return nil, errRejoining
			}
			return nil, api.Errorf(api.ReasonUnavailable, "its host has lost touch with the cluster, and its sandboxes stand still; try again")
		})
}

// Patience is how long a connection may be silent, in a cluster that gives up on a host after timeout.
func Patience(timeout time.Duration) time.Duration { return timeout / 4 }

// Leave asks for the host to be drained, and returns what is closed once it is.
func (n *Node) Leave() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.leaving = true
	return n.drained
}

func (n *Node) keepDeaths(ctx context.Context) {
	sweep := time.NewTicker(time.Minute)
	defer sweep.Stop()
	for {
		select {
		case one := <-n.host.Deaths():
			n.mu.Lock()
			n.deaths[one.Ref] = death{one, time.Now()}
			n.mu.Unlock()
		case <-sweep.C:
			n.mu.Lock()
			maps.DeleteFunc(n.deaths, func(_ host.Ref, d death) bool { return time.Since(d.at) > deathsKept })
			maps.DeleteFunc(n.series, func(_ string, points []api.LoadPoint) bool {
				return time.Since(points[len(points)-1].At.Time) > api.LoadWindow
			})
			n.mu.Unlock()
		case <-ctx.Done():
			return
		}
	}
}

// inTurn makes a VM's start, captures and end take turns, and a question about its fate wait for
// them. A replica that asks may be settling what another, now dead, began.
func (n *Node) inTurn(ref host.Ref) (done func()) {
	for {
		n.mu.Lock()
		busy := n.turns[ref]
		if busy == nil {
			mine := make(chan struct{})
			n.turns[ref] = mine
			n.mu.Unlock()
			return func() {
				n.mu.Lock()
				defer n.mu.Unlock()
				delete(n.turns, ref)
				close(mine)
			}
		}
		n.mu.Unlock()
		<-busy
	}
}
