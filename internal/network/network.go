//go:build linux

// Package network connects VMs to the outside and to one another.
//
// A VM's tap is in a network namespace of its own. A Port adds to that namespace a veth
// to the host, the filter that moves packets between the two, and a resolver and a proxy
// that listen there. All but those listeners go on without the daemon, and end with the VM.
//
// In a cluster, an overlay carries private networks between hosts, and a host passes
// packets only while it has a lease.
package network

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/mayfly-vm/mayfly/internal/network/filter"
	"github.com/mayfly-vm/mayfly/internal/network/firewall"
	"github.com/mayfly-vm/mayfly/internal/network/rules"
)

const (
	tick = 2 * time.Second
	// mendEvery is how soon a reload of the host's firewall is made good.
	mendEvery = 3
	// spareFilters are loaded ahead, since that takes as long as the rest of a Port.
	spareFilters = 4
)

// Network has one daemon's ports.
type Network struct {
	config   Config
	log      *slog.Logger
	firewall firewall.Firewall
	flows    firewall.Flows
	upstream upstream
	fence    atomic.Pointer[rules.Fence]
	spares   chan *filter.Filter
	next     atomic.Uint32 // the address to try next, as an offset
	lease    *lease        // nil on a single machine, as is overlay

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	// routing is taken before mu.
	routing sync.Mutex
	overlay *overlay
	remotes map[netip.Addr]Remote // nil until they are first set
	settled bool                  // they are all in force

	// mu is taken before any Port's.
	mu      sync.Mutex
	ports   map[*Port]struct{}
	members map[string]map[*Port]struct{}    // by the private network's id
	afar    map[string]map[netip.Addr]Member // the remotes, likewise
}

// Open makes the host a router for sandboxes. id is the daemon's, in hexadecimal.
func Open(id string, config Config, log *slog.Logger) (*Network, error) {
	n := &Network{
		config: config, log: log, firewall: firewall.Firewall{ID: id, Sandboxes: config.Sandboxes}, upstream: upstream{fixed: config.Upstreams},
		spares: make(chan *filter.Filter, spareFilters-1), ports: map[*Port]struct{}{}, members: map[string]map[*Port]struct{}{},
	}
	n.next.Store(rand.Uint32())
	for _, prefix := range config.Opened {
		if prefix.IsSingleIP() {
			n.firewall.Opened = append(n.firewall.Opened, prefix.Addr())
		}
	}
	if err := errors.Join(config.check(), Check(), n.renewFence()); err != nil {
		return nil, err
	}
	if config.Cluster.IsValid() {
		n.firewall.Cluster = &firewall.Cluster{Range: config.Cluster, Segment: overlaySegment(config.Underlay)}
		n.overlay = &overlay{name: n.firewall.Overlay(), cluster: config.Cluster, underlay: config.Underlay}
		n.lease = newLease(n.firewall.Inherit())
		n.upstream.lease = n.lease
	} else {
		removeOverlay(n.firewall.Overlay()) // the host may have left a cluster
	}
	err := n.firewall.Install()
	if err == nil {
		err = n.mendOverlay()
	}
	if err != nil {
		_ = n.remove()
		return nil, err
	}
	for _, conflict := range firewall.Conflicts() {
		log.Warn("sandboxes' traffic will be dropped: " + conflict)
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.workers.Go(n.loadSpares)
	n.workers.Go(n.tend)
	return n, nil
}

// Close needs every port to have been closed or detached. If none was detached, it
// leaves nothing on the host.
func (n *Network) Close() error {
	n.routing.Lock()
	n.cancel()
	n.routing.Unlock()
	n.workers.Wait()
	for len(n.spares) > 0 {
		(<-n.spares).Close()
	}
	if links, err := n.links(); err != nil || len(links) > 0 {
		return err
	}
	return n.remove()
}

// remove takes the overlay first, which is open to anyone without the firewall.
func (n *Network) remove() error {
	removeOverlay(n.firewall.Overlay())
	return n.firewall.Remove()
}

// Dismantle removes whatever an earlier daemon with this id has left on the host.
func Dismantle(id string) {
	n := &Network{firewall: firewall.Firewall{ID: id}}
	if n.Sweep() == nil {
		_ = n.remove() // the kernel may have no nftables
	}
}

func (n *Network) loadSpares() {
	for {
		f, err := filter.Load()
		if err != nil {
			return // each port will try for itself, and report it
		}
		select {
		case n.spares <- f:
		case <-n.ctx.Done():
			f.Close()
			return
		}
	}
}

func (n *Network) newFilter() (*filter.Filter, error) {
	select {
	case f := <-n.spares:
		return f, nil
	default:
		return filter.Load()
	}
}

func (n *Network) allPorts() []*Port {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Keys(n.ports))
}

func (n *Network) tend() {
	var complaint string
	for round := 1; ; round++ {
		select {
		case <-time.After(tick):
		case <-n.ctx.Done():
			return
		}
		err := n.renewFence()
		for _, p := range n.allPorts() {
			err = errors.Join(err, p.tend())
		}
		if round%mendEvery == 0 {
			err = errors.Join(err, n.firewall.Mend(), n.mendOverlay())
		}
		if err != nil && err.Error() != complaint {
			complaint = err.Error()
			n.log.Error("cannot keep sandboxes' network in order", "error", err)
		}
	}
}

// renewFence follows the host's addresses.
func (n *Network) renewFence() error {
	found, err := netlink.AddrList(nil, netlink.FAMILY_V4)
	if errors.Is(err, netlink.ErrDumpInterrupted) && n.fence.Load() != nil {
		return nil
	}
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return fmt.Errorf("list the host's addresses: %w", err)
	}
	var own []netip.Addr
	for _, one := range found {
		address, _ := netip.AddrFromSlice(one.IP.To4())
		own = append(own, address)
	}
	fence := n.config.fence(own)
	if old := n.fence.Load(); old == nil || !slices.Equal(old.Barred, fence.Barred) {
		n.fence.Store(&fence)
	}
	return nil
}
