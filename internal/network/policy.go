//go:build linux

package network

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/network/filter"
	"github.com/mayfly-vm/mayfly/internal/network/rules"
)

// Policy is what a VM may do.
type Policy struct {
	// Egress is as rules.Normalize returns it.
	Egress []string
	// Quota bounds Traffic.Sent. Zero is no bound.
	Quota int64
	Member
}

// Member is a sandbox's place in private networks.
type Member struct {
	ID, Name string
	// Networks has their names, by id.
	Networks map[string]string
}

// Configure puts policies in force, and cuts the connections that they do not allow.
// Taking many at once, it never parts two peers that are both among them.
func (n *Network) Configure(policies map[*Port]Policy) (err error) {
	n.mu.Lock()
	for p, policy := range policies {
		if _, live := n.ports[p]; live {
			err = errors.Join(err, n.move(p, policy.Member))
		}
	}
	n.mu.Unlock()
	for p, policy := range policies {
		err = errors.Join(err, p.enforce(policy))
	}
	return err
}

// enforce denies all if the rules cannot be read.
func (p *Port) enforce(policy Policy) error {
	set, err := rules.Compile(policy.Egress)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.filter == nil {
		return nil
	}
	p.rules, p.quota = set, policy.Quota
	err = errors.Join(err, p.filter.Replace(map[filter.List][]rules.Target{filter.Allowed: set.Targets, filter.Named: p.named(p.ledger.known)}),
		p.renewAllowance(), p.attach())
	for r := range p.relays {
		if !p.mayRelay(r) {
			r.cut()
		}
	}
	p.serving.Do(p.serve)
	return err
}

// named is what the rules allow among resolved addresses. It needs p.mu.
func (p *Port) named(resolved []Resolution) (targets []rules.Target) {
	for _, one := range resolved {
		for _, port := range p.rules.Ports(one.Name) {
			targets = append(targets, rules.Target{Prefix: netip.PrefixFrom(one.Address, 32), Port: port})
		}
	}
	return targets
}

// peersOf has p itself, if that is in any network. It needs n.mu, as does move.
func (n *Network) peersOf(p *Port) map[*Port]struct{} {
	peers := map[*Port]struct{}{}
	for id := range p.member.Networks {
		maps.Copy(peers, n.members[id])
	}
	return peers
}

// move changes a port's networks, and tells the filters of those that it parts from and meets.
func (n *Network) move(p *Port, to Member) error {
	before := n.peersOf(p)
	for id := range p.member.Networks {
		if _, stays := to.Networks[id]; !stays {
			p.inherited = nil // any of them may have been of that network
		}
		if delete(n.members[id], p); len(n.members[id]) == 0 {
			delete(n.members, id)
		}
	}
	if p.member = to; len(to.Networks) == 0 {
		p.inherited = nil
	}
	for id := range to.Networks {
		if n.members[id] == nil {
			n.members[id] = map[*Port]struct{}{}
		}
		n.members[id][p] = struct{}{}
	}
	after := n.peersOf(p)
	return errors.Join(p.tell((*filter.Filter).Remove, before, after), p.tell((*filter.Filter).Add, after, before), n.meetRemotes(p))
}

// tell makes a change between p and each of peers that is not in except, on both sides.
func (p *Port) tell(change func(*filter.Filter, filter.List, []rules.Target) error, peers, except map[*Port]struct{}) (err error) {
	apply := func(to *Port, targets ...rules.Target) {
		to.mu.Lock()
		defer to.mu.Unlock()
		if to.filter != nil {
			err = errors.Join(err, change(to.filter, filter.Peers, targets))
		}
	}
	var others []rules.Target
	for peer := range peers {
		if _, same := except[peer]; !same {
			others = append(others, rules.Target{Prefix: netip.PrefixFrom(peer.Address(), 32)})
			apply(peer, rules.Target{Prefix: netip.PrefixFrom(p.Address(), 32)})
		}
	}
	apply(p, others...)
	return err
}

// leave has a port's peers forget its address, before another VM can have that.
func (n *Network) leave(p *Port) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.ports, p)
	if err := n.move(p, Member{}); err != nil {
		n.log.Error("cannot take a sandbox out of its networks", "error", err)
	}
}

// findPeer resolves a name in the private domain, as p sees it.
func (n *Network) findPeer(p *Port, name string) (netip.Addr, bool) {
	host, network, qualified := strings.Cut(strings.TrimSuffix(name, "."+protocol.PrivateDomain), ".")
	isNamed := func(peer Member) bool { return slices.Contains([]string{peer.Name, peer.ID}, host) }
	n.mu.Lock()
	defer n.mu.Unlock()
	for id, networkName := range p.member.Networks {
		if qualified && network != networkName {
			continue
		}
		for peer := range n.members[id] {
			if isNamed(peer.member) {
				return peer.Address(), true
			}
		}
		for address, peer := range n.afar[id] {
			if isNamed(peer) {
				return address, true
			}
		}
	}
	return netip.Addr{}, false
}
