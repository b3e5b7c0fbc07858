//go:build linux

package testbed

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Every address here is from a range that is kept for documentation. The namespace that
// tests run in has a route to the test hosts, and no other.
const (
	// HostAddress is that of the machine under test.
	HostAddress = "198.51.100.1"
	// ResolverAddress is the test hosts' end of the link.
	ResolverAddress = "198.51.100.2"
	// SandboxRange is for --sandbox-range.
	SandboxRange = "192.0.2.0/24"
	// Link is the machine's device toward the test hosts.
	Link       = "wan"
	hostsRange = "203.0.113.0/24"
)

// NetworkFlags have a server use the test hosts.
var NetworkFlags = []string{"--dns-upstream", ResolverAddress, "--sandbox-range", SandboxRange}

// Internet is test hosts, in a network namespace beside this program's. Each address of
// 203.0.113.0/24 answers pings, HTTP on 80 and 8080, HTTPS on 443, and echoes TCP on 5432
// and 8443 and UDP on 443 and 5432.
type Internet struct {
	// CA is the certificate, in PEM, of every host.
	CA []byte

	sites sync.Map // handlers, by host

	mu   sync.Mutex
	seen map[string]bool
	// capture is read only on demand, so that what it holds is all that has arrived.
	capture int
	outside net.PacketConn
}

// StartInternet starts them for the rest of the program's life. It comes after Isolate.
func StartInternet() (*Internet, error) {
	if os.Getenv(isolatedFlag) == "" {
		return nil, errors.New("test hosts need a namespace with no route out")
	}
	home, err := netns.Get()
	if err != nil {
		return nil, err
	}
	defer home.Close()
	n, done := &Internet{seen: map[string]bool{}}, make(chan error)
	go func() {
		runtime.LockOSThread()
		err := cmp.Or(unix.Unshare(unix.CLONE_NEWNET), n.build(home))
		if netns.Set(home) == nil {
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	if err := <-done; err != nil {
		return nil, fmt.Errorf("start the test hosts: %w", err)
	}
	n.serveRegistries()
	link, err := raise(Link, HostAddress+"/24")
	if err := cmp.Or(err, n.trust()); err != nil {
		return nil, err
	}
	_, hosts, _ := net.ParseCIDR(hostsRange)
	return n, netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Dst: hosts, Gw: net.ParseIP(ResolverAddress)})
}

// trust has every server that this program starts believe the test hosts.
func (n *Internet) trust() error {
	fd, err := unix.MemfdCreate("ca.pem", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	_, err = unix.Write(fd, n.CA)
	return cmp.Or(err, os.Setenv("SSL_CERT_FILE", fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd)))
}

func raise(name, address string) (netlink.Link, error) {
	link, err := netlink.LinkByName(name)
	parsed, parseErr := netlink.ParseAddr(address)
	if err := cmp.Or(err, parseErr); err != nil {
		return nil, err
	}
	return link, cmp.Or(netlink.AddrAdd(link, parsed), netlink.LinkSetUp(link))
}

func (n *Internet) build(home netns.NsHandle) error {
	veth := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: Link, PeerNamespace: netlink.NsFd(home), PeerTxQLen: -1}
	veth.Name = "eth0"
	if err := netlink.LinkAdd(veth); err != nil {
		return err
	}
	link, err := raise(veth.Name, ResolverAddress+"/24")
	_, loErr := raise("lo", strings.Replace(hostsRange, ".0/", ".1/", 1)) // on loopback, that is the whole range
	if err := cmp.Or(err, loErr); err != nil {
		return err
	}
	// So that a test can send to a sandbox from outside.
	_, sandboxes, _ := net.ParseCIDR(SandboxRange)
	if err := netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Dst: sandboxes, Gw: net.ParseIP(HostAddress)}); err != nil {
		return err
	}
	const everyProtocol = unix.ETH_P_ALL << 8
	if n.capture, err = unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err != nil {
		return err
	}
	return cmp.Or(
		unix.SetsockoptInt(n.capture, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 32<<20),
		unix.SetsockoptInt(n.capture, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1),
		unix.Bind(n.capture, &unix.SockaddrLinklayer{Protocol: everyProtocol, Ifindex: link.Attrs().Index}),
		n.serve(),
	)
}

func (n *Internet) note(format string, args ...any) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.seen[fmt.Sprintf(format, args...)] = true
}

// Seen returns, sorted, all that has arrived since it was last called: packets, as "tcp
// ADDRESS:PORT", "udp ADDRESS:PORT", "icmp ADDRESS" or "ip ADDRESS"; queries, as "dns
// NAME"; and names given to web servers, as "http NAME" or "tls NAME". Packets to the
// resolver are left out, and one that is not from the machine's own address says so.
func (n *Internet) Seen() []string {
	for packet := make([]byte, 64); ; {
		size, from, err := unix.Recvfrom(n.capture, packet, 0)
		if err != nil {
			break
		}
		if from.(*unix.SockaddrLinklayer).Protocol != unix.ETH_P_IP>>8 || size < 24 {
			continue
		}
		source, to := netip.AddrFrom4([4]byte(packet[12:])).String(), netip.AddrFrom4([4]byte(packet[16:])).String()
		if source != HostAddress {
			n.note("untranslated %s", source)
		}
		later, port := binary.BigEndian.Uint16(packet[6:])&0x1fff != 0, binary.BigEndian.Uint16(packet[22:])
		switch protocol := packet[9]; {
		case later || (to == ResolverAddress && port == 53):
		case protocol == unix.IPPROTO_TCP:
			n.note("tcp %s:%d", to, port)
		case protocol == unix.IPPROTO_UDP:
			n.note("udp %s:%d", to, port)
		case protocol == unix.IPPROTO_ICMP:
			n.note("icmp %s", to)
		default:
			n.note("ip %s", to)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	defer clear(n.seen)
	return slices.Sorted(maps.Keys(n.seen))
}

// StopWatching ends the capture of packets, which would slow a benchmark.
func (n *Internet) StopWatching() error {
	defer func() { n.capture = -1 }()
	return unix.Close(n.capture)
}

// Handle gives a host a site of its own.
func (n *Internet) Handle(host string, site http.Handler) { n.sites.Store(host, site) }

// web names the Host, after as many zeros as /zeros/N asks for. /echo echoes a body, and /sink drops it.
func (n *Internet) web(w http.ResponseWriter, r *http.Request) {
	if site, ok := n.sites.Load(r.Host); ok {
		site.(http.Handler).ServeHTTP(w, r)
		return
	}
	if r.TLS == nil {
		n.note("http %s", r.Host)
	}
	if size, err := strconv.ParseInt(strings.TrimPrefix(r.URL.Path, "/zeros/"), 10, 64); err == nil {
		for block := make([]byte, 64<<10); size > 0; size -= int64(len(block)) {
			if _, err := w.Write(block[:min(size, int64(len(block)))]); err != nil {
				return
			}
		}
	}
	if r.URL.Path == "/sink" {
		_, _ = io.Copy(io.Discard, r.Body)
	}
	if r.URL.Path == "/echo" {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %q %s ", r.URL.RequestURI(), r.Header["X-Forwarded-For"], body)
	}
	fmt.Fprint(w, r.Host)
}
