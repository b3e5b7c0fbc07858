package cli

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/image/oci"
)

const rootfsUsage = "root `image`: a name from 'mayfly sandbox rootfs', a template, an image such as python:3.13, or a file from 'docker save'"

// archivePath matches no image's name but one whose tag is like a file's ending.
var archivePath = regexp.MustCompile(`^(\.{0,2}/|[A-Za-z]:\\)|^[^:]*\.(tar|tgz|tar\.gz)$`)

// findRootfs returns what to call a --rootfs in a request, and the credentials to pull it with.
func (a *app) findRootfs(ctx context.Context, c *client.Client, rootfs string) (string, []api.RegistryAuth, error) {
	if archivePath.MatchString(rootfs) {
		image, err := a.loadArchive(ctx, c, rootfs)
		return image.Name, nil, err
	}
	if !api.IsReference(rootfs) {
		return rootfs, nil, nil
	}
	return rootfs, credentials(ctx, rootfs), nil
}

// credentials returns the user's own for these images' registries, and for no other.
func credentials(ctx context.Context, images ...string) (all []api.RegistryAuth) {
	var asked []string
	for _, name := range images {
		ref, err := oci.ParseReference(name)
		if err != nil || api.IsLocalImage(name) || slices.Contains(asked, ref.Registry()) {
			continue // the server says what is wrong with it
		}
		asked = append(asked, ref.Registry())
		if auth, err := ref.Credentials(ctx); err != nil {
			warn("going on without your Docker credentials for %s: %v", ref.Registry(), err)
		} else if auth != nil {
			all = append(all, *auth)
		}
	}
	return all
}

func pullImage(ctx context.Context, c *client.Client, name string) (api.Image, error) {
	return c.PullImage(ctx, api.ImageRequest{Name: name, RegistryAuth: credentials(ctx, name)})
}

// findImage returns nil for one that the server does not have.
func findImage(ctx context.Context, c *client.Client, name string) (*api.Image, error) {
	if ref, err := oci.ParseReference(name); err == nil && !api.IsLocalImage(name) {
		name = ref.String()
	}
	all, err := c.Images(ctx)
	if i := slices.IndexFunc(all, func(image api.Image) bool { return image.Name == name }); i >= 0 {
		return &all[i], nil
	}
	return nil, err
}

// fetchRootfs is findRootfs for a request that cannot carry credentials.
func (a *app) fetchRootfs(ctx context.Context, c *client.Client, rootfs string) (string, error) {
	rootfs, auth, err := a.findRootfs(ctx, c, rootfs)
	if len(auth) == 0 {
		return rootfs, err
	}
	image, err := findImage(ctx, c, rootfs)
	if image == nil && err == nil {
		_, err = c.PullImage(ctx, api.ImageRequest{Name: rootfs, RegistryAuth: auth})
	}
	return rootfs, err
}

// loadArchive uploads a file only if the server has not loaded the same bytes before.
func (a *app) loadArchive(ctx context.Context, c *client.Client, path string) (_ api.Image, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return api.Image{}, err
		}
		defer file.Close()
	}
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return api.Image{}, fmt.Errorf("%s is a directory; give a file that `docker save` wrote, or build its Dockerfile with `mayfly template build`", path)
	} else if err == nil && info.Mode().IsRegular() {
		sum := sha256.New()
		if err := gunzip(ctx, sum, io.NewSectionReader(file, 0, info.Size())); err != nil {
			return api.Image{}, fmt.Errorf("read %s: %w", path, err)
		}
		if image, err := findImage(ctx, c, fmt.Sprintf("%s%x", api.ArchivePrefix, sum.Sum(nil))); err != nil {
			return api.Image{}, err
		} else if image != nil {
			return *image, nil
		}
	}
	blob, err := a.upload(ctx, c, "the archive", func(w io.Writer) error { return gunzip(ctx, w, file) })
	if err != nil {
		return api.Image{}, err
	}
	return c.PullImage(ctx, api.ImageRequest{Archive: blob.ID})
}
