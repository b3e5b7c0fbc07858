//go:build linux

package network

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/mayfly-vm/mayfly/api"
)

// Dial connects the daemon to an address that a user has chosen, if a sandbox with no
// rules could reach it. It needs no Network.
func (c Config) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout, Control: func(_, resolved string, _ syscall.RawConn) error {
		to, err := netip.ParseAddrPort(resolved)
		if err == nil && c.bars(to.Addr()) {
			return api.Errorf(api.ReasonForbidden, "%.300s is at %s, which is private or the server's own; its operator can allow a range with --open-range", address, to.Addr())
		}
		return err
	}}
	if len(c.Upstreams) > 0 {
		turn := make(chan netip.AddrPort, len(c.Upstreams))
		for _, server := range c.Upstreams {
			turn <- server
		}
		dialer.Resolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			server := <-turn
			turn <- server
			return new(net.Dialer).DialContext(ctx, network, server.String())
		}}
	}
	conn, err := dialer.DialContext(ctx, "tcp4", address)
	if err != nil {
		return nil, fmt.Errorf("reach %.300s: %w", address, err)
	}
	return conn, nil
}

func (c Config) bars(address netip.Addr) bool {
	var own []netip.Addr
	if isOwn(address) {
		own = append(own, address)
	}
	return c.fence(own).Bars(address)
}
