//go:build linux

package network

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/miekg/dns"
)

const (
	dnsPort    = 53
	resolvConf = "/etc/resolv.conf"
	// upstreamTimeout leaves time for a second resolver within the 5 s that guests wait.
	upstreamTimeout = 2 * time.Second
	// ednsBytes avoids fragments on any path.
	ednsBytes    = 1232
	maxAliases   = 12
	maxAddresses = 64
)

// upstream asks the resolvers that the host uses.
type upstream struct {
	fixed []netip.AddrPort
	lease *lease
}

// HostResolvers returns those of resolv.conf, which may change at any time.
func HostResolvers() (servers []netip.AddrPort) {
	if config, err := dns.ClientConfigFromFile(resolvConf); err == nil {
		for _, text := range config.Servers {
			if address, err := netip.ParseAddr(text); err == nil {
				servers = append(servers, netip.AddrPortFrom(address, dnsPort))
			}
		}
	}
	return servers
}

// ask sends a query of its own making, so nothing else of a guest's goes out.
func (u upstream) ask(ctx context.Context, name string, kind uint16) (reply *dns.Msg, err error) {
	servers := u.fixed
	if len(servers) == 0 {
		servers = HostResolvers()
	}
	query := new(dns.Msg).SetQuestion(name, kind).SetEdns0(ednsBytes, false)
	err = errors.New(resolvConf + " names no resolver")
	for _, server := range servers {
		for _, transport := range []string{"udp", "tcp"} {
			if err := u.lease.await(ctx); err != nil {
				return nil, err
			}
			client := dns.Client{Net: transport, Timeout: upstreamTimeout}
			if reply, _, err = client.ExchangeContext(ctx, query, server.String()); reply == nil || !reply.Truncated {
				break
			}
		}
		if err == nil && (reply.Rcode == dns.RcodeSuccess || reply.Rcode == dns.RcodeNameError) {
			return reply, nil
		}
		if err == nil {
			err = errors.New("the resolver answered " + dns.RcodeToString[reply.Rcode])
		}
	}
	return nil, err
}

// answer is what a name leads to.
type answer struct {
	exists bool
	// aliases lead from the name to the owner of the records.
	aliases, records []dns.RR
}

// resolve follows aliases, asking again where a resolver stops short.
func (u upstream) resolve(ctx context.Context, name string, kind uint16) (a answer, _ error) {
	for name = dns.Fqdn(name); len(a.aliases) <= maxAliases; {
		reply, err := u.ask(ctx, name, kind)
		if err != nil {
			return a, err
		}
		asked := name
		name = a.follow(reply.Answer, name, kind)
		if a.exists = reply.Rcode == dns.RcodeSuccess; !a.exists || len(a.records) > 0 || (name == asked && len(a.aliases) <= maxAliases) {
			return a, nil
		}
	}
	return a, errors.New("there are too many aliases")
}

// follow takes from a reply only what belongs to name, and returns where that ends.
func (a *answer) follow(records []dns.RR, name string, kind uint16) string {
	for len(a.aliases) <= maxAliases {
		var alias *dns.CNAME
		for _, record := range records {
			if head := record.Header(); !strings.EqualFold(head.Name, name) || head.Class != dns.ClassINET {
				continue
			} else if head.Rrtype == kind && len(a.records) < maxAddresses {
				a.records = append(a.records, record)
			} else if next, ok := record.(*dns.CNAME); ok {
				alias = next
			}
		}
		if alias == nil || len(a.records) > 0 {
			break
		}
		a.aliases, name = append(a.aliases, alias), alias.Target
	}
	return name
}

func addressOf(record dns.RR) (address netip.Addr) {
	if a, ok := record.(*dns.A); ok {
		address, _ = netip.AddrFromSlice(a.A.To4())
	}
	return address
}
