//go:build linux

package control

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// hubImages are in CreateOS's catalog, so they are in ours. They are pulled like any other.
var hubImages = []string{"ubuntu:26.04", "debian:13", "alpine:3.20"}

// Rootfs lists the root images that every account has.
func (c *Control) Rootfs() api.RootfsCatalog {
	catalog := api.RootfsCatalog{Default: api.DefaultRootfs, Entries: c.host.Images()}
	for _, name := range hubImages {
		catalog.Entries = append(catalog.Entries, api.RootfsEntry{Name: name, Description: "pulled from Docker Hub on first use"})
	}
	for _, entry := range catalog.Entries {
		catalog.Rootfs = append(catalog.Rootfs, entry.Name)
	}
	return catalog
}

func (c *Control) isBuiltIn(name string) bool {
	return slices.ContainsFunc(c.host.Images(), func(entry api.RootfsEntry) bool { return entry.Name == name })
}

// withRootfs gives a template the image that a create names: a built-in one, a template, or
// one to pull. It fails with api.ReasonPreparing if that is not there by the deadline.
func (c *Control) withRootfs(ctx context.Context, size host.Template, owner, name string, auth []api.RegistryAuth, deadline time.Time) (host.Template, error) {
	switch name = cmp.Or(name, api.DefaultRootfs); {
	case c.isBuiltIn(name):
		size.Image = name
		return size, nil
	case name == "desktop:1":
		return size, api.Errorf(api.ReasonNotImplemented, "Mayfly has no desktop image; for a web page, use the rootfs browser")
	case api.IsReference(name):
		image, err := c.findOrPull(ctx, owner, name, auth, deadline)
		if err == nil {
			size.Image = image.Image
		}
		return size, err
	}
	t, err := c.builtTemplate(ctx, owner, name, deadline)
	if errors.Is(err, store.ErrNotFound) {
		return size, c.unknownImage("rootfs", name)
	} else if err != nil {
		return size, err
	}
	return withTemplate(size, t), nil
}

func (c *Control) unknownImage(field, name string) error {
	return invalid("unknown %s %.64q; choose one of: %s; or a template; or an image with its tag, such as python:3.13", field, name, strings.Join(c.Rootfs().Rootfs, ", "))
}

func withTemplate(size host.Template, t *store.Template) host.Template {
	if size.Image = t.Image; t.Start != nil {
		size.Start, size.StartOf = t.Start, t.ID
	}
	return size
}

// builtTemplate returns one that is ready, and waits for a first build until the deadline.
func (c *Control) builtTemplate(ctx context.Context, owner, idOrName string, deadline time.Time) (*store.Template, error) {
	for {
		switch t, err := c.store.Template(ctx, owner, idOrName, true); {
		case err != nil || t.Status == api.TemplateReady:
			return t, err
		case t.Status == api.TemplateFailed:
			first, _, _ := strings.Cut(t.Error, "\n")
			return nil, api.Errorf(api.ReasonConflict, "template %s failed to build (%s); see its logs, and build it again", t.Name, first)
		case time.Now().After(deadline):
			return nil, api.Errorf(api.ReasonPreparing, "template %s is still %s", t.Name, t.Status)
		}
		if err := delay(ctx, logEvery); err != nil {
			return nil, err
		}
	}
}
