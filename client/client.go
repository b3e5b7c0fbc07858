package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/internal/dirs"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

const (
	dialTimeout  = 10 * time.Second
	maxIdleConns = 64
)

// ErrConnect wraps a failure to reach the server. Nothing was sent.
var ErrConnect = errors.New("cannot reach the server")

// ErrNotMayfly wraps an answer that came from something else, such as a proxy.
var ErrNotMayfly = errors.New("the answer is not Mayfly's")

// Client talks to one server. It is safe for concurrent use.
type Client struct {
	// OnWait, if set before the first call, is told what the server is busy with
	// while a call waits: a first-use build, a full queue, or the account's request rate.
	OnWait func(status string)
	// Impatient has a call that is over the account's request rate fail instead of waiting.
	// A call that streams its body never waits.
	Impatient bool

	base, key, socket string
	account           string // that an operator acts for
	http              *http.Client
}

// New returns a client for the server at an http or https URL. At ssh://[USER@]HOST[:PORT]
// it reaches that machine's local daemon through the system's ssh, and needs no key.
func New(baseURL, apiKey string) (*Client, error) {
	parsed, err := url.Parse(baseURL)
	if err == nil && parsed.Scheme == "ssh" {
		return newOverSSH(parsed, strings.TrimSpace(apiKey))
	}
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Host == "" {
		return nil, fmt.Errorf("%q is not a server's URL; it should look like http://%s or ssh://HOST", baseURL, dirs.DefaultListen)
	}
	c := &Client{base: strings.TrimRight(baseURL, "/"), key: strings.TrimSpace(apiKey)}
	c.connectWith(http.ProxyFromEnvironment, (&net.Dialer{Timeout: dialTimeout}).DialContext)
	return c, nil
}

// NewWithTransport is New for a caller who carries the requests, as for TLS settings of its own.
// The URL must be http or https.
func NewWithTransport(baseURL, apiKey string, transport http.RoundTripper) (*Client, error) {
	c, err := New(baseURL, apiKey)
	if err != nil {
		return nil, err
	}
	if _, overSSH := c.http.Transport.(*sshTransport); overSSH {
		return nil, errors.New("an ssh URL has a transport of its own; give it to New")
	}
	c.http.Transport = transport
	return c, nil
}

// NewLocal returns a client for the daemon of a data directory on this machine.
// It needs no key, only the right to open that daemon's socket. "" is the default directory.
func NewLocal(dataDir string) *Client {
	c := &Client{base: "http://mayfly", socket: dirs.Socket(cmp.Or(dataDir, dirs.Data()))}
	c.connectWith(nil, func(ctx context.Context, _, _ string) (net.Conn, error) { return fsutil.DialUnix(ctx, c.socket) })
	return c
}

// FromEnv returns a client for MAYFLY_URL and MAYFLY_API_KEY, or with neither for
// the local daemon. If MAYFLY_ACCOUNT is set, it acts for that.
func FromEnv() (*Client, error) {
	base, key, account := os.Getenv("MAYFLY_URL"), os.Getenv("MAYFLY_API_KEY"), os.Getenv("MAYFLY_ACCOUNT")
	if base == "" && key == "" {
		return NewLocal("").As(account), nil
	}
	c, err := New(cmp.Or(base, "http://"+dirs.DefaultListen), key)
	if err != nil {
		return nil, err
	}
	return c.As(account), nil
}

// As returns a client through which an operator acts for another account. They share connections.
func (c *Client) As(account string) *Client {
	other := *c
	other.account = account
	return &other
}

// Local reports whether c talks to a daemon through its socket.
func (c *Client) Local() bool { return c.socket != "" }

// Close releases idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

func (c *Client) connectWith(proxy func(*http.Request) (*url.URL, error), dial func(context.Context, string, string) (net.Conn, error)) {
	c.http = &http.Client{
		// A redirect would carry the key to another server.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: proxy, MaxIdleConnsPerHost: maxIdleConns, IdleConnTimeout: time.Minute, TLSHandshakeTimeout: dialTimeout,
			DisableCompression: true,
			DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := dial(ctx, network, address)
				if err != nil {
					return nil, fmt.Errorf("%w: %w", ErrConnect, err)
				}
				return conn, nil
			},
		},
	}
}
