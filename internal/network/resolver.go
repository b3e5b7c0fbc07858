//go:build linux

package network

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/ipv4"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/network/filter"
	"github.com/mayfly-vm/mayfly/internal/network/rules"
)

const (
	maxQueryBytes = 1 << 10
	// maxQueries are in progress at once, over UDP and over TCP each.
	maxQueries    = 64
	dnsIdle       = 10 * time.Second
	lookupTimeout = 15 * time.Second
	peerTTL       = 5
	// These keep a stream of lookups from taking the daemon's time. An answer counts as
	// one lookup more for each addressesPerLookup that are new in it.
	collectGap         = 20 * time.Millisecond
	addressesPerLookup = 4
)

// serveDNS leaves a flood in the sockets, where the kernel drops it.
func (p *Port) serveDNS(packets *net.UDPConn, streams *net.TCPListener) {
	go func() {
		turns, replies := make(chan struct{}, maxQueries), ipv4.NewPacketConn(packets)
		for p.pace.Wait(p.ctx) == nil {
			query := make([]byte, maxQueryBytes)
			n, from, err := packets.ReadFrom(query)
			if err != nil {
				continue
			}
			turns <- struct{}{}
			go func() {
				defer func() { <-turns }()
				if reply := p.reply(query[:n], false); reply != nil {
					_, _ = replies.WriteTo(reply, &ipv4.ControlMessage{Src: gatewayAddress.AsSlice()}, from)
				}
			}()
		}
	}()
	go p.accept(streams, make(chan struct{}, maxQueries), func(conn *net.TCPConn) {
		framed, query := dns.Conn{Conn: conn}, make([]byte, maxQueryBytes)
		for p.pace.Wait(p.ctx) == nil && conn.SetDeadline(time.Now().Add(dnsIdle+lookupTimeout)) == nil {
			n, err := framed.Read(query)
			if err != nil {
				return
			}
			if reply := p.reply(query[:n], true); reply == nil {
				return
			} else if _, err := framed.Write(reply); err != nil {
				return
			}
		}
	})
}

// accept serves connections until the port ends, as many at once as there are turns.
func (p *Port) accept(listener *net.TCPListener, turns chan struct{}, serve func(*net.TCPConn)) {
	for p.ctx.Err() == nil {
		conn, err := listener.AcceptTCP()
		if err != nil {
			time.Sleep(10 * time.Millisecond) // the daemon may be out of descriptors
			continue
		}
		select {
		case turns <- struct{}{}:
			go func() {
				defer func() { <-turns }()
				defer conn.Close()
				defer context.AfterFunc(p.ctx, func() { reset(conn) })()
				serve(conn)
			}()
		default:
			reset(conn)
		}
	}
}

func reset(conn *net.TCPConn) { _, _ = conn.SetLinger(0), conn.Close() }

// reply returns nil for what is no query.
func (p *Port) reply(packed []byte, overTCP bool) []byte {
	query := new(dns.Msg)
	if query.Unpack(packed) != nil || query.Response {
		return nil
	}
	reply := new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = true
	if query.Opcode != dns.OpcodeQuery || len(query.Question) != 1 || query.Question[0].Qclass != dns.ClassINET {
		reply.Rcode = dns.RcodeNotImplemented
	} else {
		reply.Answer, reply.Rcode = p.lookUp(query.Question[0])
	}
	room := dns.MinMsgSize
	if options := query.IsEdns0(); options != nil {
		reply.SetEdns0(ednsBytes, false)
		room = min(int(options.UDPSize()), ednsBytes)
	}
	if overTCP {
		room = dns.MaxMsgSize
	}
	reply.Truncate(room)
	packed, _ = reply.Pack() // nil if an upstream's record cannot be sent
	return packed
}

// lookUp denies by saying that there is no such name, which every client takes as final.
func (p *Port) lookUp(q dns.Question) (records []dns.RR, code int) {
	name, valid := rules.Canonical(q.Name)
	if !valid {
		return nil, dns.RcodeNameError
	}
	if strings.HasSuffix("."+name, "."+protocol.PrivateDomain) {
		unsure := p.network.awaitsRemotes(p)
		address, found := p.network.findPeer(p, name)
		if !found && unsure {
			return nil, dns.RcodeServerFailure
		}
		if !found {
			return nil, dns.RcodeNameError
		}
		if q.Qtype == dns.TypeA {
			records = append(records, &dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: peerTTL}, A: address.AsSlice()})
		}
		return records, dns.RcodeSuccess
	}
	note := func(denial string) {
		if q.Qtype != dns.TypeAAAA && q.Qtype != dns.TypePTR { // which clients ask on their own
			p.note(name, 0, api.ProtocolDNS, denial)
		}
	}
	p.mu.Lock()
	allowed := p.rules.Resolves(name)
	p.mu.Unlock()
	if !allowed {
		note(api.DeniedByRules)
		return nil, dns.RcodeNameError
	}
	// Guests have no IPv6. The others give addresses that are not admitted, or hide the name from the proxy.
	if slices.Contains([]uint16{dns.TypeAAAA, dns.TypeHTTPS, dns.TypeSVCB, dns.TypeANY, dns.TypeAXFR, dns.TypeIXFR}, q.Qtype) {
		return nil, dns.RcodeSuccess
	}
	found, barred, err := p.resolve(p.ctx, name, q.Qtype)
	switch {
	case barred:
		note(api.DeniedAsLocal)
		return nil, dns.RcodeNameError
	case err != nil || p.admit(name, found.records) != nil:
		note("")
		return nil, dns.RcodeServerFailure
	}
	if note(""); !found.exists {
		return nil, dns.RcodeNameError
	}
	return slices.Concat(found.aliases, found.records), dns.RcodeSuccess
}

// resolve leaves out the addresses that are beyond the fence, and says if that was all of them.
func (p *Port) resolve(ctx context.Context, name string, kind uint16) (found answer, barred bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	select {
	case p.resolving <- struct{}{}:
		defer func() { <-p.resolving }()
	case <-ctx.Done():
		return found, false, ctx.Err()
	}
	if found, err = p.network.upstream.resolve(ctx, name, kind); err != nil || kind != dns.TypeA || len(found.records) == 0 {
		return found, false, err
	}
	found.records = slices.DeleteFunc(found.records, func(record dns.RR) bool { return p.network.fence.Load().Bars(addressOf(record)) })
	return found, len(found.records) == 0, nil
}

// admit opens an answer's addresses, on the ports that the rules now give its name.
func (p *Port) admit(name string, records []dns.RR) error {
	var addresses []netip.Addr
	for _, record := range records {
		if address := addressOf(record); address.IsValid() {
			addresses = append(addresses, address)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.filter == nil {
		return net.ErrClosed
	}
	if time.Since(p.collectedAt) > collectGap {
		_ = p.collect() // so that earlier attempts are not put down to this name
	}
	added, forgot := p.ledger.learn(name, addresses)
	p.pace.ReserveN(time.Now(), len(added)/addressesPerLookup)
	targets := p.named(added)
	if len(targets) > 0 {
		journal(p.statePath, added) // or the next daemon would close them
	}
	if forgot {
		return p.filter.Replace(map[filter.List][]rules.Target{filter.Named: p.named(p.ledger.known)})
	}
	return p.filter.Add(filter.Named, targets)
}

func (p *Port) note(host string, port uint16, protocol, denial string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ledger.note(host, port, protocol, denial, 1)
}
