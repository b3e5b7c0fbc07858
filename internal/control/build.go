//go:build linux

package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/dockerfile"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// build is one attempt at a template.
type build struct {
	*Control
	t       *store.Template
	log     *buildLog
	request api.TemplateRequest
	pins    []func()
}

func (b *build) unpin() {
	for _, release := range b.pins {
		release()
	}
}

func atLine(use dockerfile.Use) string {
	if use.Line == 0 {
		return "the base image: "
	}
	return fmt.Sprintf("line %d of the Dockerfile: ", use.Line)
}

func (b *build) readRequest(ctx context.Context) error {
	recipe, err := b.store.Recipe(ctx, b.t.ID)
	if err != nil {
		return err
	}
	plain, err := b.secrets.Open(b.t.ID, recipe.Request)
	if err != nil {
		return fmt.Errorf("its request cannot be decrypted (%w), since secret.key has changed; build it again", err)
	}
	err = json.Unmarshal(plain, &b.request)
	b.request.Dockerfile = recipe.Dockerfile
	return err
}

// run gives b.t its image, and takes the snapshot that sandboxes start from.
func (b *build) run(ctx context.Context) error {
	if err := b.readRequest(ctx); err != nil {
		return err
	}
	limit := cmp.Or(time.Duration(b.request.TimeoutSeconds)*time.Second, api.DefaultBuildTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the build has taken %v, which is its limit; timeout_seconds sets that", limit))
	defer cancel()
	if b.t.Attempts > 1 {
		b.log.info("the server was restarted, or lost touch with its host, so the build begins again")
	}
	image, err := b.makeImage(ctx)
	if err == nil {
		b.t.Image, b.t.SizeBytes, b.t.Command, b.pins = image.Name, image.Bytes, image.Command, append(b.pins, b.pin(image.Name))
		if !strings.HasPrefix(b.t.Name, setupPrefix) { // the judge takes its own
			err = b.snapshot(ctx)
		}
	}
	if err != nil && ctx.Err() != nil && !errors.Is(err, context.Cause(ctx)) {
		return context.Cause(ctx)
	}
	return err
}

func (b *build) makeImage(ctx context.Context) (host.Image, error) {
	request := b.request
	plan, err := dockerfile.Parse(request.Dockerfile, optionsOf(request))
	if err != nil {
		return host.Image{}, err
	}
	spec := host.BuildSpec{
		Owner: b.t.Owner, Dockerfile: request.Dockerfile, Options: optionsOf(request), NoCache: request.NoCache, Context: request.Context,
		Images: map[string]string{}, Policy: host.Policy{Egress: request.Egress, Quota: b.networking.Quota},
	}
	spec.Policy.ID = b.t.ID
	for _, warning := range plan.Warnings {
		b.log.info("warning: " + warning)
	}
	for _, use := range plan.Images {
		image, err := b.findImage(ctx, use)
		if err != nil {
			b.t.FailedLine = use.Line
			return image, reword(err, atLine(use))
		}
		if plan.Bare && !image.Triggers {
			return image, nil
		}
		spec.Images[use.Image], b.pins = image.Name, append(b.pins, b.pin(image.Name))
	}
	return b.host.Build(ctx, spec, b.log.info)
}

// findImage reads a name as a create does, except that a bare word in a Dockerfile may be Docker Hub's.
func (b *build) findImage(ctx context.Context, use dockerfile.Use) (host.Image, error) {
	name, isBase := use.Image, use.Line == 0
	if b.isBuiltIn(name) {
		return b.host.Image(ctx, name, b.log.info)
	}
	// Or `FROM node` in a template named node would pile each build on the last.
	if !api.IsReference(name) && (isBase || name != b.t.Name) {
		t, err := b.builtTemplate(ctx, b.t.Owner, name, time.Time{})
		if err == nil {
			return b.host.Image(ctx, t.Image, b.log.info)
		}
		if !errors.Is(err, store.ErrNotFound) {
			return host.Image{}, err
		}
		if isBase || strings.HasPrefix(name, api.TemplatePrefix) {
			return host.Image{}, noTemplate(name)
		}
	}
	name, err := imageName(name)
	var image *store.Image
	if err == nil && (!b.request.Pull || archiveName.MatchString(name)) {
		image, err = b.cachedImage(ctx, b.t.Owner, name)
	}
	if err == nil && image == nil {
		b.log.info("pulling " + name)
		image, err = b.fetch(ctx, name, host.PullSpec{Owner: b.t.Owner, Reference: name, Auth: b.request.RegistryAuth}, b.log.info)
	}
	if err != nil {
		return host.Image{}, err
	}
	return b.host.Image(ctx, image.Image, b.log.info)
}

// snapshot also shows that the image boots, and that its start command becomes ready.
func (b *build) snapshot(ctx context.Context) error {
	size, err := FindShape(b.t.Shape)
	if err != nil {
		return err
	}
	// A trim that read the records before this one was made would end its snapshot.
	b.cache.trimming.Lock()
	template := withTemplate(templateOf("", size, 0), b.t)
	b.cache.trimming.Unlock()
	for last := ""; ; {
		err := b.host.Prepare(ctx, template, logEvery)
		if err == nil {
			return b.host.Expect(ctx, template)
		}
		if api.ReasonOf(err) != api.ReasonPreparing {
			return err
		}
		if step := strings.TrimPrefix(err.Error(), host.FirstUse); step != last {
			b.log.info(step)
			last = step
		}
	}
}
