//go:build linux

package filter

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Attach puts the program on a VM's devices, in place of any copy that is there, whose
// last report it returns. in is the VM's namespace, and the thread's is the host's.
//
// It uses tc filters, which need no pin in a filesystem to outlast the daemon.
func (f *Filter) Attach(in *netlink.Handle, tap, uplink netlink.Link, address netip.Addr) (last Report, _ error) {
	f.settings.Tap, f.settings.Uplink = uint32(tap.Attrs().Index), uint32(uplink.Attrs().Index)
	if err := f.SetAddress(address); err != nil {
		return last, err
	}
	earlier := mapsOn(in, tap)
	defer func() {
		for _, m := range earlier {
			_ = m.Close()
		}
	}()
	for _, hook := range []struct {
		in      *netlink.Handle
		link    int
		parent  uint32
		program *ebpf.Program
	}{
		{new(netlink.Handle), uplink.Attrs().ParentIndex, netlink.HANDLE_MIN_INGRESS, f.Recheck()},
		{in, uplink.Attrs().Index, netlink.HANDLE_MIN_EGRESS, f.objects.Stop},
		{in, uplink.Attrs().Index, netlink.HANDLE_MIN_INGRESS, f.ToGuest()},
		{in, tap.Attrs().Index, netlink.HANDLE_MIN_INGRESS, f.FromGuest()},
	} {
		hooks := &netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: hook.link, Handle: netlink.MakeHandle(0xffff, 0), Parent: netlink.HANDLE_CLSACT}}
		if err := hook.in.QdiscAdd(hooks); err != nil && !errors.Is(err, unix.EEXIST) {
			return last, fmt.Errorf("add tc's hooks (sch_ingress): %w", err)
		}
		err := hook.in.FilterReplace(&netlink.BpfFilter{
			FilterAttrs: netlink.FilterAttrs{LinkIndex: hook.link, Parent: hook.parent, Handle: 1, Priority: 1, Protocol: unix.ETH_P_ALL},
			Fd:          hook.program.FD(), Name: "mayfly", DirectAction: true,
		})
		if err != nil {
			return last, fmt.Errorf("attach the eBPF filter (cls_bpf): %w", err)
		}
	}
	if counters, tally := earlier["counters"], earlier["tally"]; counters != nil && tally != nil {
		return report(counters, tally)
	}
	return last, nil
}

// PeersOn returns the Peers of the copy that is on a tap, if there is one.
func PeersOn(in *netlink.Handle, tap netlink.Link) (peers []netip.Addr) {
	for name, m := range mapsOn(in, tap) {
		if name == "table" {
			var (
				key   entry
				value uint8
			)
			for all := m.Iterate(); all.Next(&key, &value); {
				if List(key.Kind) == Peers {
					peers = append(peers, netip.AddrFrom4(key.Address))
				}
			}
		}
		_ = m.Close()
	}
	return peers
}

// mapsOn opens the maps of the program that is on a tap, if there is one.
func mapsOn(in *netlink.Handle, tap netlink.Link) map[string]*ebpf.Map {
	found := map[string]*ebpf.Map{}
	attached, _ := in.FilterList(tap, netlink.HANDLE_MIN_INGRESS)
	for _, one := range attached {
		if bpf, ok := one.(*netlink.BpfFilter); ok {
			for _, id := range mapsOf(ebpf.ProgramID(bpf.Id)) {
				m, err := ebpf.NewMapFromID(id)
				if err != nil {
					continue
				}
				if info, err := m.Info(); err == nil {
					found[info.Name] = m
				} else {
					_ = m.Close()
				}
			}
		}
	}
	return found
}

func mapsOf(id ebpf.ProgramID) []ebpf.MapID {
	program, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return nil
	}
	defer program.Close()
	info, err := program.Info()
	if err != nil {
		return nil
	}
	ids, _ := info.MapIDs()
	return ids
}
