//go:build linux

package server

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
)

func (s *server) sandboxRoutes() {
	route(s, operation("create-sandbox", http.MethodPost, "/v1/sandboxes", "Create a sandbox that is ready for commands"), s.create)
	route(s, operation("list-sandboxes", http.MethodGet, "/v1/sandboxes", "List sandboxes, newest first, ended ones included"), s.list)
	route(s, tokens(operation("get-sandbox", http.MethodGet, sandboxPath, "Describe a sandbox")),
		func(ctx context.Context, owner string, in *InSandbox) (api.Sandbox, error) {
			return s.control.Get(ctx, owner, in.ID)
		})
	route(s, operation("edit-sandbox", http.MethodPatch, sandboxPath, "Change a sandbox's labels, lifetime or ingress"), s.edit)
	route(s, operation("sandbox-logs", http.MethodGet, sandboxPath+"/logs", "Get a sandbox's console, its monitor's errors and its cause of death"),
		func(ctx context.Context, owner string, in *InSandbox) (api.Logs, error) {
			return s.control.Logs(ctx, owner, in.ID)
		})
	route(s, tokens(operation("destroy-sandbox", http.MethodDelete, sandboxPath, "Destroy a sandbox; its record stays readable")),
		func(ctx context.Context, owner string, in *InSandbox) (api.Sandbox, error) {
			return s.control.Destroy(ctx, owner, in.ID)
		})
}

// CreateBody is the body of a create.
type CreateBody struct {
	_ struct{} `additionalProperties:"true"`
	api.CreateRequest
	Unsupported
	MisnamedEgress
	Env any `json:"env,omitempty" hidden:"true"`
}

type createInput struct {
	Patience
	Repeatable
	Body *CreateBody
}

func (s *server) create(ctx context.Context, owner string, in *createInput) (api.Sandbox, error) {
	if in.Body == nil {
		in.Body = new(CreateBody)
	}
	if err := cmp.Or(in.Body.refuse(), in.Body.refuseGuesses(), misnamed(in.Body.Env, "env", "envs"), mayPlace(ctx, in.Body.Placement)); err != nil {
		return api.Sandbox{}, err
	}
	in.Body.IdempotencyKey = in.IdempotencyKey
	return s.control.Create(ctx, owner, in.Body.CreateRequest, in.wait())
}

// EditBody is the body of an edit.
type EditBody struct {
	_ struct{} `additionalProperties:"true"`
	api.EditRequest
	Unsupported
	// These can be given only at a create. Ignored, they would look as if they had worked.
	Name         any            `json:"name,omitempty" hidden:"true"`
	Shape        any            `json:"shape,omitempty" hidden:"true"`
	Envs         any            `json:"envs,omitempty" hidden:"true"`
	DiskMiB      any            `json:"disk_mib,omitempty" hidden:"true"`
	HostID       any            `json:"host_id,omitempty" hidden:"true"`
	NodeSelector map[string]any `json:"node_selector,omitempty" hidden:"true"`
	// These have routes of their own.
	Disks    []any `json:"disks,omitempty" hidden:"true"`
	Egress   []any `json:"egress,omitempty" hidden:"true"`
	Networks []any `json:"networks,omitempty" hidden:"true"`
	SSHKeys  []any `json:"ssh_pubkeys,omitempty" hidden:"true"`
}

type editInput struct {
	InSandbox
	Body EditBody
}

func (s *server) edit(ctx context.Context, owner string, in *editInput) (api.Sandbox, error) {
	body := in.Body
	if body.Name != nil || body.Shape != nil || body.Envs != nil || body.DiskMiB != nil {
		return api.Sandbox{}, api.Errorf(api.ReasonInvalid, "name, shape, envs and disk_mib cannot be edited; resize grows a disk, and a fork can have another name and envs")
	}
	if (body.HostID != nil && body.HostID != "") || len(body.NodeSelector) > 0 {
		return api.Sandbox{}, api.Errorf(api.ReasonInvalid, "host_id and node_selector cannot be edited; a resume takes host_id, and a fork both")
	}
	if len(body.Disks) > 0 {
		return api.Sandbox{}, api.Errorf(api.ReasonInvalid, "disks cannot be edited here; attach and detach them at this sandbox's /disks")
	}
	if len(body.Egress)+len(body.Networks)+len(body.SSHKeys) > 0 {
		return api.Sandbox{}, api.Errorf(api.ReasonInvalid, "egress, networks and ssh_pubkeys cannot be edited here; use the sandbox's /egress, /networks and /ssh-pubkeys")
	}
	if err := body.refuse(); err != nil {
		return api.Sandbox{}, err
	}
	return s.control.Edit(ctx, owner, in.ID, body.EditRequest)
}

type listInput struct {
	Paging
	Status []string `query:"status" doc:"One status, or several with commas"`
	Name   string   `query:"name"`
	Labels string   `query:"labels" doc:"A JSON object; every pair must match"`
	Before string   `query:"before" doc:"An id: the page begins after that sandbox. Unlike offset, it is quick at any depth"`
}

func (s *server) list(ctx context.Context, owner string, in *listInput) (api.Page[api.Sandbox], error) {
	paging := in.clamp(api.DefaultPageSize, api.MaxPageSize)
	filter := control.Filter{Name: in.Name, Before: in.Before, Limit: paging.Limit, Offset: paging.Offset}
	for _, status := range in.Status {
		filter.Statuses = append(filter.Statuses, api.Status(status))
	}
	if in.Labels != "" && json.Unmarshal([]byte(in.Labels), &filter.Labels) != nil {
		return api.Page[api.Sandbox]{}, api.Errorf(api.ReasonInvalid, `labels must be a JSON object of strings, such as {"team":"a"}`)
	}
	page, total, err := s.control.List(ctx, owner, filter)
	return pageOf(paging, page, total), err
}
