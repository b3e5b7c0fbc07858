//go:build linux

package server

import (
	"context"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

type imageInput struct {
	Patience
	Body api.ImageRequest
}

type deleteImageInput struct {
	Name string `query:"name" required:"true" doc:"As it was pulled, or is listed"`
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
	route(s, operation("list-images", http.MethodGet, images, "List the images that have been pulled or loaded, newest first"), paged(s.control.Images))
	route(s, operation("delete-image", http.MethodDelete, images, "Forget an image; what was made of it is not affected"),
		func(ctx context.Context, owner string, in *deleteImageInput) (api.Done, error) {
			return done(s.control.DeleteImage(ctx, owner, in.Name))
		})
}
