//go:build linux

package network

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
)

// silence is how long a packet that must not arrive is waited for.
const silence = 150 * time.Millisecond

// socket is for UDP, on every address of a namespace.
type socket struct {
	*net.UDPConn
	t *testing.T
}

func (s space) socket(port uint16) socket {
	s.t.Helper()
	k := socket{t: s.t}
	s.do(func() (err error) {
		k.UDPConn, err = net.ListenUDP("udp4", &net.UDPAddr{Port: int(port)})
		return err
	})
	s.t.Cleanup(func() { _ = k.Close() })
	return k
}

func (k socket) at(address netip.Addr) netip.AddrPort {
	return netip.AddrPortFrom(address, k.LocalAddr().(*net.UDPAddr).AddrPort().Port())
}

func (k socket) send(to netip.AddrPort, data []byte) {
	k.t.Helper()
	_, err := k.WriteToUDPAddrPort(data, to)
	must(k.t, err)
}

// expect returns the sender of the next packet, which must have data.
func (k socket) expect(data []byte) netip.AddrPort {
	k.t.Helper()
	buf := make([]byte, 1<<16)
	must(k.t, k.SetReadDeadline(time.Now().Add(patience)))
	n, from, err := k.ReadFromUDPAddrPort(buf)
	if err != nil || !bytes.Equal(buf[:n], data) {
		k.t.Fatalf("got %d bytes, %.20q, and not %d, %.20q: %v", n, buf[:n], len(data), data, err)
	}
	return from
}

func (k socket) expectNothing() {
	k.t.Helper()
	buf := make([]byte, 1<<16)
	must(k.t, k.SetReadDeadline(time.Now().Add(silence)))
	if n, from, err := k.ReadFromUDPAddrPort(buf); err == nil {
		k.t.Fatalf("%q came from %s", buf[:n], from)
	}
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return data
}

// reaches sends one packet, which must arrive from the sender's own address.
func (g *guest) reaches(peer *guest, size int) {
	g.t.Helper()
	far, data := peer.socket(0), noise(size)
	g.socket(0).send(far.at(peer.ip), data)
	if from := far.expect(data); from.Addr() != g.ip {
		g.t.Fatalf("a packet of %s's came from %s", g.ip, from)
	}
}

func (g *guest) misses(far space, address netip.Addr) {
	g.t.Helper()
	k := far.socket(0)
	g.socket(0).send(k.at(address), []byte("stray"))
	k.expectNothing()
}

func (g *guest) pings(peer *guest, size int) {
	g.t.Helper()
	var conn net.PacketConn
	g.do(func() (err error) {
		conn, err = net.ListenPacket("ip4:icmp", "")
		return err
	})
	defer conn.Close()
	data, buf := noise(size), make([]byte, 1<<16)
	request, err := (&icmp.Message{Type: ipv4.ICMPTypeEcho, Body: &icmp.Echo{ID: size, Data: data}}).Marshal(nil)
	must(g.t, err, conn.SetDeadline(time.Now().Add(patience)))
	_, err = conn.WriteTo(request, &net.IPAddr{IP: peer.ip.AsSlice()})
	must(g.t, err)
	if n, _, err := conn.ReadFrom(buf); err != nil || buf[0] != byte(ipv4.ICMPTypeEchoReply) || !bytes.HasSuffix(buf[:n], data) {
		g.t.Fatalf("a ping of %d bytes got %d, of type %d: %v", size, n, buf[0], err)
	}
}

