//go:build linux

package operator

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/internal/dirs"
)

// frontOptions say how the API is reached from the network.
type frontOptions struct {
	listen      string
	certificate certificate
	proxied     bool
}

func (o *frontOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.listen, "listen", dirs.DefaultListen, "`address` for the API and the console; empty for the local socket alone")
	flags.StringVar(&o.certificate.path, "tls-cert", "", "PEM `file` with the certificate for --listen; it is read again when it changes")
	flags.StringVar(&o.certificate.keyPath, "tls-key", "", "PEM `file` with the key of --tls-cert")
	flags.BoolVar(&o.proxied, "behind-proxy", false, "a proxy in front does the TLS: allow plain HTTP on any address, and believe X-Forwarded-For")
}

func (o *frontOptions) check() error {
	switch c := &o.certificate; {
	case (c.path == "") != (c.keyPath == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case c.path != "":
		if _, err := c.get(nil); err != nil {
			return fmt.Errorf("--tls-cert: %w", err)
		}
	}
	return nil
}

// open returns the listener, and its URL. It goes by the address that is bound, whatever name that was given by.
func (o *frontOptions) open() (net.Listener, string, error) {
	address, err := net.ResolveTCPAddr("tcp", o.listen)
	if err == nil && !address.IP.IsLoopback() && o.certificate.path == "" && !o.proxied {
		return nil, "", fmt.Errorf("--listen %s would send keys and data over the network unencrypted; add --tls-cert and --tls-key, or --behind-proxy if a proxy in front does the TLS", o.listen)
	}
	var listener net.Listener
	if err == nil {
		listener, err = net.ListenTCP("tcp", address)
	}
	if err != nil {
		return nil, "", fmt.Errorf("%w; choose another --listen, such as 127.0.0.1:7781", err)
	}
	if o.certificate.path == "" {
		return listener, "http://" + listener.Addr().String(), nil
	}
	// Shells and tunnels take over their connections, which HTTP/2 does not allow.
	return tls.NewListener(listener, &tls.Config{GetCertificate: o.certificate.get, NextProtos: []string{"http/1.1"}}), "https://" + listener.Addr().String(), nil
}

// forwarded takes a client's address from the proxy. Only the last one is the proxy's own word.
func (o *frontOptions) forwarded(next http.Handler) http.Handler {
	if !o.proxied {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		chain := strings.Join(r.Header.Values("X-Forwarded-For"), ",")
		if address, err := netip.ParseAddr(strings.TrimSpace(chain[strings.LastIndex(chain, ",")+1:])); err == nil {
			r.RemoteAddr = netip.AddrPortFrom(address.WithZone(""), 0).String()
		}
		next.ServeHTTP(w, r)
	})
}
