package client

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	"github.com/mayfly-vm/mayfly/api"
)

const templatesPath = "/v1/templates"

func templatePath(idOrName string) string { return templatesPath + "/" + segment(idOrName) }

// UploadBlob sends a build's context or an image's archive, for one request to use within an hour.
func (c *Client) UploadBlob(ctx context.Context, archive io.Reader) (api.Blob, error) {
	return call[api.Blob](ctx, c, request{method: http.MethodPost, path: "/v1/uploads", raw: io.NopCloser(archive), contentType: "application/x-tar"})
}

// CreateTemplate begins a build, which goes on whether or not the caller stays. FollowTemplate waits for it.
func (c *Client) CreateTemplate(ctx context.Context, template api.TemplateRequest) (api.Template, error) {
	if err := checkUTF8([]string{template.Dockerfile}, template.BuildArgs); err != nil {
		return api.Template{}, err
	}
	return call[api.Template](ctx, c, post(templatesPath, template))
}

// Templates lists templates, newest first.
func (c *Client) Templates(ctx context.Context) ([]api.Template, error) {
	return allPages[api.Template](ctx, c, get(templatesPath), 0, 0)
}

// Template describes a template, with its Dockerfile. A name means its newest build.
func (c *Client) Template(ctx context.Context, idOrName string) (api.Template, error) {
	r := get(templatePath(idOrName))
	r.query.Set("include", "dockerfile")
	return call[api.Template](ctx, c, r)
}

// DeleteTemplate deletes a template and ends its build; by name, every build of it.
// Sandboxes and snapshots that were made from it go on.
func (c *Client) DeleteTemplate(ctx context.Context, idOrName string) error {
	_, err := call[api.Done](ctx, c, request{method: http.MethodDelete, path: templatePath(idOrName)})
	return err
}

// TemplateLog returns a build's log so far: that of one attempt, or with zero of all.
func (c *Client) TemplateLog(ctx context.Context, idOrName string, attempt int) (string, error) {
	response, err := c.send(ctx, logRequest(idOrName, attempt, false))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return "", brokenStream(ctx, err)
	}
	return string(text), nil
}

// FollowTemplate passes on each line of a build's log, from the first, until the build ends.
// It returns the final frame, which says how: a build that fails is not an error here.
func (c *Client) FollowTemplate(ctx context.Context, idOrName string, attempt int, each func(api.TemplateLog)) (api.TemplateLog, error) {
	response, err := c.send(ctx, logRequest(idOrName, attempt, true))
	if err != nil {
		return api.TemplateLog{}, err
	}
	defer response.Body.Close()
	for frames := json.NewDecoder(response.Body); ; {
		var frame api.TemplateLog
		switch err := frames.Decode(&frame); {
		case err != nil:
			return frame, brokenStream(ctx, err)
		case frame.Final:
			return frame, nil
		case !frame.Heartbeat:
			each(frame)
		}
	}
}

func logRequest(idOrName string, attempt int, follow bool) request {
	r := get(templatePath(idOrName) + "/logs")
	r.query.Set("attempt", strconv.Itoa(attempt))
	r.query.Set("follow", strconv.FormatBool(follow))
	return r
}
