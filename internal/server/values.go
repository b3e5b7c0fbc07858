//go:build linux

package server

import (
	"io"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/mayfly-vm/mayfly/api"
)

// limitValues bounds the values in a JSON body. A limit on bytes is not enough:
// "{}," takes some hundreds once it is parsed and validated.
func limitValues(ctx huma.Context, next func(huma.Context)) {
	if body := ctx.Operation().RequestBody; body != nil && body.Content[typeJSON] != nil {
		r, _ := humago.Unwrap(ctx)
		r.Body = &valueCounter{ReadCloser: r.Body}
	}
	next(ctx)
}

// valueCounter counts the commas and opening brackets that are outside strings.
type valueCounter struct {
	io.ReadCloser
	values            int
	inString, escaped bool
}

func (c *valueCounter) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	for _, b := range p[:n] {
		switch {
		case c.escaped:
			c.escaped = false
		case b == '"':
			c.inString = !c.inString
		case c.inString:
			c.escaped = b == '\\'
		case b == ',' || b == '[' || b == '{':
			c.values++
		}
	}
	if c.values > api.MaxJSONValues {
		return n, api.Errorf(api.ReasonTooLarge, "the body has more than %d values; send less at a time", api.MaxJSONValues)
	}
	return n, err
}
