//go:build linux

package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// sources lists, for each status, those that may lead to it.
var sources = map[api.Status][]api.Status{
	api.StatusRunning:    {api.StatusCreating},
	api.StatusFailed:     {api.StatusCreating, api.StatusRunning},
	api.StatusDestroying: {api.StatusCreating, api.StatusRunning},
	api.StatusDestroyed:  {api.StatusCreating, api.StatusRunning, api.StatusDestroying},
}

func (c *Control) move(ctx context.Context, id string, to api.Status, reason string) (*store.Sandbox, error) {
	return c.store.Transition(ctx, id, sources[to], to, reason)
}

func refOf(sb *store.Sandbox) host.Ref { return host.Ref{ID: sb.ID, Generation: sb.Generation} }

// Create returns a sandbox that can run commands. If its image or snapshot must
// first be built and that takes longer than wait, it fails with
// api.ReasonPreparing, having changed nothing.
func (c *Control) Create(ctx context.Context, owner string, request api.CreateRequest, wait time.Duration) (api.Sandbox, error) {
	size, shapeErr := findShape(request.Shape)
	image, imageErr := c.findImage(request.Rootfs)
	err := cmp.Or(shapeErr, imageErr, checkName(request.Name), checkDisk(request.DiskMiB),
		checkEgress(request.Egress), checkEnv("envs", request.Envs), checkLabels(request.Labels))
	if err != nil {
		return api.Sandbox{}, err
	}
	spec := host.Spec{
		Template:   templateOf(image, size, request.DiskMiB),
		CPUPercent: cmp.Or(size.CPUQuotaPct, 100*size.VCPU),
		Env:        request.Envs,
	}
	if err := c.host.Prepare(ctx, spec.Template, wait); err != nil {
		return api.Sandbox{}, err
	}
	sb, err := c.start(ctx, &store.Sandbox{
		Owner: owner, Kind: store.KindUser, Name: request.Name, Shape: size.ID, Region: request.Region, Labels: request.Labels,
	}, spec)
	if err != nil {
		return api.Sandbox{}, err
	}
	return view(sb), nil
}

// start completes sb from spec, records it, and gives it a VM.
func (c *Control) start(ctx context.Context, sb *store.Sandbox, spec host.Spec) (*store.Sandbox, error) {
	sb.ID, sb.Status, sb.Generation, sb.CreatedAt = newSandboxID(), api.StatusCreating, 1, time.Now()
	sb.Rootfs, sb.VCPU, sb.MemMiB, sb.DiskMiB = spec.Template.Image, spec.Template.VCPUs, spec.Template.MemMiB, spec.Template.DiskMiB
	if len(spec.Env) > 0 {
		plain, err := json.Marshal(spec.Env)
		if err != nil {
			return nil, err
		}
		sb.EnvNames, sb.EnvSealed = slices.Sorted(maps.Keys(spec.Env)), c.secrets.Seal(sb.ID, plain)
	}
	if err := c.add(ctx, sb); err != nil {
		return nil, err
	}
	// A program that is being judged gets the snapshot's name, the same every time.
	if sb.Kind == store.KindUser {
		spec.Hostname = sb.Name
	}
	if err := c.host.Start(ctx, refOf(sb), spec); err != nil {
		c.abandon(ctx, sb, err)
		return nil, err
	}
	running, err := c.move(ctx, sb.ID, api.StatusRunning, "")
	if err != nil {
		c.abandon(ctx, sb, errors.Join(err, c.host.Stop(context.WithoutCancel(ctx), refOf(sb))))
		if errors.Is(err, store.ErrWrongStatus) {
			return nil, wrongStatus(running)
		}
		return nil, err
	}
	return running, nil
}

// add records sb, naming it if its owner did not.
func (c *Control) add(ctx context.Context, sb *store.Sandbox) error {
	named := sb.Name != ""
	for attempt := 0; ; attempt++ {
		if !named {
			sb.Name = pickName(attempt)
		}
		err := c.store.AddSandbox(ctx, sb)
		if !errors.Is(err, store.ErrNameTaken) {
			return err
		}
		if named {
			return api.Errorf(api.ReasonConflict, "a live sandbox is already named %q; destroy it, or choose another name", sb.Name)
		}
	}
}

// abandon settles the record of a sandbox that did not start. Clients retry a
// refusal, so that leaves no trace.
func (c *Control) abandon(ctx context.Context, sb *store.Sandbox, cause error) {
	if api.ReasonOf(cause) == "" && ctx.Err() == nil {
		c.fail(ctx, sb.ID, cause.Error())
	} else if err := c.store.ForgetSandbox(ctx, sb.ID); err != nil {
		c.log.Error("cannot forget a refused sandbox", "sandbox", sb.ID, "error", err)
	}
}

func (c *Control) fail(ctx context.Context, id, reason string) {
	switch _, err := c.move(ctx, id, api.StatusFailed, reason); {
	case err == nil:
		c.log.Warn("sandbox failed", "sandbox", id, "reason", reason)
	case !errors.Is(err, store.ErrWrongStatus) && !errors.Is(err, store.ErrNotFound):
		c.log.Error("cannot record a sandbox's failure", "sandbox", id, "error", err)
	}
}

// Destroy ends a sandbox, and returns once all that it held is gone. Destroying
// one that has ended changes nothing.
func (c *Control) Destroy(ctx context.Context, owner, id string) (api.Sandbox, error) {
	sb, err := c.record(ctx, owner, id)
	if err == nil {
		sb, err = c.destroy(ctx, sb)
	}
	if err != nil {
		return api.Sandbox{}, err
	}
	return view(sb), nil
}

func (c *Control) destroy(ctx context.Context, sb *store.Sandbox) (*store.Sandbox, error) {
	ctx = context.WithoutCancel(ctx)
	// The VM goes even if the intent cannot be written: on a full disk, that is
	// the way to make room.
	_, _ = c.move(ctx, sb.ID, api.StatusDestroying, "")
	if err := c.host.Stop(ctx, refOf(sb)); err != nil {
		return nil, err
	}
	ended, err := c.move(ctx, sb.ID, api.StatusDestroyed, "")
	if errors.Is(err, store.ErrWrongStatus) {
		err = nil // it had ended already
	}
	return ended, err
}

func (c *Control) recordDeaths(ctx context.Context) {
	for {
		select {
		case death := <-c.host.Deaths():
			c.fail(ctx, death.Ref.ID, death.Cause)
		case <-ctx.Done():
			return
		}
	}
}

// reconcile settles what the last daemon left undone.
func (c *Control) reconcile(ctx context.Context) error {
	live, err := c.store.LiveSandboxes(ctx)
	if err != nil {
		return err
	}
	strays := c.host.Sandboxes()
	for _, sb := range live {
		at := slices.Index(strays, refOf(sb))
		switch {
		case sb.Status == api.StatusDestroying || sb.Kind == store.KindJudge:
			if _, err := c.destroy(ctx, sb); err != nil {
				return err
			}
		case sb.Status == api.StatusCreating:
			c.fail(ctx, sb.ID, "the server stopped while creating it")
		case at < 0:
			c.fail(ctx, sb.ID, "its VM ended while the server was down")
		default:
			strays = slices.Delete(strays, at, at+1)
		}
	}
	for _, ref := range strays {
		err = errors.Join(err, c.host.Stop(ctx, ref))
	}
	return err
}
