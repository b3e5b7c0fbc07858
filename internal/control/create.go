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

	"golang.org/x/sync/errgroup"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// Create returns a sandbox that can run commands. If its image or snapshot must
// first be pulled or built and that takes longer than wait, it fails with
// api.ReasonPreparing, having changed nothing.
func (c *Control) Create(ctx context.Context, owner string, request api.CreateRequest, wait time.Duration) (api.Sandbox, error) {
	asked := request
	asked.RegistryAuth = nil // a repeat may have a newer token
	made, err := c.once(ctx, owner, request.IdempotencyKey, asked, func(origin store.Origin) ([]*store.Sandbox, error) {
		sb, err := c.create(ctx, owner, origin, request, wait)
		return []*store.Sandbox{sb}, err
	})
	if err != nil {
		return api.Sandbox{}, err
	}
	return c.view(made[0]), nil
}

func (c *Control) create(ctx context.Context, owner string, origin store.Origin, request api.CreateRequest, wait time.Duration) (*store.Sandbox, error) {
	sb := &store.Sandbox{
		Owner: owner, Origin: origin, Kind: store.KindUser, Name: request.Name, Region: request.Region, Labels: request.Labels, Lifetime: request.Lifetime,
		Ingress: request.IngressEnabled, IngressTokenRequired: request.IngressTokenRequired, BandwidthQuota: c.networking.Quota, NodeSelector: request.NodeSelector,
	}
	source := c.fromImage
	if request.SnapshotID != "" {
		source = c.fromSnapshot
	}
	template, err := source(ctx, sb, request)
	var egressErr, networksErr, keysErr, disksErr error
	sb.SSHKeys, keysErr = withKeys(nil, request.SSHKeys)
	sb.Egress, egressErr = c.rulesFor(request.Egress)
	sb.Networks, networksErr = c.networkIDs(ctx, owner, request.Networks)
	sb.Mounts, disksErr = c.mountsFor(ctx, sb, request.Disks)
	err = cmp.Or(err, c.checkHost(ctx, request.Placement), checkName(request.Name), checkDisk(request.DiskMiB),
		egressErr, networksErr, keysErr, disksErr, checkEnv("envs", request.Envs), checkLabels(request.Labels),
		checkTimeoutSeconds(request.TimeoutSeconds, request.TimeoutMinutes != 0), checkLifetime(request.Lifetime, request.TimeoutSeconds > 0))
	if err == nil { // before anything is pulled or built for it
		err = c.store.Admit(ctx, owner, store.FootprintOf(sb), true)
	}
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(wait)
	if request.SnapshotID == "" {
		if template, err = c.withRootfs(ctx, template, owner, request.Rootfs, request.RegistryAuth, deadline); err != nil {
			return nil, err
		}
	}
	template.Where = request.Placement
	if err := c.host.Prepare(ctx, template, time.Until(deadline)); err != nil {
		return nil, err
	}
	if request.TimeoutSeconds > 0 {
		sb.CreatedAt = time.Now()
		setDeadline(sb, sb.CreatedAt, request.TimeoutSeconds)
	}
	return c.start(ctx, sb, template, request.Envs)
}

// fromImage gives sb its size and rootfs, and returns what to restore, but for the image.
func (c *Control) fromImage(_ context.Context, sb *store.Sandbox, request api.CreateRequest) (host.Template, error) {
	size, err := FindShape(request.Shape)
	if request.ColdBoot {
		return host.Template{}, invalid("a cold boot needs a snapshot to boot from; give snapshot_id")
	}
	setSize(sb, size, cmp.Or(request.Rootfs, api.DefaultRootfs), request.DiskMiB)
	return templateOf("", size, request.DiskMiB), err
}

func setSize(sb *store.Sandbox, size api.Shape, image string, diskMiB int) {
	sb.Shape, sb.VCPU, sb.MemMiB, sb.Rootfs, sb.DiskMiB = size.ID, size.VCPU, size.MemMiB, image, cmp.Or(diskMiB, size.DefaultDiskMiB)
	sb.CPUMillis = cpuMillisOf(size)
}

// start records sb, and gives it a VM.
func (c *Control) start(ctx context.Context, sb *store.Sandbox, template host.Template, env map[string]string) (*store.Sandbox, error) {
	unlock, err := c.add(ctx, api.StatusCreating, env, sb)
	if err != nil {
		return nil, err
	}
	defer unlock()
	started, err := c.startAll(ctx, template, env, host.Traffic{}, sb)
	if err != nil {
		c.abandon(ctx, err, sb)
		return nil, err
	}
	return started[0], nil
}

