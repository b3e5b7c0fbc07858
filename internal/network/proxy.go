//go:build linux

package network

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/network/rules"
)

// The filter sends here what a name rule allows on ports 80 and 443. One address may
// serve many names, so the proxy goes by the name that the connection gives, and dials
// that name itself.

const (
	// helloTimeout is how long a guest may take to say what it wants. Browsers connect ahead.
	helloTimeout     = time.Minute
	dialTimeout      = 10 * time.Second
	maxHelloBytes    = 128 << 10
	guestBufferBytes = 192 << 10
	// maxDials is how many of a name's addresses are tried.
	maxDials = 3
)

// TLS alerts.
const (
	accessDenied  = 49
	internalError = 80
)

// denial is a refusal by the proxy.
type denial struct {
	name   string
	port   uint16
	reason string
}

func (d denial) Error() string {
	if d.reason == api.DeniedAsLocal {
		return d.name + " is not at a public address"
	}
	return fmt.Sprintf("no egress rule allows %s:%d", d.name, d.port)
}

// relay is a connection that the proxy has made.
type relay struct {
	name    string
	address netip.AddrPort
	cut     func()
}

// mayRelay needs p.mu.
func (p *Port) mayRelay(r *relay) bool {
	return p.rules.Allows(r.name, r.address.Port()) || slices.ContainsFunc(p.rules.Targets, func(t rules.Target) bool {
		return t.Prefix.Contains(r.address.Addr()) && (t.Port == 0 || t.Port == r.address.Port())
	})
}

func (p *Port) serveProxy(plain, secure *net.TCPListener) {
	turns := make(chan struct{}, api.MaxProxiedConnections)
	for listener, serve := range map[*net.TCPListener]func(*net.TCPConn){plain: p.proxyHTTP, secure: p.proxyTLS} {
		go p.accept(listener, turns, func(conn *net.TCPConn) {
			p.mu.Lock()
			if p.filter != nil {
				_ = p.filter.SetProxied() // at worst, wider rules would cut it
			}
			p.mu.Unlock()
			// The guest is near, and these are outside its cgroup.
			_, _ = conn.SetReadBuffer(guestBufferBytes), conn.SetWriteBuffer(guestBufferBytes)
			serve(conn)
		})
	}
}

// check returns the name that a guest has given, if the rules allow it. A connection with
// none is logged under the address that it was made to.
func (p *Port) check(guest *net.TCPConn, given string, port uint16) (string, error) {
	name, valid := rules.Canonical(given)
	if !valid {
		name = guest.LocalAddr().(*net.TCPAddr).IP.String()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !valid || !p.rules.Allows(name, port) {
		p.ledger.note(name, port, api.ProtocolTCP, api.DeniedByRules, 1)
		return "", denial{name, port, api.DeniedByRules}
	}
	return name, nil
}

// dial connects to a name for a guest's connection. Both are cut if the rules come to deny it.
func (p *Port) dial(ctx context.Context, guest *net.TCPConn, name string, port uint16) (*outbound, error) {
	if err := p.pace.Wait(ctx); err != nil {
		return nil, err
	}
	found, barred, err := p.resolve(ctx, name, dns.TypeA)
	if err == nil {
		err = fmt.Errorf("%s has no address", name)
	}
	for _, record := range found.records[:min(len(found.records), maxDials)] {
		address := addressOf(record)
		// The fence may not have the newest of the host's addresses, and no filter is in the way here.
		if isOwn(address) && !slices.Contains(p.network.firewall.Opened, address) {
			barred = true
			continue
		}
		var conn net.Conn
		to := netip.AddrPortFrom(address, port)
		if conn, err = p.network.connect(ctx, to); err == nil {
			return p.track(conn.(*net.TCPConn), &relay{name, to, func() { reset(guest); reset(conn.(*net.TCPConn)) }})
		}
	}
	if barred {
		p.note(name, port, api.ProtocolTCP, api.DeniedAsLocal)
		return nil, denial{name, port, api.DeniedAsLocal}
	}
	p.note(name, port, api.ProtocolTCP, "")
	return nil, err
}

func (n *Network) connect(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if err := n.lease.await(ctx); err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "tcp4", to.String())
}

func (p *Port) track(conn *net.TCPConn, r *relay) (*outbound, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.mayRelay(r) { // they have changed during the dial
		reset(conn)
		return nil, denial{r.name, r.address.Port(), api.DeniedByRules}
	}
	p.relays[r] = struct{}{}
	p.ledger.note(r.name, r.address.Port(), api.ProtocolTCP, "", 1)
	return &outbound{conn, p, r, context.AfterFunc(p.ctx, r.cut)}, nil
}

// outbound counts what it receives. What a guest sends, the filter has counted. It passes
// nothing on while the host has no lease.
type outbound struct {
	net.Conn
	port    *Port
	relay   *relay
	unwatch func() bool
}

func (o *outbound) Read(buf []byte) (int, error) {
	n, err := o.Conn.Read(buf)
	o.port.Count(0, n)
	if ended := o.port.network.lease.await(o.port.ctx); ended != nil {
		return 0, ended
	}
	return n, err
}

func (o *outbound) Write(buf []byte) (int, error) {
	if err := o.port.network.lease.await(o.port.ctx); err != nil {
		return 0, err
	}
	return o.Conn.Write(buf)
}

func (o *outbound) Close() error {
	o.unwatch()
	o.port.mu.Lock()
	delete(o.port.relays, o.relay)
	o.port.mu.Unlock()
	return o.Conn.Close()
}

func (p *Port) proxyTLS(guest *net.TCPConn) {
	_ = guest.SetReadDeadline(time.Now().Add(helloTimeout))
	given, hello := serverName(guest)
	if _ = guest.SetReadDeadline(time.Time{}); len(hello) == 0 {
		return
	}
	var server *outbound
	name, err := p.check(guest, given, rules.TLSPort)
	if err == nil {
		server, err = p.dial(p.ctx, guest, name, rules.TLSPort)
	}
	if err != nil {
		alert := byte(internalError)
		if _, denied := errors.AsType[denial](err); denied {
			alert = accessDenied
		}
		_, _ = guest.Write([]byte{21, 3, 3, 0, 2, 2, alert})
		return
	}
	defer server.Close()
	carry := func(to io.Writer, from io.Reader, finish func() error) {
		if _, err := io.Copy(to, from); err != nil || finish() != nil {
			server.relay.cut()
		}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		carry(server, io.MultiReader(bytes.NewReader(hello), struct{ io.Reader }{guest}), server.Conn.(*net.TCPConn).CloseWrite)
	}()
	carry(guest, server, guest.CloseWrite)
	<-done
}

// serverName reads a TLS ClientHello, and returns its name, if any, and all that was read.
func serverName(from io.Reader) (name string, read []byte) {
	var seen bytes.Buffer
	_ = tls.Server(eavesdropper{reader: io.TeeReader(io.LimitReader(from, maxHelloBytes), &seen)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = hello.ServerName
			return nil, errors.ErrUnsupported
		},
	}).Handshake()
	return name, seen.Bytes()
}

// eavesdropper is a connection that says nothing.
type eavesdropper struct {
	net.Conn // nil: a handshake uses only the methods below
	reader   io.Reader
}

func (e eavesdropper) Read(buf []byte) (int, error) { return e.reader.Read(buf) }
func (eavesdropper) Write([]byte) (int, error)      { return 0, io.ErrClosedPipe }
