//go:build linux

package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/dockerfile"
	"github.com/mayfly-vm/mayfly/internal/store"
)

func viewTemplate(t *store.Template) api.Template {
	return api.Template{
		ID: t.ID, Name: t.Name, Base: t.Base, Status: t.Status, SizeBytes: t.SizeBytes, CreatedAt: api.Time{Time: t.CreatedAt},
		Error: t.Error, FailedLine: t.FailedLine, Attempts: t.Attempts, Shape: t.Shape, Start: t.Start, Command: t.Command, Evictable: t.Evictable, Durable: t.Durable, BuiltAt: happened(t.BuiltAt),
	}
}

func optionsOf(request api.TemplateRequest) dockerfile.Options {
	return dockerfile.Options{Base: request.Base, Target: request.Target, Args: request.BuildArgs}
}

// checkTemplate refuses at once whatever can be seen to be wrong without building.
func (c *Control) checkTemplate(ctx context.Context, owner string, request api.TemplateRequest) (*dockerfile.Plan, error) {
	switch err := api.CheckTemplateName(request.Name); {
	case err != nil:
		return nil, err
	case request.TimeoutSeconds < 0 || request.TimeoutSeconds > int(api.MaxBuildTimeout/time.Second):
		return nil, invalid("timeout_seconds must be between 1 and %d", api.MaxBuildTimeout/time.Second)
	case strings.TrimSpace(request.Dockerfile+request.Base) == "":
		return nil, invalid("dockerfile is required, unless base names an image to use as it is")
	}
	_, shapeErr := FindShape(request.Shape)
	err := cmp.Or(shapeErr, request.Start.Check(), checkEnv("build_args", request.BuildArgs), checkAuth(request.RegistryAuth), checkText("base", request.Base, api.MaxImageNameBytes))
	if err == nil && request.Context != "" {
		err = c.host.CheckUpload(ctx, owner, request.Context)
	}
	if err != nil {
		return nil, err
	}
	plan, err := dockerfile.Parse(request.Dockerfile, optionsOf(request))
	if err != nil {
		return nil, err
	}
	for _, use := range plan.Images {
		if _, err := imageName(use.Image); err != nil && !strings.HasPrefix(use.Image, api.TemplatePrefix) {
			return nil, reword(err, atLine(use))
		}
		if use.Line == 0 && !api.IsReference(use.Image) && !c.isBuiltIn(use.Image) {
			if _, err := c.store.Template(ctx, owner, use.Image, true); errors.Is(err, store.ErrNotFound) {
				return nil, c.unknownImage("base", use.Image)
			} else if err != nil {
				return nil, err
			}
		}
	}
	return plan, cmp.Or(c.store.Admit(ctx, owner, store.Footprint{StorageMiB: 1}, true), c.host.CheckRoom(ctx, 0, 0))
}

// CreateTemplate records a build, and returns before it has begun.
func (c *Control) CreateTemplate(ctx context.Context, owner string, request api.TemplateRequest) (_ api.Template, err error) {
	request.Shape = cmp.Or(request.Shape, api.DefaultShape)
	plan, err := c.checkTemplate(ctx, owner, request)
	if err != nil {
		return api.Template{}, err
	}
	if request.Egress, err = c.rulesFor(request.Egress); err != nil {
		return api.Template{}, err
	}
	t := &store.Template{
		ID: api.TemplatePrefix + ulid.Make().String(), Owner: owner, Name: request.Name, Status: api.TemplatePending, Base: plan.Base,
		Shape: request.Shape, Start: request.Start, Evictable: request.Evictable, Context: request.Context, CreatedAt: time.Now(),
	}
	recipe := store.Recipe{Dockerfile: request.Dockerfile}
	request.Dockerfile = ""
	plain, err := json.Marshal(request)
	if err != nil {
		return api.Template{}, err
	}
	recipe.Request = c.secrets.Seal(t.ID, plain)
	switch err := c.store.AddTemplate(ctx, t, recipe, request.Replace); {
	case errors.Is(err, store.ErrNameTaken):
		return api.Template{}, api.Errorf(api.ReasonConflict, "a template is already named %q; delete it, choose another name, or send replace", t.Name)
	case errors.Is(err, store.ErrTooMany):
		return api.Template{}, api.Errorf(api.ReasonConflict, "there are %d templates, which is the limit; delete one", api.MaxTemplates)
	case errors.Is(err, store.ErrQueueFull):
		return api.Template{}, api.Errorf(api.ReasonBusy, "%d builds are waiting or running, which is the limit; try again when one has ended", api.MaxQueuedBuilds)
	case err != nil:
		return api.Template{}, err
	}
	view := viewTemplate(t)
	if c.fleet != nil {
		c.later(taskBuild, owner, t.ID)
	} else {
		c.enqueue(t)
	}
	return view, nil
}

func noTemplate(idOrName string) error {
	return api.Errorf(api.ReasonNotFound, "no template has the id or name %.100q; list them to find it", idOrName)
}

// Template describes a template. A name means its newest build.
func (c *Control) Template(ctx context.Context, owner, idOrName string, withDockerfile bool) (api.Template, error) {
	recipe := new(store.Recipe)
	t, err := c.store.Template(ctx, owner, idOrName, false)
	if err == nil && withDockerfile {
		recipe, err = c.store.Recipe(ctx, t.ID)
	}
	if errors.Is(err, store.ErrNotFound) {
		return api.Template{}, noTemplate(idOrName)
	} else if err != nil {
		return api.Template{}, err
	}
	view := viewTemplate(t)
	view.Dockerfile = recipe.Dockerfile
	return view, nil
}

// Templates returns a page of an owner's templates, newest first, and how many there are.
func (c *Control) Templates(ctx context.Context, owner string, limit, offset int) (page []api.Template, total int, err error) {
	all, err := c.store.Templates(ctx, owner)
	for _, t := range window(all, limit, offset) {
		page = append(page, viewTemplate(t))
	}
	return page, len(all), err
}

// DeleteTemplate deletes a template, or all that have a name, and returns once their builds have
// ended. Sandboxes and snapshots keep the image for as long as they need it.
func (c *Control) DeleteTemplate(ctx context.Context, owner, idOrName string) error {
	deleted, err := c.store.DeleteTemplates(ctx, owner, idOrName)
	if err == nil && len(deleted) == 0 {
		return noTemplate(idOrName)
	}
	c.cancelBuilds(deleted)
	return err
}
