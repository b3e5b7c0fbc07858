//go:build linux

package server

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/mayfly-vm/mayfly/api"
)

const typeText = "text/plain; charset=utf-8"

// InTemplate is the path of a route under one template.
type InTemplate struct {
	Template string `path:"template" doc:"Its id, or its name, which means its newest build"`
}

// TemplateBody is the body of a request for a template.
type TemplateBody struct {
	_ struct{} `additionalProperties:"true"`
	api.TemplateRequest
}

type getTemplateInput struct {
	InTemplate
	Include string `query:"include" doc:"dockerfile adds that"`
}

type templateLogsInput struct {
	InTemplate
	Attempt int  `query:"attempt" minimum:"0" doc:"Only this attempt's lines"`
	Follow  bool `query:"follow" doc:"Answer in NDJSON, until the build ends"`
}

func (s *server) templateRoutes() {
	const all, one = "/v1/templates", "/v1/templates/{template}"
	op := operation("create-template", http.MethodPost, all, "Begin to build a template from a Dockerfile")
	op.MaxBodyBytes = api.MaxTemplateBodyBytes
	route(s, op, func(ctx context.Context, owner string, in *struct{ Body TemplateBody }) (api.Template, error) {
		return s.control.CreateTemplate(ctx, owner, in.Body.TemplateRequest)
	})
	route(s, operation("list-templates", http.MethodGet, all, "List templates, newest first"), paged(s.control.Templates))
	route(s, operation("get-template", http.MethodGet, one, "Describe a template"),
		func(ctx context.Context, owner string, in *getTemplateInput) (api.Template, error) {
			return s.control.Template(ctx, owner, in.Template, slices.Contains(strings.Split(in.Include, ","), "dockerfile"))
		})
	route(s, operation("delete-template", http.MethodDelete, one, "Delete a template, and end its build; by name, every build of it"),
		func(ctx context.Context, owner string, in *InTemplate) (api.Done, error) {
			return done(s.control.DeleteTemplate(ctx, owner, in.Template))
		})
	rawRoute(s, operation("template-logs", http.MethodGet, one+"/logs", "Get or follow a build's log"),
		map[string]*huma.MediaType{"text/plain": {Schema: &huma.Schema{Type: "string"}}, typeNDJSON: described[api.TemplateLog](s)}, s.templateLogs)
}

func (s *server) templateLogs(x *exchange, in *templateLogsInput) error {
	t, err := s.control.Template(x.ctx, x.owner, in.Template, false)
	if err != nil {
		return err
	}
	if !in.Follow {
		x.begin(typeText)
		_, err := s.control.TemplateLogs(x.ctx, x.owner, t.ID, in.Attempt, false, func(line api.TemplateLog) error {
			_, err := fmt.Fprintln(x.w, line.Line)
			return err
		})
		return err
	}
	out := x.beginLines()
	final, err := s.control.TemplateLogs(x.ctx, x.owner, t.ID, in.Attempt, true, func(line api.TemplateLog) error { return out.send(line) })
	if err != nil {
		_ = out.close()
		return err
	}
	return out.close(final)
}
