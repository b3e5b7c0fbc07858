//go:build linux

package firewall

import (
	"net/netip"
	"sync"

	"github.com/vishvananda/netlink"
)

// Flows takes ended VMs' connections out of the host's conntrack table, where they would
// stay for days, and pass to the next VM with the same address.
type Flows struct {
	// One pass reads the whole table, so it serves all who have been waiting.
	pass    sync.Mutex
	mu      sync.Mutex
	waiting sources
}

type sources map[netip.Addr]bool

func (s sources) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	address, _ := netip.AddrFromSlice(flow.Forward.SrcIP.To4())
	return s[address]
}

// Forget removes the connections that were made from some addresses.
func (f *Flows) Forget(addresses ...netip.Addr) {
	f.mu.Lock()
	if f.waiting == nil {
		f.waiting = sources{}
	}
	for _, address := range addresses {
		f.waiting[address] = true
	}
	f.mu.Unlock()

	f.pass.Lock()
	defer f.pass.Unlock()
	f.mu.Lock()
	batch := f.waiting
	f.waiting = nil
	f.mu.Unlock()
	if len(batch) > 0 {
		_, _ = netlink.ConntrackDeleteFilters(netlink.ConntrackTable, netlink.FAMILY_V4, batch) // some will have timed out meanwhile
	}
}
