//go:build linux

package network

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"
	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/internal/network/rules"
)

// queryChecker returns what must hold of any bytes sent to the resolver of a sandbox that
// may look up only a.test and names under it.
func queryChecker(t testing.TB) func(packed []byte) error {
	conn, err := net.ListenPacket("udp4", "127.0.0.1:0")
	set, rulesErr := rules.Compile([]string{"a.test", "**.a.test"})
	if err != nil || rulesErr != nil {
		t.Fatal(err, rulesErr)
	}
	t.Cleanup(func() { _ = conn.Close() })
	var leak atomic.Pointer[dns.Msg]
	go func() {
		_ = dns.ActivateAndServe(nil, conn, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
			if name := query.Question[0].Name; !dns.IsSubDomain("a.test.", name) || name != strings.ToLower(name) || len(query.IsEdns0().Option) > 0 {
				leak.Store(query)
			}
			_ = w.WriteMsg(new(dns.Msg).SetRcode(query, dns.RcodeNameError))
		}))
	}()
	resolvers := upstream{fixed: []netip.AddrPort{conn.LocalAddr().(*net.UDPAddr).AddrPort()}}
	p := (&Network{upstream: resolvers, ctx: t.Context()}).newPort("")
	p.rules = set
	return func(packed []byte) error {
		p.ledger.clearLog()
		answered, reply := p.reply(packed, false), new(dns.Msg)
		if query := leak.Load(); query != nil {
			return fmt.Errorf("this went out: %v", query)
		}
		for _, entry := range p.ledger.log {
			if !rules.IsName(entry.Host) || entry.Allowed != dns.IsSubDomain("a.test.", entry.Host+".") {
				return fmt.Errorf("this was logged: %+v", entry)
			}
		}
		if answered != nil && (reply.Unpack(answered) != nil || !reply.Response || string(answered[:2]) != string(packed[:2]) || len(answered) > ednsBytes) {
			return fmt.Errorf("the reply is %x", answered)
		}
		return nil
	}
}

func sampleQueries() (all [][]byte) {
	for _, name := range []string{"a.test.", "X.A.test.", "b.test.", `x\.a.test.`, `a\.test.`, `\000.a.test.`, "a.test.b.test.", "db.fc.local.", "."} {
		for _, kind := range []uint16{dns.TypeA, dns.TypeTXT, dns.TypeAXFR} {
			query := new(dns.Msg).SetQuestion(name, kind).SetEdns0(4096, true)
			query.Id, query.IsEdns0().Option = 7, []dns.EDNS0{&dns.EDNS0_LOCAL{Code: dns.EDNS0LOCALSTART, Data: []byte("smuggled")}}
			packed, _ := query.Pack()
			all = append(all, packed)
		}
	}
	return all
}

// damaged draws one of samples, with a few bytes changed and perhaps cut short.
func damaged(t *rapid.T, samples [][]byte) []byte {
	data := []byte(string(rapid.SampledFrom(samples).Draw(t, "sample")))
	for range rapid.IntRange(0, 3).Draw(t, "changes") {
		data[rapid.IntRange(0, len(data)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "to")
	}
	return data[:len(data)-rapid.SampledFrom([]int{0, 0, 0, 1, len(data) / 2}).Draw(t, "cut")]
}

func FuzzQuery(f *testing.F) {
	check := queryChecker(f)
	for _, query := range sampleQueries() {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, packed []byte) {
		if err := check(packed); err != nil {
			t.Fatal(err)
		}
	})
}

func TestOnlyAllowedNamesGoUpstream(t *testing.T) {
	check, samples := queryChecker(t), sampleQueries()
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			if err := check(damaged(t, samples)); err != nil {
				t.Fatal(err)
			}
		}
	})
}

// checkReply holds for any reply about a.test: what is taken is one unbroken chain.
func checkReply(packed []byte) error {
	var (
		reply dns.Msg
		a     answer
	)
	_ = reply.Unpack(packed) // whatever it has read will do
	name, end := "a.test.", a.follow(reply.Answer, "a.test.", dns.TypeA)
	for _, alias := range a.aliases {
		if !strings.EqualFold(alias.Header().Name, name) {
			return fmt.Errorf("%v is no alias of %s", alias, name)
		}
		name = alias.(*dns.CNAME).Target
	}
	for _, record := range a.records {
		if !strings.EqualFold(record.Header().Name, name) || record.Header().Rrtype != dns.TypeA {
			return fmt.Errorf("%v is no address of %s", record, name)
		}
	}
	if end != name || len(a.aliases) > maxAliases+1 || len(a.records) > maxAddresses {
		return fmt.Errorf("it ended at %s, with %+v", end, a)
	}
	return nil
}

func sampleReplies() (all [][]byte) {
	for _, records := range []string{
		"a.test A 203.0.113.1; b.test A 203.0.113.2", "c.test A 203.0.113.3; b.test CNAME C.test; A.test CNAME b.test; d.test A 203.0.113.4",
		"a.test CNAME b.test; b.test CNAME a.test", strings.Repeat("a.test A 203.0.113.1; ", 70) + "a.test TXT x",
	} {
		var reply dns.Msg
		for text := range strings.SplitSeq(records, "; ") {
			record, _ := dns.NewRR(text)
			reply.Answer = append(reply.Answer, record)
		}
		packed, _ := reply.Pack()
		all = append(all, packed)
	}
	return all
}

func FuzzUpstreamReply(f *testing.F) {
	for _, reply := range sampleReplies() {
		f.Add(reply)
	}
	f.Fuzz(func(t *testing.T, packed []byte) {
		if err := checkReply(packed); err != nil {
			t.Fatal(err)
		}
	})
}

func TestOnlyANamesOwnRecordsAreTaken(t *testing.T) {
	samples := sampleReplies()
	rapid.Check(t, func(t *rapid.T) {
		if err := checkReply(damaged(t, samples)); err != nil {
			t.Fatal(err)
		}
	})
}
