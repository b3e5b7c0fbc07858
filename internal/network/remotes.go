//go:build linux

package network

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"

	"github.com/mayfly-vm/mayfly/internal/network/filter"
	"github.com/mayfly-vm/mayfly/internal/network/rules"
)

// Remote is a sandbox on another host.
type Remote struct {
	Member
	// Host is that host's Config.Underlay.
	Address, Host netip.Addr
}

func (r Remote) equal(other Remote) bool {
	return r.ID == other.ID && r.Name == other.Name && r.Host == other.Host && maps.Equal(r.Networks, other.Networks)
}

// SetRemotes replaces the set of sandboxes on other hosts, and is in force when it returns.
// One that cannot be another host's is left out and reported, and the rest still hold.
//
// Until the first call, adopted VMs keep the remotes that the last daemon gave them.
func (n *Network) SetRemotes(all []Remote) (invalid error) {
	remotes := make(map[netip.Addr]Remote, len(all))
	for _, r := range all {
		if !n.config.isRemote(r.Address) || !n.config.isUnderlay(r.Host) || r.Host == n.config.Underlay {
			invalid = cmp.Or(invalid, fmt.Errorf("sandbox %s, at %s on %s, is not on another host of the cluster", r.ID, r.Address, r.Host))
			continue
		}
		r.Networks = maps.Clone(r.Networks)
		remotes[r.Address] = r
	}
	if n.overlay == nil {
		return invalid
	}
	n.routing.Lock()
	defer n.routing.Unlock()
	if n.ctx.Err() != nil {
		return net.ErrClosed
	}
	if n.settled && maps.EqualFunc(remotes, n.remotes, Remote.equal) {
		return invalid
	}
	var gone []netip.Addr
	for address := range n.overlay.routes {
		if _, stays := remotes[address]; !stays {
			gone = append(gone, address)
		}
	}
	n.remotes = remotes
	err := errors.Join(n.route(), n.introduce(remotes, !n.settled))
	if len(gone) > 0 {
		n.workers.Go(func() { n.flows.Forget(gone...) })
	}
	if n.settled = err == nil; err != nil {
		err = fmt.Errorf("reach other hosts' sandboxes: %w", err)
	}
	return errors.Join(invalid, err)
}

// route needs n.routing.
func (n *Network) route() (err error) {
	if n.overlay.lead(n.remotes) != nil { // the device may have been changed, or removed
		if err = n.overlay.raise(); err == nil {
			err = n.overlay.lead(n.remotes)
		}
	}
	hosts := map[netip.Addr]struct{}{}
	for _, remote := range n.remotes {
		hosts[remote.Host] = struct{}{}
	}
	return errors.Join(err, n.firewall.Admit(slices.Collect(maps.Keys(hosts))))
}

// mendOverlay puts back what the host's own network manager may have removed.
func (n *Network) mendOverlay() error {
	if n.overlay == nil {
		return nil
	}
	n.routing.Lock()
	defer n.routing.Unlock()
	if err := n.overlay.raise(); err != nil || n.remotes == nil {
		return err
	}
	return n.overlay.lead(n.remotes)
}

// introduce tells the ports whose networks have gained or lost a remote, or else every port.
func (n *Network) introduce(remotes map[netip.Addr]Remote, everyPort bool) (err error) {
	afar := map[string]map[netip.Addr]Member{}
	for address, remote := range remotes {
		for id := range remote.Networks {
			if afar[id] == nil {
				afar[id] = map[netip.Addr]Member{}
			}
			afar[id][address] = remote.Member
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	concerned := n.ports
	if !everyPort {
		concerned = map[*Port]struct{}{}
		for id, ports := range n.members {
			if !maps.EqualFunc(afar[id], n.afar[id], func(Member, Member) bool { return true }) {
				maps.Copy(concerned, ports)
			}
		}
	}
	n.afar = afar
	for p := range concerned {
		p.inherited = nil
		err = errors.Join(err, n.meetRemotes(p))
	}
	return err
}

// meetRemotes has a port's filter know the remotes of its networks. It needs n.mu.
func (n *Network) meetRemotes(p *Port) error {
	peers := map[netip.Addr]Member{}
	for id := range p.member.Networks {
		maps.Copy(peers, n.afar[id])
		for _, address := range p.inherited {
			peers[address] = Member{}
		}
	}
	var wanted, unwanted []rules.Target
	for address := range peers {
		wanted = append(wanted, rules.Target{Prefix: netip.PrefixFrom(address, 32)})
	}
	for _, known := range p.remotes {
		if _, stays := peers[known.Prefix.Addr()]; !stays {
			unwanted = append(unwanted, known)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.filter == nil {
		return nil
	}
	err := errors.Join(p.filter.Remove(filter.Peers, unwanted), p.filter.Add(filter.Peers, wanted))
	if p.remotes = wanted; err != nil {
		p.remotes = append(wanted, unwanted...) // so that the next call tries again
	}
	return err
}

// earlierRemotes returns the remote peers in the filter that an earlier daemon gave a VM.
// A new filter without them would reset its connections.
func (n *Network) earlierRemotes(w *wiring) []netip.Addr {
	if n.overlay == nil {
		return nil
	}
	return slices.DeleteFunc(filter.PeersOn(w.in, w.tap), func(address netip.Addr) bool { return !n.config.isRemote(address) })
}

// awaitsRemotes reports whether a port has peers whose names are not yet known.
func (n *Network) awaitsRemotes(p *Port) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(p.inherited) > 0
}
