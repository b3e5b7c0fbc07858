package cli

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/dockerfile"
)

// `mayfly run -f` keeps an evictable template, named for all that went into it, so
// that a second run starts no builder.

func (r *recipe) nameWith(context hash.Hash) string {
	inputs, _ := json.Marshal([]any{r.Dockerfile, r.BuildArgs, r.Target, r.Egress, context.Sum(nil)}) // these cannot fail
	return fmt.Sprintf("run-%.10x", sha256.Sum256(inputs))
}

// buildOnce returns the template of a recipe, which it builds if it must.
func (a *app) buildOnce(ctx context.Context, c *client.Client, r *recipe) (api.Template, error) {
	sum := sha256.New()
	if r.dir != "" {
		if err := dockerfile.PackContext(&meter{ctx: ctx, Writer: sum}, r.dir, r.file); err != nil {
			return api.Template{}, fmt.Errorf("read the context: %w", err)
		}
	}
	template, err := c.Template(ctx, r.nameWith(sum))
	switch r.Replace = err == nil; {
	case err != nil && api.ReasonOf(err) != api.ReasonNotFound:
		return template, err
	case err != nil || r.NoCache || r.Pull:
	case !template.Status.Ended():
		return watch(ctx, c, template, false)
	case template.Status == api.TemplateReady && !outdated(ctx, c, template, r.plan):
		return template, nil
	}
	sum.Reset() // it may have changed since
	request, err := a.submit(ctx, c, r, sum)
	if err != nil {
		return template, err
	}
	request.Name, request.Evictable = r.nameWith(sum), true
	if template, err = begin(ctx, c, request); err == nil {
		return watch(ctx, c, template, true)
	}
	if other, otherErr := c.Template(ctx, request.Name); otherErr == nil && api.ReasonOf(err) == api.ReasonConflict { // another run was quicker
		return watch(ctx, c, other, false)
	}
	return template, err
}

// outdated reports whether a template's bases have been built or pulled again since it was.
func outdated(ctx context.Context, c *client.Client, template api.Template, plan *dockerfile.Plan) bool {
	for _, use := range plan.Images {
		if base, err := c.Template(ctx, use.Image); err == nil && base.BuiltAt != nil && base.BuiltAt.After(template.CreatedAt.Time) {
			return true
		}
		if image, _ := findImage(ctx, c, use.Image); image != nil && image.PulledAt.After(template.BuiltAt.Time) {
			return true
		}
	}
	return false
}
