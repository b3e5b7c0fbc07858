// Package client is the Go SDK for Mayfly.
//
//	c, err := client.FromEnv()
//	sb, err := c.Create(ctx, api.CreateRequest{})
//	defer c.Destroy(ctx, sb.ID)
//	out, err := c.Exec(ctx, sb.ID, api.ExecRequest{Cmd: "uname", Args: []string{"-r"}})
//
// An error that the server gave is an *api.Error.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/dirs"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

const (
	maxErrorBytes = 1 << 20
	dialTimeout   = 10 * time.Second
	maxIdleConns  = 64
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
	// Impatient has a call fail at the request rate, as one that streams its body always does.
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

// request is one call. It has json, or raw with its contentType, or no body.
type request struct {
	method, path string
	query        url.Values
	json         any
	raw          io.Reader
	contentType  string
	upgrade      bool
	key          string // for api.IdempotencyHeader
	// waitFor lists the refusals to wait out. They come before any side effect.
	waitFor []api.Reason
}

func segment(id string) string {
	if strings.Trim(id, ".") == "" {
		return "-" // such an id would name another route
	}
	return url.PathEscape(id)
}

func sandboxPath(id, rest string) string { return "/v1/sandboxes/" + segment(id) + rest }

// send returns a successful answer, whose body the caller must close.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	var encoded bytes.Buffer
	if r.json != nil {
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(r.json); err != nil {
			return nil, err
		}
	}
	for {
		if r.json != nil {
			r.raw, r.contentType = bytes.NewReader(encoded.Bytes()), "application/json"
		}
		response, err := c.sendOnce(ctx, r)
		refusal, refused := errors.AsType[*api.Error](err)
		repeatable := r.raw == nil || r.json != nil
		if waits := refused && (slices.Contains(r.waitFor, refusal.Reason) || (refusal.Reason == api.ReasonRateLimited && repeatable && !c.Impatient)); !waits {
			return response, err
		}
		if c.OnWait != nil {
			c.OnWait(err.Error())
		}
		pause := max(time.Second, refusal.RetryAfter)
		if refusal.Reason == api.ReasonPreparing {
			pause = 10 * time.Millisecond // the server has done the waiting
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (c *Client) sendOnce(ctx context.Context, r request) (*http.Response, error) {
	target := c.base + r.path
	if len(r.query) > 0 {
		target += "?" + r.query.Encode()
	}
	outgoing, err := http.NewRequestWithContext(ctx, r.method, target, r.raw)
	if err != nil {
		return nil, err
	}
	if c.key != "" {
		outgoing.Header.Set(api.KeyHeader, c.key)
	}
	if c.account != "" {
		outgoing.Header.Set(api.ActAsHeader, c.account)
	}
	if r.contentType != "" {
		outgoing.Header.Set("Content-Type", r.contentType)
	}
	if r.key != "" {
		outgoing.Header.Set(api.IdempotencyHeader, r.key)
	}
	if r.upgrade {
		outgoing.Header.Set("Connection", "Upgrade")
		outgoing.Header.Set("Upgrade", api.UpgradeProtocol)
	}
	if len(r.waitFor) > 0 {
		outgoing.Header.Set("Prefer", "wait=1")
	}
	response, err := c.http.Do(outgoing)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if !errors.Is(err, ErrConnect) && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, errSSHEnded)) {
		err = fmt.Errorf("the server went away before it answered (%w); the call may or may not have happened, so look before you repeat it", err)
	}
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 == 2 || (r.upgrade && response.StatusCode == http.StatusSwitchingProtocols) {
		return response, nil
	}
	defer response.Body.Close()
	var envelope api.ErrorEnvelope
	if json.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(&envelope) != nil || envelope.Reason == "" {
		return nil, fmt.Errorf("%w: %s said %q; check the URL, and any proxy on the way", ErrNotMayfly, c.base, response.Status)
	}
	fields, _ := envelope.Data.(map[string]any)
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	return nil, &api.Error{Reason: envelope.Reason, Message: envelope.Message, Errno: envelope.Errno, Fields: fields, RetryAfter: time.Duration(seconds) * time.Second}
}

// call returns the data of an enveloped answer.
func call[T any](ctx context.Context, c *Client, r request) (T, error) {
	var envelope api.Envelope[T]
	response, err := c.send(ctx, r)
	if err != nil {
		return envelope.Data, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil {
		err = json.Unmarshal(body, &envelope)
	}
	if err != nil {
		return envelope.Data, fmt.Errorf("read the answer of %s: %w", c.base, err)
	}
	return envelope.Data, nil
}

// allPages fetches up to limit items of a list, or all of them if that is zero.
func allPages[T any](ctx context.Context, c *Client, r request, offset, limit int) ([]T, error) {
	items := []T{}
	for {
		r.query.Set("offset", fmt.Sprint(offset+len(items)))
		r.query.Set("limit", fmt.Sprint(api.MaxListedEntries)) // lowered to the route's maximum
		if limit > 0 {
			r.query.Set("limit", fmt.Sprint(limit-len(items)))
		}
		page, err := call[api.Page[T]](ctx, c, r)
		if err != nil {
			return nil, err
		}
		items = append(items, page.Data...)
		if len(page.Data) == 0 || offset+len(items) >= page.Pagination.Total || (limit > 0 && len(items) >= limit) {
			return items, nil
		}
	}
}

// brokenStream words the failure of an answer that had begun.
func brokenStream(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("the connection to the server broke: %w", err)
}
