package client

import (
	"context"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

const imagesPath = "/v1/images"

// PullImage has the server pull an image, or load one from an upload, and waits for that.
func (c *Client) PullImage(ctx context.Context, image api.ImageRequest) (api.Image, error) {
	return call[api.Image](ctx, c, patientPost(imagesPath, image))
}

// Images lists the container images that have been pulled or loaded, newest first.
func (c *Client) Images(ctx context.Context) ([]api.Image, error) {
	return allPages[api.Image](ctx, c, get(imagesPath), 0, 0)
}

// DeleteImage forgets an image. Templates, sandboxes and snapshots that were made from it go on.
func (c *Client) DeleteImage(ctx context.Context, name string) error {
	r := get(imagesPath)
	r.method = http.MethodDelete
	r.query.Set("name", name)
	_, err := call[api.Done](ctx, c, r)
	return err
}
