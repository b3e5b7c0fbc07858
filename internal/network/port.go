//go:build linux

package network

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/network/filter"
	"github.com/mayfly-vm/mayfly/internal/network/rules"
)

// Port is one VM's connection. It denies all until it is configured.
type Port struct {
	network *Network
	wiring  *wiring
	// statePath keeps its Traffic for the next daemon.
	statePath string

	ctx       context.Context // it ends with the port
	cancel    context.CancelFunc
	listeners []io.Closer
	serve     func() // starts answering on them
	serving   sync.Once
	// pace is shared by the guest's queries and the proxy's lookups, and resolving has
	// a place for each lookup in progress.
	pace      *rate.Limiter
	resolving chan struct{}

	// Guarded by Network.mu.
	member    Member
	remotes   []rules.Target // those among the filter's peers
	inherited []netip.Addr   // an earlier daemon's remotes, until this one has its own

	mu          sync.Mutex
	filter      *filter.Filter // nil once it has ended
	attached    bool
	fence       *rules.Fence
	rules       rules.Set
	quota       int64
	ledger      ledger
	collectedAt time.Time
	relays      map[*relay]struct{}
}

func (n *Network) newPort(statePath string) *Port {
	p := &Port{
		network: n, statePath: statePath, relays: map[*relay]struct{}{},
		pace: rate.NewLimiter(api.MaxLookupsPerSecond, api.MaxLookupsPerSecond), resolving: make(chan struct{}, maxQueries),
	}
	p.ctx, p.cancel = context.WithCancel(n.ctx)
	return p
}

// Connect gives a port to the VM that has a tap in namespace. statePath is a file for
// the port's own use.
func (n *Network) Connect(namespace *os.File, tapName, statePath string) (*Port, error) {
	p, err := n.Adopt(namespace, tapName, statePath)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	err = p.attach()
	p.mu.Unlock()
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("connect a VM: %w", err)
	}
	return p, nil
}

// Adopt is Connect for a VM that an earlier daemon may have connected. Its filter stays
// as it is until the port is configured. In a cluster, a VM whose address is not in the
// host's slice gets another.
func (n *Network) Adopt(namespace *os.File, tapName, statePath string) (_ *Port, err error) {
	p := n.newPort(statePath)
	p.ledger.load(statePath)
	if p.filter, err = n.newFilter(); err != nil {
		return nil, err
	}
	err = within(namespace, func() error {
		withoutIPv6("default")
		withoutIPv6(tapName)
		return p.listen()
	})
	if err == nil {
		p.wiring, err = n.wire(namespace, tapName)
	}
	if err != nil {
		p.release()
		return nil, fmt.Errorf("connect a VM: %w", err)
	}
	earlier := n.earlierRemotes(p.wiring)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ports[p] = struct{}{}; n.afar == nil {
		p.inherited = earlier
	}
	return p, nil
}

// listen runs in the VM's namespace, where a socket then stays.
func (p *Port) listen() error {
	// Only the filter's choice reaches them, so they need no address of their own.
	packets, err := net.ListenUDP("udp4", &net.UDPAddr{Port: dnsPort})
	if err != nil {
		return err
	}
	p.listeners = append(p.listeners, packets)
	streams := map[int]*net.TCPListener{}
	for _, port := range []int{dnsPort, rules.HTTPPort, rules.TLSPort} {
		if streams[port], err = net.ListenTCP("tcp4", &net.TCPAddr{Port: port}); err != nil {
			return err
		}
		p.listeners = append(p.listeners, streams[port])
	}
	p.serve = func() {
		p.serveDNS(packets, streams[dnsPort])
		p.serveProxy(streams[rules.HTTPPort], streams[rules.TLSPort])
	}
	return nil
}

// attach needs p.mu.
func (p *Port) attach() error {
	if p.attached {
		return nil
	}
	if err := p.renewFence(); err != nil {
		return err
	}
	last, err := p.filter.Attach(p.wiring.in, p.wiring.tap, p.wiring.uplink, p.wiring.address)
	if err != nil {
		return err
	}
	p.ledger.inherit(last)
	if err := errors.Join(p.wiring.raise(), p.renewAllowance()); err != nil {
		return err
	}
	p.attached = true
	p.wiring.in.Close()
	p.ledger.save(p.statePath)
	return nil
}

func (p *Port) renewFence() error {
	if fence := p.network.fence.Load(); fence != p.fence {
		if err := p.filter.SetFence(*fence); err != nil {
			return err
		}
		p.fence = fence
	}
	return nil
}

func (p *Port) renewAllowance() error { return p.filter.SetAllowance(p.ledger.allowance(p.quota)) }

// Address is the VM's own, as its peers see it.
func (p *Port) Address() netip.Addr { return p.wiring.address }

// collect brings the ledger up to date. It needs p.mu.
func (p *Port) collect() error {
	if p.filter == nil || !p.attached {
		return nil
	}
	report, err := p.filter.Report()
	if err != nil {
		return err
	}
	p.ledger.add(report)
	p.collectedAt = time.Now()
	return p.renewAllowance()
}

func (p *Port) tend() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.filter == nil {
		return nil
	}
	err := errors.Join(p.renewFence(), p.collect())
	p.ledger.save(p.statePath)
	return err
}

// Traffic returns the VM's record up to this moment, or up to the port's end.
func (p *Port) Traffic() Traffic {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.collect() // tend reports a failure
	return p.ledger.traffic()
}

// LastActive is about when the VM last sent or received anything.
func (p *Port) LastActive() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.collect() // tend reports a failure
	return p.ledger.lastActive
}

// Continue starts the record from that of the sandbox's earlier VMs. It comes before
// the port is configured.
func (p *Port) Continue(earlier Traffic) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.collect() // and drop what a pooled VM tried
	p.ledger.restart(earlier)
	p.ledger.save(p.statePath)
}

// ClearLog forgets what the VM has tried to reach.
func (p *Port) ClearLog() {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.collect() // tend reports a failure
	p.ledger.clearLog()
	p.ledger.save(p.statePath)
}

// Count adds bytes that passed by another way than the filter, and reports whether the
// VM is still within its quota.
func (p *Port) Count(sent, received int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if sent+received > 0 {
		p.ledger.count(int64(sent), int64(received))
	}
	return p.quota <= 0 || p.ledger.totals().Sent < p.quota
}

// Close is for a VM that has ended.
func (p *Port) Close() {
	p.network.leave(p)
	p.release()
	p.mu.Lock()
	used := !p.ledger.lastActive.IsZero()
	p.mu.Unlock()
	// These take tens of milliseconds.
	p.network.workers.Go(func() {
		if used {
			p.network.flows.Forget(p.Address())
		}
		deleteLink(p.wiring.hostIndex())
	})
}

// Detach leaves the VM with what its filter allows by address.
func (p *Port) Detach() {
	p.network.mu.Lock()
	delete(p.network.ports, p)
	p.network.mu.Unlock()
	p.release()
}

func (p *Port) release() {
	p.cancel()
	for _, listener := range p.listeners {
		_ = listener.Close()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.filter == nil {
		return
	}
	_ = p.collect() // there is no later chance
	p.ledger.save(p.statePath)
	p.filter.Close()
	if p.filter = nil; p.wiring != nil {
		p.wiring.in.Close()
	}
}
