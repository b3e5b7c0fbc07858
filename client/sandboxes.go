package client

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
)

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

// Health checks that the server is up.
func (c *Client) Health(ctx context.Context) error {
	_, err := call[api.Health](ctx, c, get("/healthz"))
	return err
}

// Whoami describes the caller.
func (c *Client) Whoami(ctx context.Context) (api.Whoami, error) {
	return call[api.Whoami](ctx, c, get("/v1/whoami"))
}

// System describes the server and its pool.
func (c *Client) System(ctx context.Context) (api.SystemInfo, error) {
	return call[api.SystemInfo](ctx, c, get("/v1/system"))
}

// DiskUsage says what takes the space in the server's data directory.
func (c *Client) DiskUsage(ctx context.Context) (api.DiskUsage, error) {
	return call[api.DiskUsage](ctx, c, get("/v1/system/df"))
}

// Verify has the server read every snapshot and image, which may take minutes.
func (c *Client) Verify(ctx context.Context) (api.Verification, error) {
	return call[api.Verification](ctx, c, post("/v1/system/verify", nil))
}

// Shapes lists the sizes of sandbox.
func (c *Client) Shapes(ctx context.Context) ([]api.Shape, error) {
	return allPages[api.Shape](ctx, c, get("/v1/shapes"), 0, 0)
}

// Rootfs lists the root images.
func (c *Client) Rootfs(ctx context.Context) (api.RootfsCatalog, error) {
	return call[api.RootfsCatalog](ctx, c, get("/v1/rootfs"))
}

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

func setIf(query url.Values, key, value string) {
	if value != "" {
		query.Set(key, value)
	}
}
