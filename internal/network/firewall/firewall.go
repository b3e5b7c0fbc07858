//go:build linux

// Package firewall has the host route for sandboxes: out under its own address, and in
// only as replies. It decides nothing about where they may go.
package firewall

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
)

// LinkPrefix begins the name of every daemon's every veth on the host.
const LinkPrefix = "mf"

const (
	tablePrefix    = "mayfly-"
	forwardingPath = "/proc/sys/net/ipv4/ip_forward"
)

// Firewall is one daemon's part of the host's netfilter.
type Firewall struct {
	// ID is the daemon's, in hexadecimal.
	ID string
	// Sandboxes is the range of their addresses.
	Sandboxes netip.Prefix
	// Opened has the host's own addresses that sandboxes may reach.
	Opened []netip.Addr
	// Cluster is nil on a single machine.
	Cluster *Cluster
}

// Links begins the names of the daemon's veths.
func (f Firewall) Links() string { return LinkPrefix + f.ID[:5] }

func (f Firewall) table() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyIPv4, Name: tablePrefix + f.ID}
}

// Install replaces what an earlier daemon left, in one step.
func (f Firewall) Install() (err error) {
	if f.Cluster == nil {
		err = f.install()
	} else {
		err = f.update(f.install)
	}
	if err != nil {
		return err
	}
	return f.Mend()
}

// install needs the Cluster's lock, if there is one.
func (f Firewall) install() error {
	// Not every kernel can count connections.
	if err := f.installTable(true); err != nil && f.installTable(false) != nil {
		return fmt.Errorf("set up nftables: %w", err)
	}
	return nil
}

// Mend puts back whatever a reload of the host's own firewall has removed.
func (f Firewall) Mend() error {
	if chains, err := new(nftables.Conn).ListChainsOfTableFamily(nftables.TableFamilyIPv4); err != nil {
		return err
	} else if !slices.ContainsFunc(chains, func(c *nftables.Chain) bool { return c.Table.Name == f.table().Name }) {
		return f.Install()
	}
	if f.Cluster != nil {
		if err := f.mendSets(); err != nil {
			return err
		}
	}
	if now, _ := os.ReadFile(forwardingPath); strings.TrimSpace(string(now)) != "1" {
		if err := os.WriteFile(forwardingPath, []byte("1"), 0); err != nil {
			return fmt.Errorf("turn on forwarding: %w", err)
		}
	}
	return f.passIPTables(true)
}

// Remove undoes Install, but leaves forwarding on, since others may have come to need it.
func (f Firewall) Remove() error {
	if f.Cluster != nil {
		f.Cluster.mu.Lock()
		f.Cluster.removed = true
		f.Cluster.mu.Unlock()
	}
	conn := new(nftables.Conn)
	conn.DelTable(conn.AddTable(f.table()))
	return errors.Join(conn.Flush(), f.passIPTables(false))
}

type clause = []expr.Any

// Offsets in an IPv4 header.
const source, destination = 12, 16

var accept, drop = clause{&expr.Verdict{Kind: expr.VerdictAccept}}, clause{&expr.Verdict{Kind: expr.VerdictDrop}}

func link(key expr.MetaKey, op expr.CmpOp, prefix string) clause {
	return clause{&expr.Meta{Key: key, Register: 1}, &expr.Cmp{Op: op, Register: 1, Data: []byte(prefix)}}
}

func state(states uint32) clause {
	return clause{
		&expr.Ct{Key: expr.CtKeySTATE, Register: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: binaryutil.NativeEndian.PutUint32(states), Xor: make([]byte, 4)},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: make([]byte, 4)},
	}
}

func loadAddress(offset uint32) expr.Any {
	return &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: 4}
}

func inRange(offset uint32, op expr.CmpOp, prefix netip.Prefix) clause {
	return clause{
		loadAddress(offset),
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: net.CIDRMask(prefix.Bits(), 32), Xor: make([]byte, 4)},
		&expr.Cmp{Op: op, Register: 1, Data: prefix.Masked().Addr().AsSlice()},
	}
}

// addChain returns what adds a rule to it.
func (f Firewall) addChain(conn *nftables.Conn, name string, kind nftables.ChainType, hook *nftables.ChainHook, priority nftables.ChainPriority) func(...clause) {
	c := conn.AddChain(&nftables.Chain{Name: name, Table: f.table(), Type: kind, Hooknum: hook, Priority: &priority})
	return func(clauses ...clause) {
		conn.AddRule(&nftables.Rule{Table: c.Table, Chain: c, Exprs: slices.Concat(clauses...)})
	}
}

func (f Firewall) installTable(limitConnections bool) error {
	conn := new(nftables.Conn)
	conn.DelTable(conn.AddTable(f.table()))
	table := conn.AddTable(f.table())
	var (
		fromOurs, toOurs = link(expr.MetaKeyIIFNAME, expr.CmpOpEq, f.Links()), link(expr.MetaKeyOIFNAME, expr.CmpOpEq, f.Links())
		refuse           = clause{&expr.Reject{Type: unix.NFT_REJECT_ICMP_UNREACH, Code: 13}}
		replies          = state(expr.CtStateBitESTABLISHED | expr.CtStateBitRELATED)
	)

	// The filter knows the host's addresses too, but not one that is new, or gained while
	// there is no daemon. This comes before conntrack and before Docker's published ports.
	early := f.addChain(conn, "own", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, *nftables.ChainPriorityRaw)
	for _, address := range f.Opened {
		early(fromOurs, clause{loadAddress(destination), &expr.Cmp{Register: 1, Data: address.AsSlice()}}, accept)
	}
	early(fromOurs, clause{
		&expr.Fib{Register: 1, FlagDADDR: true, ResultADDRTYPE: true},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: binaryutil.NativeEndian.PutUint32(unix.RTN_UNICAST)},
	}, drop)

	forward := f.addChain(conn, "forward", nftables.ChainTypeFilter, nftables.ChainHookForward, *nftables.ChainPriorityFilter)
	// Its VM has ended, so the default route would take it.
	forward(inRange(destination, expr.CmpOpEq, f.Sandboxes), fromOurs, link(expr.MetaKeyOIFNAME, expr.CmpOpNeq, f.Links()), drop)
	// Such a packet would leave untranslated.
	forward(fromOurs, state(expr.CtStateBitINVALID), drop)
	if limitConnections { // so that one sandbox cannot fill the host's conntrack table
		counts := &nftables.Set{Table: table, Name: "connections", KeyType: nftables.TypeIPAddr, Dynamic: true}
		if err := conn.AddSet(counts, nil); err != nil {
			return err
		}
		forward(fromOurs, state(expr.CtStateBitNEW), clause{loadAddress(source), &expr.Dynset{
			SrcRegKey: 1, SetName: counts.Name, SetID: counts.ID, Operation: unix.NFT_DYNSET_OP_ADD,
			Exprs: []expr.Any{&expr.Connlimit{Count: api.MaxTrackedConnections, Flags: expr.NFT_CONNLIMIT_F_INV}},
		}}, refuse)
	}
	forward(fromOurs, accept)
	forward(toOurs, replies, accept)
	forward(toOurs, drop)

	f.addChain(conn, "translate", nftables.ChainTypeNAT, nftables.ChainHookPostrouting, *nftables.ChainPriorityNATSource)(
		fromOurs, link(expr.MetaKeyOIFNAME, expr.CmpOpNeq, f.Links()), clause{&expr.Masq{}})
	if f.Cluster != nil {
		if err := f.addCluster(conn); err != nil {
			return err
		}
	}
	return conn.Flush()
}
