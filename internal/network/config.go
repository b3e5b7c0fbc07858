//go:build linux

package network

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/mayfly-vm/mayfly/internal/network/rules"
)

// Config is the operator's part.
type Config struct {
	// Sandboxes is the range from which each VM gets an address.
	Sandboxes netip.Prefix
	// Opened are ranges, though not public, that rules may lead to.
	Opened []netip.Prefix
	// Upstreams are resolvers. With none, the host's own are used.
	Upstreams []netip.AddrPort
	// Cluster has all hosts' sandboxes, and Sandboxes is then this host's slice of it. A
	// single machine has none.
	Cluster netip.Prefix
	// Underlay is the IPv4 address at which the cluster's other hosts reach this one.
	Underlay netip.Addr
}

func (c Config) check() error {
	switch {
	case !c.Cluster.IsValid():
	case !c.Cluster.Addr().Is4() || !c.inCluster(c.Sandboxes):
		return fmt.Errorf("this host's sandboxes have %s, which is not within the cluster's IPv4 range %s", c.Sandboxes, c.Cluster)
	case !c.isUnderlay(c.Underlay):
		return fmt.Errorf("other hosts cannot reach this one at %s; give an IPv4 address that is not loopback, nor in %s", c.Underlay, c.Cluster)
	}
	return nil
}

func (c Config) inCluster(prefix netip.Prefix) bool {
	return c.Cluster.Overlaps(prefix) && c.Cluster.Bits() <= prefix.Bits()
}

// isRemote reports whether an address is in another host's slice.
func (c Config) isRemote(address netip.Addr) bool {
	return c.Cluster.Contains(address) && !c.Sandboxes.Contains(address)
}

func (c Config) isUnderlay(address netip.Addr) bool {
	return address.Is4() && (address.IsGlobalUnicast() || address.IsLinkLocalUnicast()) && !c.Cluster.Contains(address)
}

// fence takes the host's own addresses. No part of a cluster's range can be opened.
func (c Config) fence(own []netip.Addr) rules.Fence {
	if !c.Cluster.IsValid() {
		return rules.NewFence(c.Sandboxes, own, c.Opened)
	}
	return rules.NewFence(c.Cluster, own, slices.DeleteFunc(slices.Clone(c.Opened), c.inCluster))
}
