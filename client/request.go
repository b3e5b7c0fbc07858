package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/mayfly-vm/mayfly/api"
)

const maxErrorBytes = 1 << 20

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

func get(path string) request {
	return request{method: http.MethodGet, path: path, query: url.Values{}}
}

func post(path string, body any) request {
	return request{method: http.MethodPost, path: path, json: body}
}

// patientPost waits out whatever the server must first build.
func patientPost(path string, body any) request {
	r := post(path, body)
	r.waitFor = []api.Reason{api.ReasonPreparing}
	return r
}

func setIf(query url.Values, key, value string) {
	if value != "" {
		query.Set(key, value)
	}
}

// checkUTF8 refuses text that JSON would silently change.
func checkUTF8(texts []string, maps ...map[string]string) error {
	for _, m := range maps {
		for key, value := range m {
			texts = append(texts, key, value)
		}
	}
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return api.Errorf(api.ReasonInvalid, "an argument, variable, label, Dockerfile or piece of code is not UTF-8; pass binary data as stdin or as a file")
		}
	}
	return nil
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

// open returns the body of an answer, which the caller must close.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	response, err := c.send(ctx, r)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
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
