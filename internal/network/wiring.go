//go:build linux

package network

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/network/filter"
)

// uplinkName is the VM's end of its veth. Its MAC ends in the VM's address.
const uplinkName = "uplink"

var (
	guestAddress   = netip.MustParseAddr(protocol.GuestAddress)
	gatewayAddress = netip.MustParseAddr(protocol.GatewayAddress)
	guestMAC, _    = net.ParseMAC(protocol.GuestMAC)
	gatewayMAC, _  = net.ParseMAC(protocol.GatewayMAC)
	loopback       = &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}
)

func single(address netip.Addr) *net.IPNet {
	return &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(32, 32)}
}

// visit runs f on a thread that enter has moved to another network namespace.
func visit(enter, f func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err == nil {
			if err = enter(); err == nil {
				err = f()
			}
			back := netns.Set(home)
			if _ = home.Close(); back != nil {
				done <- errors.Join(err, back)
				return // still locked, so the thread ends
			}
		}
		runtime.UnlockOSThread()
		done <- err
	}()
	return <-done
}

func within(namespace *os.File, f func() error) error {
	return visit(func() error { return netns.Set(netns.NsHandle(namespace.Fd())) }, f)
}

// Check says why this machine cannot give sandboxes a network, if it cannot. It tries
// in a namespace of its own.
func Check() error {
	f, err := filter.Load()
	if err != nil {
		return err
	}
	defer f.Close()
	var held [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0]); err != nil || held[0].Effective&(1<<unix.CAP_SYS_PTRACE) == 0 {
		return errors.New("this root lacks CAP_SYS_PTRACE, without which a VM's namespace cannot be entered (in a container, run it privileged)")
	}
	return visit(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() error {
		in, veth := new(netlink.Handle), &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: "peer", PeerTxQLen: -1}
		veth.Name = uplinkName
		if err := in.LinkAdd(veth); err != nil {
			return fmt.Errorf("make a veth: %w", err)
		}
		uplink, err := in.LinkByName(uplinkName)
		if err == nil {
			_, err = f.Attach(in, loopback, uplink, guestAddress)
		}
		return cmp.Or(err, withoutOffloads(uplinkName))
	})
}

// wiring is a VM's devices.
type wiring struct {
	in          *netlink.Handle // the VM's namespace
	tap, uplink netlink.Link
	address     netip.Addr
}

// hostIndex is that of the veth's other end.
func (w *wiring) hostIndex() int { return w.uplink.Attrs().ParentIndex }

// wire finds a VM's devices, and makes its veth if it has none. Nothing is brought up.
func (n *Network) wire(namespace *os.File, tapName string) (_ *wiring, err error) {
	w := new(wiring)
	if w.in, err = netlink.NewHandleAt(netns.NsHandle(namespace.Fd()), unix.NETLINK_ROUTE); err != nil {
		return nil, err
	}
	if w.tap, err = w.in.LinkByName(tapName); err == nil {
		w.uplink, err = w.in.LinkByName(uplinkName)
		// The host has rejoined with another slice, and this address may be another host's.
		stale := err == nil && n.overlay != nil && !n.config.Sandboxes.Contains(addressOn(w.uplink))
		if stale {
			deleteLink(w.hostIndex())
			n.flows.Forget(addressOn(w.uplink))
		}
		if err != nil || stale {
			if err = n.addVeth(namespace); err == nil {
				w.uplink, err = w.in.LinkByName(uplinkName)
			}
		}
	}
	if err == nil {
		err = within(namespace, func() error { return withoutOffloads(uplinkName) })
	}
	if err != nil {
		w.in.Close()
		return nil, err
	}
	w.address = addressOn(w.uplink)
	return w, nil
}

func addressOn(uplink netlink.Link) netip.Addr {
	address, _ := netip.AddrFromSlice(uplink.Attrs().HardwareAddr[2:])
	return address
}

