//go:build linux

package network

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// A lab is a cluster of network namespaces. Its hosts are on one bridge, in the namespace
// that is their default route and all their outside. A guest is a namespace behind a
// veth, which stands in for its tap.

const (
	isolatedFlag = "MAYFLY_TEST_NETWORK_ISOLATED"
	// rootFlag is set by the Makefile, and makes a failure of a skip.
	rootFlag = "MAYFLY_TEST_NEEDS_ROOT"
	testTap  = "tap"
	patience = 20 * time.Second
)

var (
	labRange    = netip.MustParsePrefix("198.51.100.0/24")
	labRouter   = netip.MustParseAddr("192.0.2.1")
	labSite     = netip.MustParseAddr("203.0.113.1")
	labResolver = netip.AddrPortFrom(labSite, dnsPort)
)

// isolate runs a test again in a network namespace that has nothing, and reports whether
// this is that second run.
func isolate(t *testing.T) bool {
	if os.Getenv(isolatedFlag) != "" {
		return true
	}
	if os.Geteuid() != 0 {
		if os.Getenv(rootFlag) != "" {
			t.Fatal("it needs root, which " + rootFlag + " says is to be had; run it with go test -exec sudo")
		}
		fmt.Fprintln(os.Stderr, "SKIPPED:", t.Name(), "makes network namespaces, so it needs root")
		t.Skip("it needs root")
	}
	again := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$", "-test.v", "-test.parallel=4", "-test.timeout=3m")
	again.Env = append(os.Environ(), isolatedFlag+"=1", "GORACE=atexit_sleep_ms=0")
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // Pdeathsig is tied to the thread
	defer runtime.UnlockOSThread()
	out, err := again.CombinedOutput()
	if t.Logf("\n%s", out); err != nil {
		t.Fatal(err)
	}
	return false
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := cmp.Or(errs...); err != nil {
		t.Fatal(err)
	}
}

// space is a network namespace.
type space struct {
	t    *testing.T
	file *os.File
}

func newSpace(t *testing.T) space {
	s := space{t: t}
	must(t, visit(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		withoutIPv6("default")
		s.file, err = os.Open("/proc/thread-self/ns/net")
		return cmp.Or(err, netlink.LinkSetUp(loopback))
	}))
	t.Cleanup(func() { _ = s.file.Close() })
	return s
}

func (s space) do(f func() error) {
	s.t.Helper()
	must(s.t, within(s.file, f))
}

// run runs a program that the tests need, such as nft or iptables.
func (s space) run(program string, args ...string) string {
	s.t.Helper()
	var out []byte
	if err := within(s.file, func() (err error) {
		out, err = exec.Command(program, args...).CombinedOutput()
		return err
	}); err != nil {
		s.t.Fatalf("%s %q: %v: %s", program, args, err, out)
	}
	return string(out)
}

// join makes a veth whose other end is eth0 in far.
func (s space) join(name string, far space, mac net.HardwareAddr) *netlink.Veth {
	veth := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: "eth0", PeerNamespace: netlink.NsFd(netns.NsHandle(far.file.Fd())), PeerHardwareAddr: mac, PeerTxQLen: -1}
	veth.Name = name
	s.do(func() error { return netlink.LinkAdd(veth) })
	return veth
}

// address gives a device an address, and perhaps the default route.
func (s space) address(name, prefix string, gateway netip.Addr) {
	s.t.Helper()
	s.do(func() error {
		link, err := netlink.LinkByName(name)
		address, parseErr := netlink.ParseAddr(prefix)
		if err := cmp.Or(err, parseErr); err != nil {
			return err
		}
		if err := cmp.Or(netlink.AddrAdd(link, address), netlink.LinkSetUp(link)); err != nil || !gateway.IsValid() {
			return err
		}
		return netlink.RouteAdd(&netlink.Route{Gw: gateway.AsSlice()})
	})
}

type lab struct {
	space
	bridge *netlink.Bridge
	hosts  []*host
}

func newLab(t *testing.T) *lab {
	l := &lab{space: newSpace(t), bridge: &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}}
	l.bridge.Name, l.bridge.HardwareAddr = "bridge", net.HardwareAddr{2, 0, 0, 0, 0, 1}
	l.do(func() error {
		_ = os.WriteFile("/proc/sys/net/bridge/bridge-nf-call-iptables", []byte("0"), 0) // the kernel may have none
		return cmp.Or(os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("0"), 0), netlink.LinkAdd(l.bridge))
	})
	l.address("bridge", labRouter.String()+"/24", netip.Addr{})
	l.address("lo", labSite.String()+"/32", netip.Addr{})
	return l
}

// pair is two hosts that have leases, each with a guest in the network "team".
func pair(t *testing.T) (l *lab, a, b *guest) {
	l = newLab(t)
	a, b = l.addHost().addGuest("a", "team"), l.addHost().addGuest("b", "team")
	for _, h := range l.hosts {
		h.lease(time.Hour)
	}
	l.announce()
	return l, a, b
}

