package client

import (
	"context"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

// RunCode runs Python in a sandbox's interpreter, whose variables last between calls and
// across a fork. An exception is in the result, and is not an error. Cancelling ctx
// interrupts the code.
func (c *Client) RunCode(ctx context.Context, id string, code api.CodeRequest) (api.CodeResult, error) {
	if err := checkUTF8([]string{code.Code}); err != nil {
		return api.CodeResult{}, err
	}
	return call[api.CodeResult](ctx, c, post(sandboxPath(id, "/code"), code))
}

// InterruptCode raises KeyboardInterrupt in the running code, and reports whether there was any.
func (c *Client) InterruptCode(ctx context.Context, id string) (bool, error) {
	answer, err := call[api.Interrupted](ctx, c, post(sandboxPath(id, "/code/interrupt"), nil))
	return answer.WasRunning, err
}

// ResetCode kills the interpreter and all that it started. The next call has a new one.
func (c *Client) ResetCode(ctx context.Context, id string) error {
	_, err := call[api.Done](ctx, c, request{method: http.MethodDelete, path: sandboxPath(id, "/code")})
	return err
}