func (s space) listen(port int) *net.TCPListener {
	s.t.Helper()
	var listener *net.TCPListener
	s.do(func() (err error) {
		listener, err = net.ListenTCP("tcp4", &net.TCPAddr{Port: port})
		return err
	})
	s.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func (s space) dial(address netip.Addr, port int) (conn net.Conn, err error) {
	err = within(s.file, func() (err error) {
		conn, err = net.DialTimeout("tcp4", netip.AddrPortFrom(address, uint16(port)).String(), patience)
		return err
	})
	if err == nil {
		s.t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, err
}

// stream is both ends of a TCP connection.
type stream struct {
	t         *testing.T
	near, far net.Conn
}

// open connects to a port, of which 0 is any, and sends first what the far end needs in order to accept.
func (g *guest) open(far space, address netip.Addr, port int, first ...byte) stream {
	g.t.Helper()
	s, listener := stream{t: g.t}, far.listen(port)
	var err error
	s.near, err = g.dial(address, listener.Addr().(*net.TCPAddr).Port)
	must(g.t, err, listener.SetDeadline(time.Now().Add(patience)))
	s.write(s.near, first)
	s.far, err = listener.Accept()
	must(g.t, err)
	g.t.Cleanup(func() { _ = s.far.Close() })
	return s
}

func (s stream) write(end net.Conn, data []byte) {
	s.t.Helper()
	_, err := end.Write(data)
	must(s.t, err)
}

func (s stream) expect(end net.Conn, data []byte) {
	s.t.Helper()
	got := make([]byte, len(data))
	must(s.t, end.SetReadDeadline(time.Now().Add(patience)))
	if n, err := io.ReadFull(end, got); err != nil || !bytes.Equal(got, data) {
		s.t.Fatalf("%d of %d bytes came, or not those that were sent: %v", n, len(data), err)
	}
}

// carries sends size bytes each way.
func (s stream) carries(size int) {
	s.t.Helper()
	for from, to := range map[net.Conn]net.Conn{s.near: s.far, s.far: s.near} {
		data, sent := noise(size), make(chan error, 1)
		go func() { _, err := from.Write(data); sent <- err }()
		s.expect(to, data)
		must(s.t, <-sent)
	}
}

// stalls sends each way, and sees neither bytes nor an error come. It returns what waits for those bytes.
func (s stream) stalls() (resumes func()) {
	s.t.Helper()
	data, deadline := noise(100), time.Now().Add(silence)
	s.write(s.near, data)
	s.write(s.far, data)
	for _, end := range []net.Conn{s.near, s.far} {
		must(s.t, end.SetReadDeadline(deadline))
		n, err := end.Read(make([]byte, 1))
		if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() {
			s.t.Fatalf("%s read %d bytes: %v", end.LocalAddr(), n, err)
		}
		deadline = time.Now().Add(silence / 10)
	}
	return func() {
		s.t.Helper()
		s.expect(s.near, data)
		s.expect(s.far, data)
	}
}

func (s stream) isCutAt(end net.Conn) {
	s.t.Helper()
	s.write(end, []byte("anyone?"))
	must(s.t, end.SetReadDeadline(time.Now().Add(patience)))
	if _, err := end.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		s.t.Fatalf("the connection was not reset: %v", err)
	}
}

func question(name string) []byte {
	packed, _ := new(dns.Msg).SetQuestion(name+".", dns.TypeA).Pack()
	return packed
}

// resolves takes an address, or a code such as NXDOMAIN.
func (g *guest) resolves(name, want string) {
	g.t.Helper()
	k, buf, reply := g.socket(0), make([]byte, ednsBytes), new(dns.Msg)
	k.send(netip.AddrPortFrom(gatewayAddress, dnsPort), question(name))
	must(g.t, k.SetReadDeadline(time.Now().Add(patience)))
	n, err := k.Read(buf)
	must(g.t, err, reply.Unpack(buf[:n]))
	got := dns.RcodeToString[reply.Rcode]
	if len(reply.Answer) > 0 {
		got = addressOf(reply.Answer[0]).String()
	}
	if got != want {
		g.t.Errorf("for %s, %s is %s and not %s", g.policy.Name, name, got, want)
	}
}

// counter is one of the IP counters of a namespace.
func (s space) counter(name string) string {
	lines := strings.Split(s.run("cat", "/proc/net/snmp"), "\n")
	return strings.Fields(lines[1])[slices.Index(strings.Fields(lines[0]), name)]
}

// encapsulated is the VXLAN packet that would bring a datagram to a host.
func encapsulated(h *host, from netip.Addr, to netip.AddrPort, data []byte) []byte {
	order := binary.BigEndian
	ip := slices.Concat([]byte{0x45, 0}, order.AppendUint16(nil, uint16(28+len(data))), []byte{0, 0, 0, 0, 64, syscall.IPPROTO_UDP, 0, 0}, from.AsSlice(), to.Addr().AsSlice())
	sum := 0
	for word := range slices.Chunk(ip, 2) {
		sum += int(order.Uint16(word))
	}
	order.PutUint16(ip[10:], ^uint16(sum%0xffff))
	return slices.Concat(
		order.AppendUint32([]byte{8, 0, 0, 0}, overlayVNI<<8), overlayMAC(h.config.Underlay), overlayMAC(labRouter), []byte{8, 0}, ip,
		order.AppendUint16([]byte{0, 9}, to.Port()), order.AppendUint16(nil, uint16(8+len(data))), []byte{0, 0}, data)
}