// announce gives each host the guests of all others.
func (l *lab) announce() {
	l.t.Helper()
	for _, h := range l.hosts {
		remotes := []Remote{}
		for _, other := range l.hosts {
			for _, g := range other.guests {
				if other != h {
					remotes = append(remotes, Remote{g.policy.Member, g.ip, other.config.Underlay})
				}
			}
		}
		h.call("SetRemotes", remotes)
	}
}

type host struct {
	space
	id     string
	config Config
	guests []*guest
	daemon *exec.Cmd
	client *rpc.Client
}

func labSlice(i int) netip.Prefix {
	return netip.MustParsePrefix(fmt.Sprintf("198.51.100.%d/28", 16*i))
}

func (l *lab) addHost() *host {
	i := len(l.hosts) + 1
	h := &host{space: newSpace(l.t), id: fmt.Sprintf("abcd%x000", i), config: Config{
		Cluster: labRange, Sandboxes: labSlice(i), Underlay: netip.AddrFrom4([4]byte{192, 0, 2, byte(10 + i)}), Upstreams: []netip.AddrPort{labResolver},
	}}
	veth := l.join(fmt.Sprint("host", i), h.space, nil)
	l.do(func() error { return cmp.Or(netlink.LinkSetMaster(veth, l.bridge), netlink.LinkSetUp(veth)) })
	h.address("eth0", h.config.Underlay.String()+"/24", labRouter)
	h.do(func() error { return os.WriteFile("/proc/sys/net/ipv4/conf/all/rp_filter", []byte("1"), 0) })
	l.hosts = append(l.hosts, h)
	l.t.Cleanup(h.kill)
	h.start()
	return h
}

func (h *host) spawn() {
	h.daemon = exec.Command("/proc/self/exe")
	h.daemon.Env, h.daemon.Stderr = append(os.Environ(), daemonFlag+"="+h.id, "GORACE=halt_on_error=1"), os.Stderr
	in, inErr := h.daemon.StdinPipe() // it ends when this closes
	out, outErr := h.daemon.StdoutPipe()
	must(h.t, inErr, outErr)
	h.do(h.daemon.Start)
	h.client = jsonrpc.NewClient(pipes{out, in})
}

// start does what a daemon does before it has heard from the cluster.
func (h *host) start() {
	h.t.Helper()
	h.spawn()
	h.call("Open", h.config)
	for _, g := range h.guests {
		g.plug(true)
	}
	h.call("Sweep", none{})
	for _, g := range h.guests {
		h.call("Configure", g.policy)
	}
}

func (h *host) kill() {
	if h.daemon != nil {
		_, _ = h.daemon.Process.Kill(), h.daemon.Wait()
		h.daemon = nil
	}
}

func (h *host) call(method string, argument any) {
	h.t.Helper()
	if err := h.client.Call("Daemon."+method, argument, nil); err != nil {
		h.t.Fatalf("%s: %v", method, err)
	}
}

func (h *host) lease(d time.Duration) time.Time {
	h.t.Helper()
	until := time.Now().Add(d)
	h.call("Lease", until)
	return until
}

func (h *host) overlay() string { return "mf" + h.id[:5] + "vx" }

// traces lists whatever on the host mentions the daemon or the cluster's range.
func (h *host) traces() (found []string) {
	all := h.run("ip", "link") + h.run("ip", "route") + h.run("nft", "list", "ruleset")
	for line := range strings.Lines(all) {
		if strings.Contains(line, h.id[:5]) || strings.Contains(line, "198.51.100.") {
			found = append(found, line)
		}
	}
	return found
}

type guest struct {
	space
	host   *host
	jail   space
	state  string
	policy Policy
	ip     netip.Addr
}

// addGuest gives it no rules, so it may reach whatever is public.
func (h *host) addGuest(name string, networks ...string) *guest {
	g := &guest{space: newSpace(h.t), host: h, jail: newSpace(h.t), state: filepath.Join(h.t.TempDir(), "traffic")}
	g.policy.ID, g.policy.Name = "sb-"+name, name
	g.jail.join(testTap, g.space, guestMAC)
	g.address("eth0", protocol.GuestPrefix, gatewayAddress)
	h.guests = append(h.guests, g)
	g.plug(false)
	g.enter(networks...)
	return g
}

func (g *guest) plug(adopt bool) {
	g.t.Helper()
	var address string
	must(g.t, g.host.client.Call("Daemon.Plug", Plug{g.policy.Name, fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), g.jail.file.Fd()), g.state, adopt}, &address))
	g.ip = netip.MustParseAddr(address)
}

// enter replaces its networks.
func (g *guest) enter(networks ...string) {
	g.t.Helper()
	g.policy.Networks = map[string]string{}
	for _, name := range networks {
		g.policy.Networks["net-"+name] = name
	}
	g.host.call("Configure", g.policy)
}