// add completes and records new sandboxes, naming those that their owner did not.
// It returns with their locks held.
func (c *Control) add(ctx context.Context, status api.Status, env map[string]string, all ...*store.Sandbox) (unlock func(), err error) {
	plain, err := json.Marshal(env)
	if err != nil {
		return nil, err
	}
	for _, sb := range all {
		sb.ID, sb.Status, sb.Generation, sb.CreatedAt = newSandboxID(), status, 1, cmp.Or(sb.CreatedAt, time.Now())
		if sb.ExpiresAt.IsZero() {
			setExpiry(sb, sb.CreatedAt)
		}
		if len(env) > 0 {
			sb.EnvNames, sb.EnvSealed = slices.Sorted(maps.Keys(env)), c.secrets.Seal(sb.ID, plain)
		}
	}
	if unlock, err = c.locks.try(idsOf(all)...); err != nil { // nobody else knows the ids yet
		return nil, err
	}
	if err = c.store.AddSandboxes(ctx, pickName, all...); err == nil {
		return unlock, nil
	}
	unlock()
	if errors.Is(err, store.ErrNameTaken) {
		err = api.Errorf(api.ReasonConflict, "a live sandbox is already named %q; destroy it, or choose another name", all[0].Name)
	}
	return nil, err
}

func (c *Control) envOf(sb *store.Sandbox) (env map[string]string, err error) {
	if len(sb.EnvSealed) == 0 {
		return nil, nil
	}
	plain, err := c.secrets.Open(sb.ID, sb.EnvSealed)
	if err != nil {
		return nil, api.Errorf(api.ReasonInternal, "the env of sandbox %s cannot be decrypted (%v); put back the secret.key that it was created under", sb.ID, err)
	}
	return env, json.Unmarshal(plain, &env)
}

// specOf says what a VM restored from template must become, to be sb's.
func (c *Control) specOf(ctx context.Context, sb *store.Sandbox, template host.Template, env map[string]string, traffic host.Traffic) (host.Spec, error) {
	policy, err := c.policyOf(ctx, sb)
	spec := host.Spec{Template: template, Env: env, Policy: policy, Traffic: traffic}
	// A program that is being judged gets the snapshot's name, the same every time.
	// It has no CPU cap: one vCPU is its own, and throttling would only waste time.
	if sb.Kind == store.KindUser {
		spec.Hostname, spec.CPUPercent = sb.Name, sb.CPUMillis/10
	}
	if sb.DiskMiB > template.DiskMiB {
		spec.GrowToMiB = sb.DiskMiB
	}
	return spec, err
}

func idsOf(all []*store.Sandbox) (ids []string) {
	for _, sb := range all {
		ids = append(ids, sb.ID)
	}
	return ids
}

// startAll gives each new sandbox a VM, and then marks them all running at once.
func (c *Control) startAll(ctx context.Context, template host.Template, env map[string]string, traffic host.Traffic, all ...*store.Sandbox) ([]*store.Sandbox, error) {
	starts, startCtx := errgroup.WithContext(ctx)
	starts.SetLimit(c.parallel)
	vms := make([]func(*store.Sandbox), len(all))
	for i, sb := range all {
		starts.Go(func() error {
			spec, err := c.specOf(startCtx, sb, template, env, traffic)
			if err = cmp.Or(context.Cause(startCtx), err); err == nil {
				var vm host.Started
				vm, err = c.host.Start(startCtx, refOf(sb), spec)
				vms[i] = startedAs(vm)
			}
			return err
		})
	}
	if err := starts.Wait(); err != nil {
		return nil, err
	}
	ids := idsOf(all)
	started, err := c.store.Update(ctx, moveTo(api.StatusRunning, "", func(sb *store.Sandbox) { vms[slices.Index(ids, sb.ID)](sb) }), ids...)
	if err != nil {
		return nil, err
	}
	for _, sb := range started {
		c.mountDisks(ctx, sb)
		if c.listenTo(sb); template.Saved != "" {
			c.adoptProcesses(sb, false)
		}
	}
	return started, nil
}

// abandon settles sandboxes that did not start. Clients retry a refusal, so that
// leaves no trace.
func (c *Control) abandon(ctx context.Context, cause error, all ...*store.Sandbox) {
	refused := api.ReasonOf(cause) != "" || ctx.Err() != nil
	ctx = context.WithoutCancel(ctx)
	for _, sb := range all {
		if err := c.stop(ctx, refOf(sb), "did not start"); err != nil {
			c.log.Error("cannot stop an abandoned sandbox", "sandbox", sb.ID, "error", err)
		}
		if !refused {
			_ = c.fail(ctx, sb.ID, cause.Error()) // or it is settled later
		}
	}
	if refused {
		if err := c.store.ForgetSandboxes(ctx, idsOf(all)...); err != nil {
			c.log.Error("cannot forget a refused sandbox", "sandbox", all[0].ID, "error", err)
		}
	}
}
