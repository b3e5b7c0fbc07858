//go:build linux

package host

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/image/oci"
)

var errImageGone = api.Errorf(api.ReasonNotFound, "the image has been deleted; pull or build it again")

// root opens an image, which it builds first if that is a built-in one.
func (h *Host) root(ctx context.Context, name string, progress image.Progress) (image.Root, error) {
	if err := h.fetchImage(ctx, name); err != nil {
		return image.Root{}, err
	}
	root, err := h.images.Root(ctx, name, progress)
	if image.IsUsers(name) && errors.Is(err, os.ErrNotExist) {
		err = errImageGone
	}
	return root, err
}

// Image describes a root image, and counts as a use of it. A built-in one may first be built,
// with its progress logged. One that has been evicted fails with api.ReasonNotFound.
func (h *Host) Image(ctx context.Context, name string, log func(string)) (Image, error) {
	defer h.holdImage(name)()
	root, err := h.root(ctx, name, log)
	if err != nil {
		return Image{}, err
	}
	config, err := root.Config()
	if err != nil {
		return Image{}, err
	}
	info, err := os.Stat(root.Path())
	if err != nil {
		return Image{}, err
	}
	return Image{Name: name, Bytes: info.Size(), Command: config.Command, Triggers: config.Triggers}, nil
}

// Pull makes a root image of a container image, unless its owner has that already. The daemon
// fetches it, so no guest sees the credentials; a builder with no network unpacks it.
func (h *Host) Pull(ctx context.Context, spec PullSpec, log func(string)) (Image, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	source, err := h.openSource(ctx, spec)
	if err != nil {
		return Image{}, err
	}
	if _, err := image.ParseConfig(source.Config); err != nil {
		return Image{}, err
	}
	// Not shared between owners: a builder that one has subverted could write anything.
	name := image.PulledPrefix + digest([]string{spec.Owner, source.Digest})
	defer h.holdImage(name)()
	if err := h.convert(ctx, name, source, log); err != nil {
		return Image{}, err
	}
	described, err := h.Image(ctx, name, log)
	described.Digest = source.Digest
	return described, err
}

// openSource returns an image that can be read until ctx ends.
func (h *Host) openSource(ctx context.Context, spec PullSpec) (*oci.Image, error) {
	if spec.Archive == "" {
		ref, err := oci.ParseReference(spec.Reference)
		if err != nil {
			return nil, err
		}
		return oci.Pull(ctx, ref, spec.Auth, h.Network.Dial)
	}
	file, err := h.openUpload(spec.Owner, spec.Archive)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = file.Close() })
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return oci.ReadArchive(io.NewSectionReader(file, 0, info.Size()))
}

func (h *Host) hasImage(name string) bool {
	_, err := h.images.Pinned(name)
	return err == nil
}

func (h *Host) convert(ctx context.Context, name string, source *oci.Image, log func(string)) error {
	if h.hasImage(name) {
		return nil
	}
	if len(h.pulls) == cap(h.pulls) {
		log("waiting for other pulls")
	}
	release, err := acquire(ctx, h.pulls)
	if err != nil {
		return err
	}
	defer release()
	if h.hasImage(name) {
		return nil
	}
	w, err := h.openWorkshop(ctx, nil, log, nil)
	if err != nil {
		return err
	}
	defer w.close()
	size, err := w.Convert(ctx, source)
	if err != nil {
		return w.explain(ctx, err)
	}
	return w.keep(ctx, name, size, source.Config)
}
