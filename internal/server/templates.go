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

type imageInput struct {
	Patience
	Body api.ImageRequest
}

type deleteImageInput struct {
	Name string `query:"name" required:"true" doc:"As it was pulled, or is listed"`
}

func (s *server) templateRoutes() {
	const all, one = "/v1/templates", "/v1/templates/{template}"
	op := operation("create-template", http.MethodPost, all, "Begin to build a template from a Dockerfile")
	op.MaxBodyBytes = api.MaxTemplateBodyBytes
	route(s, op, func(ctx context.Context, owner string, in *struct{ Body TemplateBody }) (api.Template, error) {
		return s.control.CreateTemplate(ctx, owner, in.Body.TemplateRequest)
	})
	route(s, operation("list-templates", http.MethodGet, all, "List templates, newest first"),
		func(ctx context.Context, owner string, in *Paging) (api.Page[api.Template], error) {
			paging := in.clamp(api.DefaultPageSize, api.MaxPageSize)
			page, total, err := s.control.Templates(ctx, owner, paging.Limit, paging.Offset)
			return pageOf(paging, page, total), err
		})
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

func (s *server) imageRoutes() {
	const images = "/v1/images"
	op := operation("upload-blob", http.MethodPost, "/v1/uploads", "Upload a build's context or an image's archive, to be used once within an hour")
	rawRoute(s, withBody(op, typeTar), jsonOf[api.Blob](s), func(x *exchange, _ *nothing) error {
		blob, err := s.control.Receive(x.ctx, x.owner, x.body(bodyTimeout))
		return answer(x, blob, err)
	})
	route(s, operation("pull-image", http.MethodPost, images, "Pull an image, or load one from an archive; repeat it after a 503"),
		func(ctx context.Context, owner string, in *imageInput) (api.Image, error) {
			return s.control.PullImage(ctx, owner, in.Body, in.wait())
		})
	route(s, operation("list-images", http.MethodGet, images, "List the images that have been pulled or loaded, newest first"),
		func(ctx context.Context, owner string, in *Paging) (api.Page[api.Image], error) {
			paging := in.clamp(api.DefaultPageSize, api.MaxPageSize)
			page, total, err := s.control.Images(ctx, owner, paging.Limit, paging.Offset)
			return pageOf(paging, page, total), err
		})
	route(s, operation("delete-image", http.MethodDelete, images, "Forget an image; what was made of it is not affected"),
		func(ctx context.Context, owner string, in *deleteImageInput) (api.Done, error) {
			return done(s.control.DeleteImage(ctx, owner, in.Name))
		})
}
