//go:build linux

package firewall

import (
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// OverlayPort is the UDP port of VXLAN between hosts.
const OverlayPort = 7791

// Cluster is what a host that is one of several adds to its firewall.
type Cluster struct {
	// Range has all hosts' sandboxes.
	Range netip.Prefix
	// Segment is the most that TCP may carry in one packet of the underlay.
	Segment uint16

	// mu guards what the table's sets should have, and is held while they are written.
	mu      sync.Mutex
	hosts   []netip.Addr
	until   time.Time
	removed bool
}

// Overlay names the daemon's VXLAN device. It begins as the veths do, so that the rules
// which let those through, ours and the operator's, hold for it too.
func (f Firewall) Overlay() string { return f.Links() + "vx" }

func (f Firewall) hostSet() *nftables.Set {
	return &nftables.Set{Table: f.table(), Name: "hosts", KeyType: nftables.TypeIPAddr}
}

// Inherit takes over the hosts and the lease of an earlier daemon's table, and returns
// when that lease ends. It comes before Install.
func (f Firewall) Inherit() time.Time {
	f.Cluster.mu.Lock()
	defer f.Cluster.mu.Unlock()
	f.Cluster.hosts, _ = f.admitted() // there may be no table
	f.Cluster.until = f.leasedUntil()
	return f.Cluster.until
}

// Admit replaces the hosts whose VXLAN packets are accepted.
func (f Firewall) Admit(hosts []netip.Addr) error {
	return f.update(func() error {
		f.Cluster.hosts = hosts
		return f.writeHosts()
	})
}

// update runs a change to the table's sets, and puts the table back if a reload has removed it.
func (f Firewall) update(change func() error) error {
	f.Cluster.mu.Lock()
	defer f.Cluster.mu.Unlock()
	if f.Cluster.removed {
		return errors.New("the firewall has been removed")
	}
	if change() != nil {
		return f.install()
	}
	return nil
}

func (f Firewall) admitted() (hosts []netip.Addr, _ error) {
	elements, err := new(nftables.Conn).GetSetElements(f.hostSet())
	for _, element := range elements {
		if host, ok := netip.AddrFromSlice(element.Key); ok {
			hosts = append(hosts, host)
		}
	}
	return hosts, err
}

// elementsOf leaves out the hosts that are in except.
func elementsOf(hosts, except []netip.Addr) (elements []nftables.SetElement) {
	for _, host := range hosts {
		if !slices.Contains(except, host) {
			elements = append(elements, nftables.SetElement{Key: host.AsSlice()})
		}
	}
	return elements
}

// inMessages splits a change to a set, since a netlink attribute has at most 64 KiB.
func inMessages(change func(*nftables.Set, []nftables.SetElement) error, set *nftables.Set, elements []nftables.SetElement) (err error) {
	for some := range slices.Chunk(elements, 1024) {
		err = errors.Join(err, change(set, some))
	}
	return err
}

func (f Firewall) writeHosts() error {
	present, err := f.admitted()
	if err != nil {
		return err
	}
	conn := new(nftables.Conn)
	return errors.Join(
		inMessages(conn.SetAddElements, f.hostSet(), elementsOf(f.Cluster.hosts, present)),
		inMessages(conn.SetDeleteElements, f.hostSet(), elementsOf(present, f.Cluster.hosts)),
		conn.Flush())
}

func protocol(number byte) clause {
	return clause{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{number}}}
}

// addCluster has chains of its own. A packet must pass these as well as the others.
func (f Firewall) addCluster(conn *nftables.Conn) error {
	hosts := f.hostSet()
	err := errors.Join(conn.AddSet(hosts, nil), inMessages(conn.SetAddElements, hosts, elementsOf(f.Cluster.hosts, nil)))
	lapsed, leaseErr := f.addLease(conn)
	chain := func(name string, hook *nftables.ChainHook, priority *nftables.ChainPriority) func(...clause) {
		return f.addChain(conn, "cluster-"+name, nftables.ChainTypeFilter, hook, *priority-1)
	}
	isHost := func(offset uint32, is bool) clause {
		return clause{loadAddress(offset), &expr.Lookup{SourceRegister: 1, SetName: hosts.Name, SetID: hosts.ID, Invert: !is}}
	}
	var (
		fromOurs, toOurs       = link(expr.MetaKeyIIFNAME, expr.CmpOpEq, f.Links()), link(expr.MetaKeyOIFNAME, expr.CmpOpEq, f.Links())
		fromOthers, toOthers   = link(expr.MetaKeyIIFNAME, expr.CmpOpNeq, f.Links()), link(expr.MetaKeyOIFNAME, expr.CmpOpNeq, f.Links())
		fromOverlay, toOverlay = link(expr.MetaKeyIIFNAME, expr.CmpOpEq, f.Overlay()), link(expr.MetaKeyOIFNAME, expr.CmpOpEq, f.Overlay())
		untracked              = clause{&expr.Notrack{}}
		vxlan                  = append(protocol(unix.IPPROTO_UDP),
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
			&expr.Cmp{Register: 1, Data: binaryutil.BigEndian.PutUint16(OverlayPort)})
	)

	early := chain("early", nftables.ChainHookPrerouting, nftables.ChainPriorityRaw)
	early(fromOurs, lapsed, drop)
	early(fromOverlay, inRange(destination, expr.CmpOpNeq, f.Sandboxes), drop)
	early(fromOverlay, inRange(source, expr.CmpOpNeq, f.Cluster.Range), drop)
	early(fromOverlay, inRange(source, expr.CmpOpEq, f.Sandboxes), drop)
	// Or a sandbox that sent from this port to a host would get that host's packets as its replies.
	early(vxlan, isHost(source, true), untracked)
	chain("output", nftables.ChainHookOutput, nftables.ChainPriorityRaw)(vxlan, isHost(destination, true), untracked)
	chain("input", nftables.ChainHookInput, nftables.ChainPriorityFilter)(vxlan, isHost(source, false), drop)

	forward := chain("forward", nftables.ChainHookForward, nftables.ChainPriorityFilter)
	// It would have this host's address, which others trust. Not all their addresses are known here.
	forward(fromOurs, toOthers, vxlan, drop)
	forward(fromOurs, toOthers, inRange(destination, expr.CmpOpEq, f.Cluster.Range), drop)
	forward(fromOthers, toOurs, inRange(source, expr.CmpOpEq, f.Cluster.Range), drop)
	for _, way := range []clause{fromOverlay, toOverlay} {
		forward(way, clamp(f.Cluster.Segment))
	}

	late := chain("late", nftables.ChainHookPostrouting, nftables.ChainPriorityFilter)
	late(toOurs, lapsed, drop)
	late(toOverlay, inRange(source, expr.CmpOpNeq, f.Sandboxes), drop)
	return errors.Join(err, leaseErr)
}

// clamp lowers the segment size that a SYN offers. The kernel never raises one.
func clamp(segment uint16) clause {
	const flags, syn, maxSegment = 13, 0x02, 2
	return append(protocol(unix.IPPROTO_TCP),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: flags, Len: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 1, Mask: []byte{syn}, Xor: []byte{0}},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: []byte{0}},
		&expr.Immediate{Register: 1, Data: binaryutil.BigEndian.PutUint16(segment)},
		&expr.Exthdr{SourceRegister: 1, Op: expr.ExthdrOpTcpopt, Type: maxSegment, Offset: 2, Len: 2})
}
