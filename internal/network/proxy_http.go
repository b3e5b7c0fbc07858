//go:build linux

package network

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	"github.com/mayfly-vm/mayfly/internal/network/rules"
)

const maxHeaderBytes = 64 << 10

var unlogged = log.New(io.Discard, "", 0)

// proxyHTTP checks every request of a connection, since each has a Host of its own. It
// sends each on as it has read it, so that a server cannot find another in the same bytes.
func (p *Port) proxyHTTP(guest *net.TCPConn) {
	transport := &http.Transport{
		DisableCompression: true, MaxIdleConns: 1, MaxResponseHeaderBytes: maxHeaderBytes, ExpectContinueTimeout: dialTimeout / 10,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			name, _, _ := net.SplitHostPort(address)
			conn, err := p.dial(ctx, guest, name, rules.HTTPPort)
			if err != nil {
				return nil, err
			}
			return conn, nil
		},
	}
	defer transport.CloseIdleConnections()
	proxy := &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: unlogged, ErrorHandler: explain,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, ok := r.In.Header[name]; ok {
					r.Out.Header[name] = values
				}
			}
			// After any other upgrade, such as to HTTP/2, the guest could name another host.
			if !strings.EqualFold(r.Out.Header.Get("Upgrade"), "websocket") {
				r.Out.Header.Del("Upgrade")
				r.Out.Header.Del("Connection")
			}
		},
	}
	server := &http.Server{
		ReadHeaderTimeout: helloTimeout, IdleTimeout: helloTimeout, MaxHeaderBytes: maxHeaderBytes, ErrorLog: unlogged,
		BaseContext: func(net.Listener) context.Context { return p.ctx },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			name, err := p.check(guest, (&url.URL{Host: r.Host}).Hostname(), rules.HTTPPort)
			switch {
			case err != nil:
				explain(w, r, err)
			case r.Method == http.MethodConnect || r.URL.Opaque != "":
				http.Error(w, "mayfly: a name rule does not allow a tunnel through port 80", http.StatusForbidden)
			default:
				r.URL.Scheme, r.URL.Host, r.URL.User = "http", name, nil
				w.Header()["Content-Type"] = nil // or one would be guessed
				_ = http.NewResponseController(w).EnableFullDuplex()
				proxy.ServeHTTP(w, r)
			}
		}),
	}
	_ = server.Serve(&onlyConn{TCPConn: guest, closed: make(chan struct{})})
}

func explain(w http.ResponseWriter, r *http.Request, err error) {
	if _, denied := errors.AsType[denial](err); denied {
		http.Error(w, "mayfly: "+err.Error(), http.StatusForbidden)
	} else {
		http.Error(w, "mayfly: "+r.Host+" cannot be reached, or did not answer in HTTP", http.StatusBadGateway)
	}
}

// onlyConn is a connection, and a listener that yields it and lasts as long.
type onlyConn struct {
	*net.TCPConn
	accepted bool
	closing  sync.Once
	closed   chan struct{}
}

func (c *onlyConn) Accept() (net.Conn, error) {
	if c.accepted {
		<-c.closed
		return nil, net.ErrClosed
	}
	c.accepted = true
	return c, nil
}

func (c *onlyConn) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return c.TCPConn.Close()
}

func (c *onlyConn) Addr() net.Addr { return c.LocalAddr() }
