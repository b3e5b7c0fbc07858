//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/network/filter"
	"github.com/mayfly-vm/mayfly/internal/network/rules"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const (
	// farAddress is that of a.test, among the test hosts.
	farAddress    = "203.0.113.10"
	manyRules     = 1000
	transferBytes = 64 << 20
	packetRepeats = 100_000
	firstPackets  = 2000
)

// usualRules are about what a build needs.
var usualRules = []string{"a.test", "b.test:443", "cdn.test", "*.wild.test", "**.wild.test:443", "db.test:5432", "203.0.113.64/28", "203.0.113.99:22"}

// addressRules are count different rules, the first of which allows farAddress:80.
func addressRules(count int) (all []string) {
	for i := range count {
		all = append(all, fmt.Sprintf("203.0.113.%d:%d", 10+i%200, 80+i/200))
	}
	return all
}

// variant is one set of rules, and what was measured under it.
type variant struct {
	name   string
	egress []string
	took   series
}

// inTurn measures each in every round, in an order that rotates.
func inTurn(variants []variant, measure func(round int, egress []string) (time.Duration, error)) error {
	for round := range *rounds {
		for i := range variants {
			v := &variants[(round+i)%len(variants)]
			took, err := measure(round, v.egress)
			if err != nil {
				return fmt.Errorf("%s: %w", v.name, err)
			}
			v.took = append(v.took, took)
		}
	}
	return nil
}

// networkResult has the baseline first in each list.
type networkResult struct{ create, packets, firstPackets, download, upload []variant }

func (r *results) measureNetwork(ctx context.Context, s *testbed.Server) error {
	internet, err := testbed.StartInternet()
	if err != nil {
		return err
	}
	if err := errors.Join(internet.StopWatching(), s.Start(testbed.NetworkFlags...)); err != nil {
		return err
	}
	none, many := variant{name: "no rules"}, variant{name: fmt.Sprint(manyRules, " address rules"), egress: addressRules(manyRules)}
	one, named, n := variant{name: "one rule", egress: addressRules(1)}, variant{name: "a name rule", egress: []string{"a.test"}}, &r.network
	*n = networkResult{
		create:  []variant{none, {name: fmt.Sprint(len(usualRules), " rules"), egress: usualRules}, many},
		packets: []variant{one, many}, firstPackets: []variant{one, many},
		download: []variant{none, many, named}, upload: []variant{none, many, named},
	}
	err = inTurn(n.create, func(round int, egress []string) (time.Duration, error) {
		if err := s.AwaitPool(2); err != nil {
			return 0, err
		}
		created, _, err := timeCreate(ctx, s.Client, round, "", egress)
		return created, err
	})
	if err == nil {
		err = errors.Join(s.AwaitPool(2), inTurn(n.packets, packetTimer(packetRepeats, false)), inTurn(n.firstPackets, packetTimer(firstPackets, true)),
			n.measureTransfers(ctx, s))
	}
	return errors.Join(err, s.Stop())
}

// packetTimer has the kernel time the filter on count of one allowed packet, which is not
// sent. With uncached, each is as the first to its destination.
func packetTimer(count int, uncached bool) func(int, []string) (time.Duration, error) {
	return func(_ int, egress []string) (total time.Duration, _ error) {
		f, err := filter.Load()
		if err != nil {
			return 0, err
		}
		defer f.Close()
		// Each repeat gets the last one's output, so the address is translated to itself.
		guest := netip.MustParseAddr(protocol.GuestAddress)
		set, err := rules.Compile(egress)
		err = errors.Join(err, f.SetAddress(guest), f.SetFence(rules.NewFence(netip.MustParsePrefix(testbed.SandboxRange), nil, nil)),
			f.Replace(map[filter.List][]rules.Target{filter.Allowed: set.Targets}))
		const ack = 0x10
		packet := testbed.Packet{
			From: netip.AddrPortFrom(guest, 40000), To: netip.MustParseAddrPort(farAddress + ":80"), Protocol: unix.IPPROTO_TCP, Flags: ack, Payload: make([]byte, 1400),
		}
		frame, repeats, other := packet.Frame(true), count, []rules.Target{{Prefix: netip.MustParsePrefix(testbed.SandboxRange)}}
		for done := 0; done < count && err == nil; done += repeats {
			if uncached { // any change empties the cache of verdicts
				repeats, err = 1, errors.Join(f.Add(filter.Peers, other), f.Remove(filter.Peers, other))
			}
			_, first, firstErr := f.FromGuest().Benchmark(frame, repeats, nil)
			_, second, secondErr := f.Recheck().Benchmark(frame, repeats, nil)
			total, err = total+(first+second)*time.Duration(repeats), errors.Join(err, firstErr, secondErr)
		}
		report, reportErr := f.Report()
		if err == nil && report.Sent < int64(count*len(packet.IP())) {
			err = fmt.Errorf("the filter passed only %d bytes", report.Sent)
		}
		return total, errors.Join(err, reportErr)
	}
}

func (n *networkResult) measureTransfers(ctx context.Context, s *testbed.Server) error {
	sb, err := s.Client.Create(ctx, api.CreateRequest{})
	if err != nil {
		return err
	}
	run := func(script string) (string, error) {
		out, err := s.Client.Exec(ctx, sb.ID, api.ExecRequest{Cmd: "sh", Args: []string{"-c", script}})
		if err == nil && out.Result.ExitCode != 0 {
			err = fmt.Errorf("%s: %+v", script, out.Result)
		}
		return out.Result.Stdout, err
	}
	curl := func(args string) func(int, []string) (time.Duration, error) {
		return func(_ int, egress []string) (time.Duration, error) {
			_, err := s.Client.SetEgress(ctx, sb.ID, egress)
			text, runErr := run("curl -fsS -o /dev/null -w %{time_total} --resolve a.test:80:" + farAddress + " " + args)
			seconds, parseErr := strconv.ParseFloat(text, 64)
			return time.Duration(seconds * float64(time.Second)), errors.Join(err, runErr, parseErr)
		}
	}
	if _, err = run(fmt.Sprintf("getent hosts a.test && head -c %d /dev/zero >/dev/shm/zeros", transferBytes)); err == nil {
		err = errors.Join(s.AwaitPool(2), inTurn(n.download, curl(fmt.Sprint("a.test/zeros/", transferBytes))), inTurn(n.upload, curl("-T /dev/shm/zeros a.test/sink")))
	}
	_, destroyErr := s.Client.Destroy(ctx, sb.ID)
	return errors.Join(err, destroyErr)
}
