//go:build linux

package testbed

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/ipv4"
)

// zone is what the test resolver knows. It follows an alias only to a name in the same
// domain, and has an answer for many.test only over TCP.
const zone = `
a.test.        300 A 203.0.113.10
b.test.        300 A 203.0.113.20
cdn.test.      300 A 203.0.113.30
neighbour.test. 300 A 203.0.113.30
wild.test.     300 A 203.0.113.40
x.wild.test.   300 A 203.0.113.41
y.x.wild.test. 300 A 203.0.113.42
db.test.       0 CNAME one.test.
one.test.      0 CNAME two.example.
two.example.   0 A 203.0.113.50
many.test.     300 A 203.0.113.60
loop.test.     0 CNAME loop.test.
registry.test. 300 A ` + registryAddress + `
private.test.  300 A ` + registryAddress + `
index.docker.io. 300 A ` + registryAddress + `
packages.test. 300 A 203.0.113.80
apt.test.      300 A 203.0.113.80
pypi.org.      300 A 203.0.113.80
registry.npmjs.org. 300 A 203.0.113.80
host.test.     300 A ` + HostAddress

// Certificate returns one, in PEM, that signs itself.
func Certificate(names ...string) (certificate, key []byte, _ error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{DNSNames: names, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour)}
	template.Subject.CommonName = names[0]
	if address := net.ParseIP(names[0]); address != nil {
		template.IPAddresses = []net.IP{address}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private)
	encoded, keyErr := x509.MarshalPKCS8PrivateKey(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}), cmp.Or(err, keyErr)
}

// serve runs in the test hosts' namespace, where a socket then stays.
func (n *Internet) serve() (err error) {
	var key []byte
	if n.CA, key, err = Certificate("a.test", "b.test", "cdn.test", "neighbour.test", "wild.test", "x.wild.test", "y.x.wild.test",
		Registry, PrivateRegistry, "index.docker.io", "pypi.org", "registry.npmjs.org"); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(n.CA, key)
	if err != nil {
		return err
	}
	web := &http.Server{Handler: http.HandlerFunc(n.web), ErrorLog: log.New(io.Discard, "", 0)}
	for port, serve := range map[int]func(net.Listener) error{
		53: func(l net.Listener) error { return dns.ActivateAndServe(l, nil, dns.HandlerFunc(n.resolve)) },
		80: web.Serve, 8080: web.Serve, 5432: EchoTCP, 8443: EchoTCP,
		443: func(l net.Listener) error {
			return web.Serve(tls.NewListener(l, &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				n.note("tls %s", hello.ServerName)
				return &pair, nil
			}}))
		},
	} {
		listener, err := net.Listen("tcp4", fmt.Sprint(":", port))
		if err != nil {
			return err
		}
		go func() { _ = serve(listener) }()
	}
	for _, port := range []int{53, 443, 5432} {
		conn, err := net.ListenPacket("udp4", fmt.Sprint(":", port))
		if err != nil {
			return err
		}
		if port == 53 {
			go func() { _ = dns.ActivateAndServe(nil, conn, dns.HandlerFunc(n.resolve)) }()
		} else {
			go echoUDP(ipv4.NewPacketConn(conn))
		}
	}
	n.outside, err = net.ListenPacket("udp4", ResolverAddress+":0")
	return err
}

// SendTo sends a datagram that nobody has asked for.
func (n *Internet) SendTo(address string, port int, text string) error {
	_, err := n.outside.WriteTo([]byte(text), &net.UDPAddr{IP: net.ParseIP(address), Port: port})
	return err
}

// EchoTCP sends back what each connection brings.
func EchoTCP(listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			_, _ = io.Copy(conn, struct{ io.Reader }{conn})
		}()
	}
}

func echoUDP(conn *ipv4.PacketConn) {
	_ = conn.SetControlMessage(ipv4.FlagDst, true)
	for buf := make([]byte, 64<<10); ; {
		if size, to, from, err := conn.ReadFrom(buf); err == nil && to != nil {
			_, _ = conn.WriteTo(buf[:size], &ipv4.ControlMessage{Src: to.Dst}, from)
		}
	}
}

func (n *Internet) resolve(w dns.ResponseWriter, query *dns.Msg) {
	reply, name := new(dns.Msg).SetRcode(query, dns.RcodeNameError), query.Question[0].Name
	n.note("dns %s", strings.TrimSuffix(name, "."))
	records := dns.NewZoneParser(strings.NewReader(zone), "", "")
	for record, ok := records.Next(); ok; record, ok = records.Next() {
		if record.Header().Name == name {
			reply.Rcode, reply.Answer = dns.RcodeSuccess, append(reply.Answer, record)
			if alias, ok := record.(*dns.CNAME); ok && strings.HasSuffix(alias.Target, ".test.") {
				name = alias.Target
			}
		}
	}
	// A record that nobody asked for must open nothing.
	stray, _ := dns.NewRR("stray.test. 300 A 203.0.113.20")
	reply.Answer = append(reply.Answer, stray)
	if name == "many.test." && w.LocalAddr().Network() == "udp" {
		reply.Answer, reply.Truncated = nil, true
	}
	_ = w.WriteMsg(reply)
}