// addVeth takes addresses in turn, so that one is reused as late as can be. The route to
// it is what claims it, among all the daemons of a machine.
func (n *Network) addVeth(namespace *os.File) error {
	size := uint32(1) << (32 - n.config.Sandboxes.Bits())
	base := binary.BigEndian.Uint32(n.config.Sandboxes.Masked().Addr().AsSlice())
	for range size {
		offset := n.next.Add(1) % size
		address, _ := netip.AddrFromSlice(binary.BigEndian.AppendUint32(nil, base+offset))
		if offset == 0 || offset == size-1 || isOwn(address) {
			continue
		}
		veth := &netlink.Veth{
			LinkAttrs: netlink.NewLinkAttrs(), PeerName: uplinkName, PeerNamespace: netlink.NsFd(namespace.Fd()), PeerTxQLen: -1,
			PeerHardwareAddr: append([]byte{0x02, 0x6d}, address.AsSlice()...),
		}
		veth.Name, veth.HardwareAddr = fmt.Sprintf("%s%x", n.firewall.Links(), address.AsSlice()), gatewayMAC
		err := netlink.LinkAdd(veth)
		if err == nil {
			withoutIPv6(veth.Name)
			err = cmp.Or(netlink.LinkSetARPOff(veth), netlink.LinkSetUp(veth),
				netlink.RouteAdd(&netlink.Route{LinkIndex: veth.Index, Dst: single(address), Scope: netlink.SCOPE_LINK}))
			if err != nil {
				_ = netlink.LinkDel(veth)
			}
		}
		if !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	return api.Errorf(api.ReasonNoCapacity, "every address of %s is taken; destroy a sandbox, or widen --sandbox-range", n.config.Sandboxes)
}

// isOwn reports whether the host takes an address for one of its own.
func isOwn(address netip.Addr) bool {
	routes, _ := netlink.RouteGet(address.AsSlice())
	return slices.ContainsFunc(routes, func(r netlink.Route) bool { return r.Type == unix.RTN_LOCAL })
}

// withoutIPv6 keeps a device of the thread's namespace from announcing itself.
func withoutIPv6(name string) {
	_ = os.WriteFile("/proc/sys/net/ipv6/conf/"+name+"/disable_ipv6", []byte("1"), 0) // the kernel may have none
}

// withoutOffloads has the kernel split packets and fill in their checksums before a
// device of the thread's namespace sends them. filter.c says why.
func withoutOffloads(name string) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request := struct {
		name  [unix.IFNAMSIZ]byte
		value *[2]uint32
		_     [16]byte
	}{value: &[2]uint32{unix.ETHTOOL_STXCSUM, 0}}
	copy(request.name[:], name)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return fmt.Errorf("turn off a veth's offloads: %w", errno)
	}
	return nil
}

// raise brings the devices up, once they have the filter. The namespace takes every
// address but the guest's for its own, so the proxy answers as whatever was dialled.
func (w *wiring) raise() error {
	tap := w.tap.Attrs().Index
	return cmp.Or(
		w.in.LinkSetUp(loopback), w.in.LinkSetHardwareAddr(w.tap, gatewayMAC), w.in.LinkSetUp(w.tap), w.in.LinkSetUp(w.uplink),
		w.in.RouteReplace(&netlink.Route{Table: unix.RT_TABLE_LOCAL, LinkIndex: tap, Dst: single(guestAddress), Scope: netlink.SCOPE_LINK}),
		w.in.RouteReplace(&netlink.Route{
			Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, LinkIndex: loopback.Index, Scope: netlink.SCOPE_HOST,
			Dst: &net.IPNet{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)},
		}),
		w.in.NeighSet(&netlink.Neigh{LinkIndex: tap, State: netlink.NUD_PERMANENT, IP: guestAddress.AsSlice(), HardwareAddr: guestMAC}),
	)
}

// links lists the daemon's veths on the host.
func (n *Network) links() ([]netlink.Link, error) {
	all, err := whole(netlink.LinkList)
	return slices.DeleteFunc(all, func(l netlink.Link) bool {
		return !strings.HasPrefix(l.Attrs().Name, n.firewall.Links()) || l.Attrs().Name == n.firewall.Overlay()
	}), err
}

func deleteLink(index int) {
	_ = netlink.LinkDel(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}) // it may have gone with its namespace
}

// Sweep removes the veths of VMs that have ended, which the sockets of a daemon that was
// killed can keep for minutes. No port may be being connected.
func (n *Network) Sweep() error {
	links, err := n.links()
	ports := n.allPorts()
	for _, link := range links {
		if !slices.ContainsFunc(ports, func(p *Port) bool { return p.wiring.hostIndex() == link.Attrs().Index }) {
			deleteLink(link.Attrs().Index)
		}
	}
	return err
}
