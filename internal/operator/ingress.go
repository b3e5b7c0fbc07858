//go:build linux

package operator

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/net/netutil"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/ingress"
	"github.com/mayfly-vm/mayfly/internal/network/rules"
)

// ingressFile, in the data directory, has the address that was chosen for URLs, so that
// they outlast a restart.
const ingressFile = "ingress"

type ingressOptions struct {
	listen, domain string
	certificate    certificate
	site           ingress.Site
}

func (o *ingressOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.listen, "ingress-listen", "", "`address` for sandboxes' URLs (default: :443 with a certificate, and otherwise a free port of loopback)")
	flags.StringVar(&o.domain, "ingress-domain", "localhost", "`domain` of sandboxes' URLs; behind a proxy, with its scheme, as https://example.net")
	flags.StringVar(&o.certificate.path, "ingress-cert", "", "PEM `file` with a certificate for every name under --ingress-domain")
	flags.StringVar(&o.certificate.keyPath, "ingress-key", "", "PEM `file` with the key of --ingress-cert")
}

func (o *ingressOptions) check() error {
	text := o.domain
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	u, err := url.Parse(strings.ToLower(strings.TrimSuffix(text, "/")))
	if err != nil || !rules.IsName(u.Hostname()) || (u.Scheme != "" && u.Scheme != "http" && u.Scheme != "https") ||
		*u != (url.URL{Scheme: u.Scheme, Host: u.Host}) {
		return fmt.Errorf("--ingress-domain %.100q is not valid; give a domain such as example.net, with no wildcard or path", o.domain)
	}
	o.site.URL = *u
	c := &o.certificate
	switch {
	case (c.path == "") != (c.keyPath == ""):
		return errors.New("--ingress-cert and --ingress-key go together")
	case c.path == "" && o.listen == "" && u.Hostname() != "localhost":
		return errors.New("--ingress-domain needs --ingress-cert and --ingress-key, or else --ingress-listen")
	case c.path == "":
		return nil
	}
	loaded, err := c.get(nil)
	if err != nil {
		return fmt.Errorf("--ingress-cert: %w", err)
	}
	if err := loaded.Leaf.VerifyHostname("any." + u.Hostname()); err != nil {
		return fmt.Errorf("--ingress-cert must be for *.%s, which is --ingress-domain: %w", u.Hostname(), err)
	}
	return nil
}

// open listens, and completes the site.
func (o *ingressOptions) open(dataDir string) (listener net.Listener, err error) {
	scheme, usual := "http", "80"
	if o.certificate.path != "" {
		scheme, usual, o.listen = "https", "443", cmp.Or(o.listen, ":443")
	}
	if o.listen == "" {
		listener, err = listenAsBefore(filepath.Join(dataDir, ingressFile))
	} else {
		listener, err = net.Listen("tcp", o.listen)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; choose another --ingress-listen", err)
	}
	if o.site.Scheme == "" {
		if _, port, _ := net.SplitHostPort(listener.Addr().String()); o.site.Port() == "" && port != usual {
			o.site.Host += ":" + port
		}
		o.site.Scheme = scheme
	}
	if listener = netutil.LimitListener(listener, maxVisitors); scheme == "https" {
		listener = tls.NewListener(listener, &tls.Config{GetCertificate: o.certificate.get, NextProtos: []string{"h2", "http/1.1"}})
	}
	return listener, nil
}

// listenAsBefore takes no fixed port, since a machine may have many daemons.
func listenAsBefore(path string) (net.Listener, error) {
	if before, _ := os.ReadFile(path); len(before) > 0 {
		if listener, err := net.Listen("tcp", string(before)); err == nil {
			return listener, nil
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		_ = fsutil.WriteFile(path, []byte(listener.Addr().String())) // or the next start has another
	}
	return listener, err
}
