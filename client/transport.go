package client

import "net/http"

// NewWithTransport is New for a caller who carries the requests, as for TLS settings of its own.
func NewWithTransport(baseURL, apiKey string, transport http.RoundTripper) (*Client, error) {
	c, err := New(baseURL, apiKey)
	if err == nil {
		c.http.Transport = transport
	}
	return c, err
}
