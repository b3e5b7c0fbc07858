//go:build linux

package network

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/network/firewall"
)

// OverlayPort is the UDP port on which hosts carry private networks to one another.
const OverlayPort = firewall.OverlayPort

const (
	overlayVNI = 0x6d66
	// guestMTU is the overlay's too, so a packet that fits a guest's NIC is never refused.
	// What does not fit the underlay goes in fragments, which TCP is kept from needing.
	guestMTU = 1500
	// vxlanBytes and tcpBytes are of headers, with IP's.
	vxlanBytes, tcpBytes = 50, 40
	// overlayMetric keeps its routes apart from those that claim addresses for veths.
	overlayMetric = 1
)

// overlay is the VXLAN device. Each remote has a route by way of its host, and each host
// a neighbour and an FDB entry. The rest of the cluster's range is routed to the device
// too, which has nowhere to send it. All of that goes when the device does.
type overlay struct {
	name     string
	cluster  netip.Prefix
	underlay netip.Addr

	index  int
	routes map[netip.Addr]netip.Addr // hosts, by remote
	hosts  map[netip.Addr]bool       // false if it has only one of its two entries
}

// overlayMAC is that of a host's device.
func overlayMAC(host netip.Addr) net.HardwareAddr {
	return append([]byte{0x02, 0x6e}, host.AsSlice()...)
}

// overlaySegment is the most that TCP can carry between hosts without fragments.
func overlaySegment(underlay netip.Addr) uint16 {
	mtu := guestMTU
	addresses, _ := netlink.AddrList(nil, netlink.FAMILY_V4) // at worst, there are fragments
	for _, one := range addresses {
		if one.IP.Equal(underlay.AsSlice()) && one.LinkIndex != loopback.Index {
			if link, err := netlink.LinkByIndex(one.LinkIndex); err == nil {
				mtu = link.Attrs().MTU
			}
		}
	}
	return uint16(min(mtu-vxlanBytes, guestMTU) - tcpBytes)
}

// raise makes the device, unless one that will do is there, and reads what it has.
func (o *overlay) raise() error {
	device := &netlink.Vxlan{LinkAttrs: netlink.NewLinkAttrs(), VxlanId: overlayVNI, Port: OverlayPort, UDPCSum: true}
	device.Name, device.MTU, device.HardwareAddr = o.name, guestMTU, overlayMAC(o.underlay)
	if isOwn(o.underlay) { // if not, something on the way translates to it
		device.SrcAddr = o.underlay.AsSlice()
	}
	found, err := netlink.LinkByName(o.name)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); err != nil && !missing {
		return err
	}
	if old, ok := found.(*netlink.Vxlan); ok && old.SrcAddr.Equal(device.SrcAddr) && bytes.Equal(old.HardwareAddr, device.HardwareAddr) {
		device = old
	} else {
		removeOverlay(o.name)
		if err := netlink.LinkAdd(device); err != nil {
			return fmt.Errorf("make a VXLAN device, which only one daemon of a machine can have: %w", err)
		}
	}
	if o.index = device.Index; device.Flags&net.FlagUp == 0 {
		withoutIPv6(o.name)
		if err := cmp.Or(netlink.LinkSetARPOff(device), netlink.LinkSetUp(device)); err != nil {
			return fmt.Errorf("listen for VXLAN on UDP port %d: %w", OverlayPort, err)
		}
	}
	return cmp.Or(o.readRoutes(), o.readHosts())
}

func removeOverlay(name string) {
	if link, err := netlink.LinkByName(name); err == nil {
		deleteLink(link.Attrs().Index)
	}
}

// whole asks for a list again if that changed while it was being read.
func whole[T any](list func() ([]T, error)) ([]T, error) {
	for {
		if all, err := list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			return all, err
		}
	}
}

// readRoutes also puts the range's own route in place of any other range's.
func (o *overlay) readRoutes() error {
	routes, err := whole(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{LinkIndex: o.index}, netlink.RT_FILTER_OIF)
	})
	if err != nil {
		return err
	}
	o.routes = map[netip.Addr]netip.Addr{}
	rest := &net.IPNet{IP: o.cluster.Masked().Addr().AsSlice(), Mask: net.CIDRMask(o.cluster.Bits(), 32)}
	for _, route := range routes {
		if host, ok := netip.AddrFromSlice(route.Gw.To4()); ok {
			remote, _ := netip.AddrFromSlice(route.Dst.IP.To4())
			o.routes[remote] = host
		} else if route.Dst.String() != rest.String() {
			err = errors.Join(err, netlink.RouteDel(&route))
		}
	}
	return errors.Join(err, netlink.RouteReplace(&netlink.Route{LinkIndex: o.index, Dst: rest, Scope: netlink.SCOPE_LINK, Priority: overlayMetric}))
}

func (o *overlay) readHosts() error {
	o.hosts = map[netip.Addr]bool{}
	for _, family := range []int{unix.AF_INET, unix.AF_BRIDGE} {
		entries, err := whole(func() ([]netlink.Neigh, error) { return netlink.NeighList(o.index, family) })
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if host, ok := netip.AddrFromSlice(entry.IP.To4()); ok && entry.State&netlink.NUD_PERMANENT != 0 {
				_, hasOther := o.hosts[host]
				o.hosts[host] = hasOther
			}
		}
	}
	return nil
}

// changeHost sets or deletes both of a host's entries.
func (o *overlay) changeHost(change func(*netlink.Neigh) error, host netip.Addr) error {
	neighbour := netlink.Neigh{LinkIndex: o.index, State: netlink.NUD_PERMANENT, IP: host.AsSlice(), HardwareAddr: overlayMAC(host)}
	fdb := neighbour
	fdb.Family, fdb.Flags = unix.AF_BRIDGE, netlink.NTF_SELF
	return errors.Join(change(&fdb), change(&neighbour))
}

// route locks the MTU, or the device would lower it to what fits the underlay.
func (o *overlay) route(remote, host netip.Addr) *netlink.Route {
	return &netlink.Route{
		LinkIndex: o.index, Dst: single(remote), Gw: host.AsSlice(), Flags: int(netlink.FLAG_ONLINK),
		Priority: overlayMetric, MTU: guestMTU, MTULock: true,
	}
}

// lead leaves the device with entries for these remotes and no others. After a failure,
// only raise knows what it has.
func (o *overlay) lead(remotes map[netip.Addr]Remote) (err error) {
	hosts := map[netip.Addr]bool{}
	for address, remote := range remotes {
		if hosts[remote.Host] = true; !o.hosts[remote.Host] {
			err, o.hosts[remote.Host] = cmp.Or(err, o.changeHost(netlink.NeighSet, remote.Host)), true
		}
		if o.routes[address] != remote.Host {
			err, o.routes[address] = cmp.Or(err, netlink.RouteReplace(o.route(address, remote.Host))), remote.Host
		}
	}
	for address, host := range o.routes {
		if _, wanted := remotes[address]; !wanted {
			err = cmp.Or(err, netlink.RouteDel(o.route(address, host)))
			delete(o.routes, address)
		}
	}
	for host := range o.hosts {
		if !hosts[host] {
			err = cmp.Or(err, o.changeHost(netlink.NeighDel, host))
		}
	}
	o.hosts = hosts
	return err
}
