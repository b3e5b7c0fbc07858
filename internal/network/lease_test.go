//go:build linux

package network

import (
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
)

func testLease(t *testing.T) {
	l := newLab(t)
	a, b := l.addHost().addGuest("a", "team"), l.addHost().addGuest("b", "team")
	b.host.lease(time.Hour)
	l.announce()
	a.misses(l.space, labSite)
	a.misses(b.space, b.ip)
	b.misses(a.space, a.ip)

	a.host.lease(time.Hour)
	renewed := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 15 && err == nil; i++ {
			err = a.host.client.Call("Daemon.Lease", time.Now().Add(time.Hour), nil)
		}
		renewed <- err
	}()
	near, far := a.socket(0), b.socket(0)
	for sent := 0; len(renewed) == 0 && sent < 1e5; sent++ {
		near.send(far.at(b.ip), []byte("there"))
		far.send(far.expect([]byte("there")), []byte("back"))
		near.expect([]byte("back"))
	}
	must(t, <-renewed)

	// However short, a lease does not turn into one with no timeout.
	for _, ms := range []time.Duration{1, 52, 54, 56, 75} {
		time.Sleep(time.Until(a.host.lease(ms * time.Millisecond)))
		near.send(far.at(b.ip), []byte("late"))
	}
	far.expectNothing()

	a.host.lease(time.Hour)
	overlay, outside := a.open(b.space, b.ip, 0), a.open(l.space, labSite, 0)
	a.host.lease(-time.Second)
	resumptions := []func(){overlay.stalls(), outside.stalls()}
	a.host.lease(time.Hour)
	for _, resumes := range resumptions {
		resumes()
	}
}

func testLeaseWithoutDaemon(t *testing.T) {
	l, a, b := pair(t)
	overlay, outside := a.open(b.space, b.ip, 0), a.open(l.space, labSite, 0)
	// Neither a reload nor a restart takes the lease away, or adds to it.
	putBack := func() {
		a.host.run("nft", "flush", "ruleset")
		a.host.call("Mend", none{})
		a.host.kill()
		a.host.spawn()
		a.host.call("Open", a.host.config)
		a.host.kill()
	}
	putBack()
	overlay.carries(100)
	outside.carries(100)

	a.host.start()
	until := a.host.lease(1500 * time.Millisecond)
	putBack()
	time.Sleep(time.Until(until))
	overlay.stalls()
	outside.stalls()
	a.host.start()
	a.misses(l.space, labSite)
}

func testLeaseInDaemon(t *testing.T) {
	l := newLab(t)
	var queries atomic.Int32
	resolver := l.socket(dnsPort)
	go func() {
		_ = dns.ActivateAndServe(nil, resolver.UDPConn, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
			queries.Add(1)
			reply := new(dns.Msg).SetReply(query)
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: query.Question[0].Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: labSite.AsSlice()}}
			_ = w.WriteMsg(reply)
		}))
	}()
	h := l.addHost()
	h.lease(time.Hour)
	g := h.addGuest("a")
	g.policy.Egress = []string{"site.test"}
	g.enter()
	g.resolves("site.test", labSite.String())
	hello := helloFor("site.test")
	secure := g.open(l.space, labSite, 443, hello...)
	secure.expect(secure.far, hello)
	secure.carries(100)

	time.Sleep(time.Until(h.lease(100 * time.Millisecond)))
	asked, listener := queries.Load(), l.listen(80)
	g.socket(0).send(netip.AddrPortFrom(gatewayAddress, dnsPort), question("site.test"))
	plain, err := g.dial(labSite, 80)
	must(t, err)
	secure.write(plain, []byte("GET / HTTP/1.1\r\nHost: site.test\r\n\r\n"))
	resumes := secure.stalls()
	must(t, listener.SetDeadline(time.Now().Add(silence)))
	if _, err := listener.Accept(); err == nil || queries.Load() != asked {
		t.Fatalf("with no lease there were %d queries, and a dial gave %v", queries.Load()-asked, err)
	}

	h.lease(time.Hour)
	resumes()
	must(t, listener.SetDeadline(time.Now().Add(patience)))
	server, err := listener.Accept()
	must(t, err)
	defer server.Close()
	secure.expect(server, []byte("GET / HTTP/1.1\r\n"))
}
