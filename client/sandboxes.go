package client

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
)

// Create returns a sandbox that is ready for commands, with the default shape if
// the request has neither a shape nor a snapshot. It waits for an image that must
// first be built.
func (c *Client) Create(ctx context.Context, create api.CreateRequest) (api.Sandbox, error) {
	if create.SnapshotID == "" {
		create.Shape = cmp.Or(create.Shape, api.DefaultShape)
	}
	if err := checkUTF8(nil, create.Envs, create.Labels); err != nil {
		return api.Sandbox{}, err
	}
	r := patientPost("/v1/sandboxes", create)
	r.key = create.IdempotencyKey
	return call[api.Sandbox](ctx, c, r)
}

// Get describes a sandbox, live or ended.
func (c *Client) Get(ctx context.Context, id string) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, get(sandboxPath(id, "")))
}

// Destroy ends a sandbox. It is no error if it has already ended.
func (c *Client) Destroy(ctx context.Context, id string) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, request{method: http.MethodDelete, path: sandboxPath(id, "")})
}

// ListOptions selects sandboxes. The zero value selects all, ended ones included.
type ListOptions struct {
	Statuses []api.Status
	Name     string
	Labels   map[string]string
	// Before, an id, leaves out that sandbox and all that are newer.
	Before        string
	Limit, Offset int
}

// List returns sandboxes, newest first.
func (c *Client) List(ctx context.Context, options ListOptions) ([]api.Sandbox, error) {
	r := get("/v1/sandboxes")
	var statuses []string
	for _, status := range options.Statuses {
		statuses = append(statuses, string(status))
	}
	setIf(r.query, "status", strings.Join(statuses, ","))
	setIf(r.query, "name", options.Name)
	setIf(r.query, "before", options.Before)
	if len(options.Labels) > 0 {
		labels, err := json.Marshal(options.Labels)
		if err != nil {
			return nil, err
		}
		r.query.Set("labels", string(labels))
	}
	return allPages[api.Sandbox](ctx, c, r, options.Offset, options.Limit)
}
