//go:build linux

package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/image/oci"
	"github.com/mayfly-vm/mayfly/internal/store"
)

var archiveName = regexp.MustCompile(`^` + api.ArchivePrefix + `[0-9a-f]{64}$`)

// imageName is the same for every way to write a reference.
func imageName(name string) (string, error) {
	if archiveName.MatchString(name) {
		return name, nil
	}
	ref, err := oci.ParseReference(name)
	if err != nil {
		return "", err
	}
	return ref.String(), nil
}

func checkAuth(all []api.RegistryAuth) error {
	if len(all) > api.MaxRegistryAuths {
		return invalid("registry_auth has %d entries; the limit is %d", len(all), api.MaxRegistryAuths)
	}
	for _, auth := range all {
		if auth.Registry == "" || strings.ContainsAny(auth.RegistryToken, "\x00\r\n") {
			return invalid("each of registry_auth needs its registry, such as ghcr.io, and a token that is one line")
		}
	}
	return nil
}

func viewImage(image *store.Image) api.Image {
	return api.Image{Name: image.Name, Digest: image.Digest, SizeBytes: image.SizeBytes, PulledAt: api.Time{Time: image.PulledAt}, Durable: image.Durable}
}

// PullImage asks a registry about an image and fetches it if it is new, or loads one from an
// archive. If that takes longer than wait, it fails with api.ReasonPreparing.
func (c *Control) PullImage(ctx context.Context, owner string, request api.ImageRequest, wait time.Duration) (api.Image, error) {
	spec, name, err := host.PullSpec{Owner: owner, Archive: request.Archive}, api.ArchivePrefix+host.UploadDigest(request.Archive), checkAuth(request.RegistryAuth)
	switch {
	case err != nil:
	case (request.Name == "") == (request.Archive == ""):
		err = invalid("give either name or archive")
	case c.isBuiltIn(request.Name) || archiveName.MatchString(request.Name):
		err = invalid("%s is in no registry, so there is nothing to pull", request.Name)
	case request.Name != "":
		name, err = imageName(request.Name)
		spec.Reference, spec.Auth = name, request.RegistryAuth
	}
	if err != nil {
		return api.Image{}, err
	}
	image, err := c.sharedPull(ctx, name, spec, time.Now().Add(wait))
	if err != nil {
		return api.Image{}, err
	}
	return viewImage(image), nil
}

// cachedImage returns nil for one that must be pulled.
func (c *Control) cachedImage(ctx context.Context, owner, name string) (*store.Image, error) {
	image, err := c.store.Image(ctx, owner, name)
	if err == nil {
		_, err = c.host.Image(ctx, image.Image, func(string) {})
	}
	switch {
	case api.ReasonOf(err) == api.ReasonUnavailable && image != nil && !image.Durable && !archiveName.MatchString(name): // its only host is away
	case !errors.Is(err, store.ErrNotFound) && api.ReasonOf(err) != api.ReasonNotFound:
		return image, err
	case archiveName.MatchString(name):
		return nil, api.Errorf(api.ReasonNotFound, "no archive with the digest %s has been loaded, or it has been evicted; load it again", name)
	}
	return nil, nil
}

// findOrPull asks the registry only about a name that has not been pulled, as Docker does.
func (c *Control) findOrPull(ctx context.Context, owner, name string, auth []api.RegistryAuth, deadline time.Time) (*store.Image, error) {
	name, err := imageName(name)
	if err := cmp.Or(err, checkAuth(auth)); err != nil {
		return nil, err
	}
	if image, err := c.cachedImage(ctx, owner, name); image != nil || err != nil {
		return image, err
	}
	return c.sharedPull(ctx, name, host.PullSpec{Owner: owner, Reference: name, Auth: auth}, deadline)
}

func (c *Control) dropUpload(owner, id string) {
	if err := c.host.DropUpload(context.WithoutCancel(c.ctx), owner, id); err != nil {
		c.log.Error("cannot delete an upload", "error", err)
	}
}

// reword puts words before an error's, and keeps its reason.
func reword(err error, prefix string) error {
	if reason := api.ReasonOf(err); reason != "" {
		return api.Errorf(reason, "%s%v", prefix, err)
	}
	return fmt.Errorf("%s%w", prefix, err)
}

// Images returns a page of the images that an owner has pulled or loaded, newest first, and how many there are.
func (c *Control) Images(ctx context.Context, owner string, limit, offset int) (page []api.Image, total int, err error) {
	all, err := c.store.Images(ctx, owner)
	for _, image := range window(all, limit, offset) {
		page = append(page, viewImage(image))
	}
	return page, len(all), err
}

func window[T any](all []T, limit, offset int) []T {
	rest := all[min(offset, len(all)):]
	return rest[:min(limit, len(rest))]
}

// DeleteImage forgets an image. Its files go once nothing that was made of it needs them.
func (c *Control) DeleteImage(ctx context.Context, owner, written string) error {
	name, err := imageName(written)
	if err == nil {
		err = c.store.DeleteImage(ctx, owner, name)
	}
	if errors.Is(err, store.ErrNotFound) {
		return api.Errorf(api.ReasonNotFound, "no image named %.200q has been pulled or loaded; list them to find it", written)
	}
	c.pokeCache()
	return err
}
