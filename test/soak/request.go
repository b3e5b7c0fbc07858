//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

// open is for what the client has no call for. The answer must be a 200, and the caller closes it.
func open(ctx context.Context, transport http.RoundTripper, method, url, key string) io.ReadCloser {
	request := must(http.NewRequestWithContext(ctx, method, url, nil))
	if key != "" {
		request.Header.Set(api.KeyHeader, key)
	}
	response, err := transport.RoundTrip(request)
	if check(err); response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		check(fmt.Errorf("%s %s: %s: %.500s", method, url, response.Status, must(io.ReadAll(response.Body))))
	}
	return response.Body
}

func get(ctx context.Context, transport http.RoundTripper, url, key string) string {
	body := open(ctx, transport, http.MethodGet, url, key)
	defer body.Close()
	return string(must(io.ReadAll(body)))
}
