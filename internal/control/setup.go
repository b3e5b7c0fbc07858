//go:build linux

package control

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
	"github.com/mayfly-vm/mayfly/internal/tarball"
)

// A batch's setup is the build of an evictable template, named for all that goes into it.
const setupPrefix = "judge-setup-"

// SetUp returns the rootfs, and its image, that a batch's setup makes of the one that it names.
// If that is not there by the deadline, it fails with api.ReasonPreparing.
func (c *Control) SetUp(ctx context.Context, owner string, request api.JudgeRequest, deadline time.Time) (rootfs, image string, _ error) {
	base, err := c.withRootfs(ctx, host.Template{}, owner, request.Rootfs, nil, deadline)
	if err != nil {
		return "", "", err
	}
	dockerfile, files := setupRecipe(request)
	if dockerfile == "" {
		return request.Rootfs, base.Image, nil
	}
	sum := sha256.New()
	if err := json.NewEncoder(sum).Encode([]any{base.Image, dockerfile, files}); err != nil {
		return "", "", err
	}
	build := api.TemplateRequest{
		Name: fmt.Sprintf("%s%.10x", setupPrefix, sum.Sum(nil)), Base: request.Rootfs, Dockerfile: dockerfile, Egress: request.SetupEgress, Evictable: true,
	}
	t, err := c.builtTemplate(ctx, owner, build.Name, deadline)
	if errors.Is(err, store.ErrNotFound) {
		if err = c.beginSetup(ctx, owner, build, files); err == nil {
			t, err = c.builtTemplate(ctx, owner, build.Name, deadline)
		}
	}
	switch api.ReasonOf(err) {
	case api.ReasonPreparing:
		return "", "", api.Errorf(api.ReasonPreparing, "running the setup; `mayfly template logs %s` has its output", build.Name)
	case api.ReasonConflict:
		return "", "", cmp.Or(c.failedSetup(ctx, owner, build.Name), err)
	}
	if err != nil {
		return "", "", err
	}
	return t.ID, t.Image, nil
}

// setupRecipe returns a Dockerfile with no FROM, and its context; or nothing if there is nothing to do.
func setupRecipe(request api.JudgeRequest) (dockerfile string, files map[string]string) {
	var steps []string
	add := func(instruction string, words ...string) {
		quoted, _ := json.Marshal(words) // strings always encode
		steps = append(steps, instruction+" "+string(quoted))
	}
	if request.Setup != "" {
		add("RUN", "sh", "-ec", request.Setup)
	}
	if w := request.Workspace; w != nil {
		dir := cmp.Or(w.Dir, api.DefaultWorkspaceDir)
		if files = w.Files; len(files) > 0 {
			add("COPY", ".", dir+"/")
		}
		if w.Setup != "" {
			add("RUN", "sh", "-ec", `mkdir -p "$1"; cd "$1"; exec sh -ec "$2"`, "sh", dir, w.Setup)
		}
	}
	if len(steps) == 0 {
		return "", nil
	}
	// A cached layer is reused whatever the build may reach, so the rules have to be part of the steps.
	rules := sha256.Sum256(fmt.Appendf(nil, "%q", request.SetupEgress))
	return fmt.Sprintf("USER 0\nARG MAYFLY_SETUP_RULES=%.8x\n%s\n", rules[:], strings.Join(steps, "\n")), files
}

func (c *Control) beginSetup(ctx context.Context, owner string, build api.TemplateRequest, files map[string]string) error {
	if len(files) > 0 {
		blob, err := c.host.Receive(ctx, owner, bytes.NewReader(tarball.OfTexts(files)))
		if err != nil {
			return err
		}
		build.Context = blob.ID
	}
	_, err := c.CreateTemplate(ctx, owner, build)
	if err == nil {
		return nil
	}
	if _, lookErr := c.store.Template(ctx, owner, build.Name, false); lookErr == nil { // another batch was quicker
		err = nil
	}
	return errors.Join(err, c.host.DropUpload(ctx, owner, build.Context))
}

// failedSetup returns the error of a setup that has failed, and forgets it, so that the next batch tries again.
func (c *Control) failedSetup(ctx context.Context, owner, name string) error {
	t, err := c.store.Template(ctx, owner, name, false)
	if err != nil || t.Status != api.TemplateFailed {
		return nil //nolint:nilerr // the caller has a better one
	}
	_ = c.DeleteTemplate(ctx, owner, t.ID) // another batch may have
	return invalid("the setup failed: %s", t.Error)
}
