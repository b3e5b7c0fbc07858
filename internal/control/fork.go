//go:build linux

package control

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// mergeWait is in place of the caller's patience once a running sandbox has been
// captured for it: a retry would only begin again.
const mergeWait = 30 * time.Minute

// Fork makes copies of a running or paused sandbox: all that were asked for, or
// none. They share one saved state. wait is as for Create.
func (c *Control) Fork(ctx context.Context, owner, id string, request api.ForkRequest, wait time.Duration) (api.Forked, error) {
	done, err := c.once(ctx, owner, request.IdempotencyKey, []any{id, request}, func(origin store.Origin) ([]*store.Sandbox, error) {
		return c.fork(ctx, owner, id, origin, request, wait)
	})
	if err != nil {
		return api.Forked{}, err
	}
	forked := api.Forked{Sandbox: c.view(done[0])}
	for _, child := range done {
		forked.Children = append(forked.Children, c.view(child))
	}
	return forked, nil
}

func (c *Control) fork(ctx context.Context, owner, id string, origin store.Origin, request api.ForkRequest, wait time.Duration) ([]*store.Sandbox, error) {
	if err := cmp.Or(checkFork(request), c.checkHost(ctx, request.Placement)); err != nil {
		return nil, err
	}
	source, unlock, err := c.holdOwn(ctx, owner, id)
	if err != nil {
		return nil, err
	}
	defer unlock()
	children, env, err := c.planFork(ctx, source, request, wait)
	if err != nil {
		return nil, err
	}
	for _, child := range children {
		child.Origin = origin
	}
	unlockChildren, err := c.add(ctx, api.StatusForking, env, children...)
	if err != nil {
		return nil, err
	}
	defer unlockChildren()
	template := savedTemplate(children[0], false)
	template.Where.HostID = request.HostID
	defer c.releaseLater(template.Saved)
	if source.Status == api.StatusRunning {
		c.activity.touch(source.ID, 0)
		err = c.host.Save(context.WithoutCancel(ctx), refOf(source), template.Saved, false)
	}
	var traffic host.Traffic
	if err == nil {
		traffic, err = c.trafficOf(ctx, source, false)
		traffic = host.Traffic{Known: traffic.Known} // their guests remember the same answers
	}
	unlock() // the children's records keep the saved state from here on

	var done []*store.Sandbox
	if err == nil && request.StartPaused && !traffic.IsZero() {
		err = c.store.SetTraffic(ctx, traffic, 0, idsOf(children)...)
	}
	if err == nil && request.StartPaused {
		done, err = c.store.Update(ctx, moveTo(api.StatusPaused, ""), idsOf(children)...)
		c.later(taskUpload, owner, template.Saved)
	} else if err == nil {
		if err = c.host.Prepare(ctx, template, mergeWait); err == nil {
			done, err = c.startAll(ctx, template, env, traffic, children...)
		}
	}
	if err != nil {
		c.abandon(ctx, err, children...)
		return nil, err
	}
	return done, nil
}

func checkFork(request api.ForkRequest) error {
	switch {
	case request.Count < 0 || request.Count > api.MaxForkCount:
		return invalid("count must be between 1 and %d", api.MaxForkCount)
	case request.Count > 1 && request.Name != "":
		return invalid("name is for a single child; with count, leave it out")
	}
	return cmp.Or(checkName(request.Name), checkTimeoutSeconds(request.TimeoutSeconds, request.TimeoutMinutes != nil && *request.TimeoutMinutes != 0))
}

// planFork describes the children, and refuses early what would fail late.
func (c *Control) planFork(ctx context.Context, source *store.Sandbox, request api.ForkRequest, wait time.Duration) (children []*store.Sandbox, env map[string]string, err error) {
	child := store.Sandbox{
		Owner: source.Owner, Kind: store.KindUser, Name: request.Name, ForkedFrom: source.ID, Saved: source.Saved, StartsPaused: request.StartPaused,
		Shape: source.Shape, VCPU: source.VCPU, CPUMillis: source.CPUMillis, MemMiB: source.MemMiB, DiskMiB: source.DiskMiB, Rootfs: source.Rootfs, Region: source.Region,
		Labels: merged(source.Labels, request.Labels), Lifetime: source.Lifetime, SSHKeys: source.SSHKeys, Mounts: source.Mounts, Host: source.Host,
		Egress: source.Egress, Networks: source.Networks, BandwidthQuota: c.networking.Quota, Ingress: source.Ingress, IngressTokenRequired: source.IngressTokenRequired,
	}
	if child.NodeSelector = source.NodeSelector; len(request.NodeSelector) > 0 {
		child.NodeSelector = request.NodeSelector
	}
	if source.Status != api.StatusRunning && source.Saved == source.Durable {
		child.Durable, child.DurableAt = source.Durable, source.DurableAt
	}
	if len(request.Egress) > 0 {
		if child.Egress, err = c.rulesFor(request.Egress); err != nil {
			return nil, nil, err
		}
	}
	if len(request.SSHKeys) > 0 {
		if child.SSHKeys, err = withKeys(nil, request.SSHKeys); err != nil {
			return nil, nil, err
		}
	}
	editIngress(&child, request.IngressEnabled, request.IngressTokenRequired)
	override(&child.TimeoutMinutes, request.TimeoutMinutes)
	if request.TimeoutSeconds > 0 {
		setDeadline(&child, time.Now(), request.TimeoutSeconds)
	} else if source.TimeoutMinutes == 0 && request.TimeoutMinutes == nil {
		child.ExpiresAt = source.ExpiresAt // from timeout_seconds, if any
	}
	hasDeadline := !child.ExpiresAt.IsZero()
	child.SigtermBeforeExpiry = child.SigtermBeforeExpiry && (child.TimeoutMinutes > 0 || hasDeadline)
	override(&child.SigtermBeforeExpiry, request.SigtermBeforeExpiry)
	override(&child.AutoPauseAfterSeconds, request.AutoPauseAfterSeconds)
	override(&child.DestroyAfterIdleSeconds, request.DestroyAfterIdleSeconds)
	if env = request.Envs; len(env) == 0 {
		env, err = c.envOf(source)
	}
	env = merged(env, request.AddEnvs)
	if err := cmp.Or(checkLifetime(child.Lifetime, hasDeadline), checkEnv("envs", env), checkLabels(child.Labels), need(source, api.StatusRunning, api.StatusPaused), err); err != nil {
		return nil, nil, err
	}
	count := max(request.Count, 1)
	if err := c.store.Admit(ctx, child.Owner, store.FootprintOf(slices.Repeat([]*store.Sandbox{&child}, count)...), true); err != nil {
		return nil, nil, err
	}
	if !request.StartPaused {
		err = c.host.CheckRoom(ctx, count, source.MemMiB)
	}
	if source.Status == api.StatusRunning {
		child.Saved = host.NewSaveName()
	} else if request.StartPaused {
		err = c.host.CheckSaved(ctx, source.Saved)
	} else if err == nil {
		template := savedTemplate(&child, false)
		template.Where.HostID = request.HostID
		err = c.host.Prepare(ctx, template, wait)
	}
	for range count {
		children = append(children, new(child))
	}
	return children, env, ownState(source, err)
}
