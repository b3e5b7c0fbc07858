//go:build linux

package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

const (
	nicName     = "eth0"
	resolvConf  = "/etc/resolv.conf"
	dialTimeout = 20 * time.Second
)

// raiseNIC is done before a snapshot, since every copy has the same addresses.
func raiseNIC(*protocol.Call) (protocol.Reply, error) {
	nic, err := netlink.LinkByName(nicName)
	if err != nil {
		return protocol.Reply{}, err
	}
	// The host would drop it, so programs are not to try it first.
	_ = os.WriteFile("/proc/sys/net/ipv6/conf/"+nicName+"/disable_ipv6", []byte("1"), 0)
	// Any user may ping.
	_ = os.WriteFile("/proc/sys/net/ipv4/ping_group_range", []byte("0 2147483647"), 0)
	if _, err := os.Lstat(resolvConf); err != nil { // on a used disk, it is the user's
		_ = os.WriteFile(resolvConf, []byte(protocol.ResolvConf), 0o644)
	}
	address, err := netlink.ParseAddr(protocol.GuestPrefix)
	if err != nil {
		return protocol.Reply{}, err
	}
	return protocol.Reply{}, cmp.Or(netlink.AddrReplace(nic, address), netlink.LinkSetUp(nic),
		netlink.RouteReplace(&netlink.Route{LinkIndex: nic.Attrs().Index, Gw: net.ParseIP(protocol.GatewayAddress)}))
}

// dialOwn connects to a port of the guest's own, wherever its server listens.
func dialOwn(port int) (conn net.Conn, err error) {
	for _, host := range []string{"127.0.0.1", "::1", protocol.GuestAddress} {
		if conn, err = net.DialTimeout("tcp", net.JoinHostPort(host, strconv.Itoa(port)), dialTimeout); err == nil || os.IsTimeout(err) {
			break
		}
	}
	if err != nil {
		return nil, faultf(unix.ECONNREFUSED, "nothing in the sandbox answers on port %d", port)
	}
	return conn, nil
}

// dial joins a call to such a port.
func (a *agent) dial(call *protocol.Call) (protocol.Reply, error) {
	conn, err := dialOwn(call.Request.Port)
	if err != nil && len(call.Request.SSHKeys) > 0 {
		return a.ssh(call)
	}
	if err != nil {
		return protocol.Reply{}, err
	}
	defer conn.Close()
	if err := call.WriteJSON(protocol.KindStarted, protocol.Reply{}); err != nil {
		return protocol.Reply{}, err
	}
	received := make(chan struct{})
	go func() {
		// A server may answer, and stop reading, before it has the whole request.
		if _, err := io.Copy(patientWriter{call, conn}, call.DataReader()); err == nil {
			_ = conn.(*net.TCPConn).CloseWrite()
		}
		close(received)
		call.Abandoned()
		_ = conn.Close()
	}()
	if _, err := io.Copy(call.DataWriter(), struct{ io.Reader }{conn}); err != nil && !errors.Is(err, net.ErrClosed) {
		return protocol.Reply{}, fmt.Errorf("port %d: %w", call.Request.Port, err)
	}
	if call.Request.HalfClose && call.Write(protocol.KindEnd, nil) == nil {
		<-received
	}
	return protocol.Reply{}, nil
}
