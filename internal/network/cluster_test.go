//go:build linux

package network

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestACluster(t *testing.T) {
	if !isolate(t) {
		return
	}
	for name, test := range map[string]func(*testing.T){
		"members reach one another":                testMembers,
		"packets of any size pass":                 testSizes,
		"only hosts send into the overlay":         testOverlayGuards,
		"connections outlast a restart":            testRestart,
		"a host rejoins elsewhere and then leaves": testRejoining,
		"a reload is mended":                       testReload,
		"the kernel holds to the lease":            testLease,
		"the lease ends without the daemon":        testLeaseWithoutDaemon,
		"the resolver and proxy hold to the lease": testLeaseInDaemon,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func testMembers(t *testing.T) {
	l, a, b := pair(t)
	third := l.addHost()
	third.lease(time.Hour)
	stranger := third.addGuest("stranger", "other")
	l.announce()
	late := third.addGuest("late", "team") // configured after its host was told of the others
	late.resolves("a.fc.local", a.ip.String())
	l.announce()
	for _, way := range [][2]*guest{{a, b}, {b, a}, {late, a}, {b, late}} {
		way[0].reaches(way[1], 10)
	}
	for _, name := range []string{"b.fc.local", "b.team.fc.local", "sb-b.fc.local"} {
		a.resolves(name, b.ip.String())
		stranger.resolves(name, "NXDOMAIN")
	}
	a.resolves("b.other.fc.local", "NXDOMAIN")
	a.resolves("stranger.fc.local", "NXDOMAIN")
	stranger.misses(a.space, a.ip)
	if _, err := stranger.dial(labSlice(9).Addr().Next(), 80); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a slice that no host has is not behind the fence: %v", err)
	}

	// Its own host's word is enough, whatever the others still believe.
	s := a.open(b.space, b.ip, 0)
	b.enter()
	a.misses(b.space, b.ip)
	s.isCutAt(s.far)
	l.announce()
	s.isCutAt(s.near)
	a.resolves("b.fc.local", "NXDOMAIN")
	b.enter("team")
	b.policy.Name = "renamed"
	l.announce()
	a.reaches(b, 10)
	a.resolves("renamed.fc.local", b.ip.String())

	err := a.host.client.Call("Daemon.SetRemotes", []Remote{{late.policy.Member, late.ip, third.config.Underlay}, {b.policy.Member, labSite, b.host.config.Underlay}}, nil)
	if err == nil || !strings.Contains(err.Error(), "sb-b") {
		t.Errorf("a remote outside the cluster gave %v", err)
	}
	a.reaches(late, 10)
	device := a.host.overlay()
	entries := a.host.run("ip", "route", "show", "dev", device) + a.host.run("ip", "neigh", "show", "dev", device) + a.host.run("bridge", "fdb", "show", "dev", device)
	if strings.Contains(entries, b.host.config.Underlay.String()) || strings.Count(entries, third.config.Underlay.String()) != 3 {
		t.Errorf("with one remote left, the device has:\n%s", entries)
	}
}

func testSizes(t *testing.T) {
	_, a, b := pair(t)
	a.open(b.space, b.ip, 0).carries(4 << 20)
	for _, h := range []*host{a.host, b.host} {
		if count := h.counter("FragCreates"); count != "0" {
			t.Errorf("TCP took %s fragments", count)
		}
	}
	for _, size := range []int{1422, 1423, 1472, 1472, 1473, 20000} {
		for from, to := range map[*guest]*guest{a: b, b: a} {
			from.reaches(to, size)
			from.pings(to, size)
		}
	}
}

func testOverlayGuards(t *testing.T) {
	l, a, b := pair(t)
	// What is barred here must not rest on the host's own settings.
	b.host.do(func() error {
		return errors.Join(os.WriteFile("/proc/sys/net/ipv4/conf/all/rp_filter", []byte("0"), 0),
			os.WriteFile("/proc/sys/net/ipv4/conf/"+b.host.overlay()+"/rp_filter", []byte("0"), 0))
	})
	b.host.config.Opened = []netip.Prefix{netip.PrefixFrom(b.host.config.Underlay, 32)}
	b.host.kill()
	b.host.start()
	l.announce()
	data, overlay := []byte("inside"), netip.AddrPortFrom(b.host.config.Underlay, OverlayPort)
	inGuest, onHost, outside, trusted := b.socket(0), b.host.socket(0), l.socket(0), a.host.socket(0)
	packet := encapsulated(b.host, a.ip, inGuest.at(b.ip), data)
	trusted.send(overlay, packet)
	inGuest.expect(data)

	outside.send(overlay, packet)
	a.socket(0).send(overlay, packet)
	b.socket(0).send(overlay, packet)
	trusted.send(overlay, encapsulated(b.host, labSite, inGuest.at(b.ip), data))
	trusted.send(overlay, encapsulated(b.host, a.ip, onHost.at(b.host.config.Underlay), data))
	trusted.send(overlay, encapsulated(b.host, a.ip, outside.at(labSite), data))
	for _, k := range []socket{inGuest, onHost, outside} {
		k.expectNothing()
	}

	// Between peers it is a port like any other, and sending from it to a host does not divert that host's packets.
	samePort := b.socket(OverlayPort)
	a.socket(0).send(samePort.at(b.ip), data)
	samePort.expect(data)
	sender := a.host.socket(0)
	samePort.send(sender.at(a.host.config.Underlay), data)
	sender.expect(data)
	sender.send(overlay, packet)
	inGuest.expect(data)

	b.host.call("SetRemotes", []Remote{})
	before := b.host.run("cat", "/proc/net/dev")
	trusted.send(overlay, packet)
	inGuest.expectNothing()
	for line := range strings.Lines(b.host.run("cat", "/proc/net/dev")) {
		if strings.Contains(line, b.host.overlay()) && !strings.Contains(before, line) {
			t.Errorf("the device took a packet from a host that has no remotes: %s", line)
		}
	}

	// With no route, the default one would bring this to the router.
	a.host.kill()
	a.host.run("ip", "link", "delete", a.host.overlay())
	l.address("lo", b.ip.String()+"/32", netip.Addr{})
	a.misses(l.space, b.ip)
}

func testRestart(t *testing.T) {
	l, a, b := pair(t)
	left := b.host.addGuest("left", "team")
	l.announce()
	kept, lost := a.open(b.space, b.ip, 0), a.open(left.space, left.ip, 0)
	a.host.kill()
	kept.carries(100)
	a.host.start()
	kept.carries(100)
	a.host.call("Close", true)
	a.host.kill()
	a.host.start()
	a.host.call("Mend", none{})
	kept.carries(100)
	a.resolves("b.fc.local", "SERVFAIL")

	b.host.guests = b.host.guests[:1]
	l.announce()
	kept.carries(100)
	lost.isCutAt(lost.near)
	a.resolves("b.fc.local", b.ip.String())

	a.host.kill()
	a.host.start()
	a.enter("other")
	kept.isCutAt(kept.near)
}

func testRejoining(t *testing.T) {
	l, a, b := pair(t)
	a.host.kill()
	a.host.config.Sandboxes, a.host.config.Underlay = labSlice(7), netip.MustParseAddr("192.0.2.77")
	a.host.address("eth0", "192.0.2.77/24", netip.Addr{})
	a.host.start()
	// Its old slice goes to the other.
	b.host.kill()
	b.host.config.Sandboxes = labSlice(1)
	b.host.start()
	if !labSlice(7).Contains(a.ip) || !labSlice(1).Contains(b.ip) {
		t.Fatalf("the guests have %s and %s", a.ip, b.ip)
	}
	l.announce()
	a.reaches(b, 10)
	b.reaches(a, 10)

	// A single machine needs no lease.
	b.host.lease(0)
	b.host.kill()
	b.host.config.Cluster, b.host.config.Underlay = netip.Prefix{}, netip.Addr{}
	b.host.start()
	b.open(l.space, labSite, 0).carries(100)
	if traces := strings.Join(b.host.traces(), ""); strings.Contains(traces, b.host.overlay()) {
		t.Errorf("a single machine has:\n%s", traces)
	}
	a.host.call("Close", false)
	if traces := a.host.traces(); len(traces) > 0 {
		t.Errorf("Close left %q", traces)
	}
}

func testReload(t *testing.T) {
	l, a, b := pair(t)
	s, out := a.open(b.space, b.ip, 0), l.socket(0)
	for _, h := range l.hosts {
		h.run("nft", "flush", "ruleset")
		h.run("iptables", "-P", "FORWARD", "DROP")
		h.run("ip", "link", "delete", h.overlay())
		h.call("Mend", none{})
	}
	s.carries(100)
	b.reaches(a, 10)
	a.socket(0).send(out.at(labSite), []byte("out"))
	if from := out.expect([]byte("out")); from.Addr() != a.host.config.Underlay {
		t.Errorf("the outside saw %s", from)
	}

	// A ruleset that was saved has the lease of that moment.
	saved := filepath.Join(t.TempDir(), "ruleset")
	must(t, os.WriteFile(saved, []byte(a.host.run("nft", "list", "table", "mayfly-"+a.host.id)), 0o600))
	a.host.lease(0)
	a.host.run("nft", "delete table mayfly-"+a.host.id+`; include "`+saved+`"`)
	a.host.call("Mend", none{})
	a.misses(l.space, labSite)

	a.host.kill()
	a.host.spawn()
	a.host.call("Dismantle", none{})
	if traces := a.host.traces(); len(traces) > 0 {
		t.Errorf("Dismantle left %q", traces)
	}
}
