//go:build linux

package control

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// sources lists, for each status, those that may lead to it.
var sources = map[api.Status][]api.Status{
	api.StatusRunning:    {api.StatusCreating, api.StatusForking, api.StatusPausing, api.StatusResuming, api.StatusRunning},
	api.StatusPausing:    {api.StatusRunning},
	api.StatusPaused:     {api.StatusForking, api.StatusPausing, api.StatusResuming},
	api.StatusResuming:   {api.StatusPaused, api.StatusError},
	api.StatusError:      {api.StatusResuming, api.StatusPaused, api.StatusError, api.StatusRunning, api.StatusPausing},
	api.StatusFailed:     {api.StatusCreating, api.StatusForking, api.StatusRunning, api.StatusPausing},
	api.StatusDestroying: live(),
	api.StatusDestroyed:  live(),
}

func live() []api.Status { return slices.DeleteFunc(api.Statuses(), api.Status.Ended) }

// moveTo changes a record's status, with what goes with that, and then has also edit it.
func moveTo(to api.Status, reason string, also ...func(*store.Sandbox)) store.Change {
	return func(sb *store.Sandbox, now time.Time) error {
		if !slices.Contains(sources[to], sb.Status) {
			return store.ErrWrongStatus
		}
		switch from := sb.Status; {
		case to == api.StatusRunning && from == api.StatusResuming:
			sb.ResumedAt = now
		case to == api.StatusRunning && (from == api.StatusCreating || from == api.StatusForking):
			sb.Spawn = now.Sub(sb.CreatedAt)
		case to == api.StatusPaused && from != api.StatusResuming:
			sb.PausedAt = now
		}
		if to == api.StatusRunning {
			sb.Saved, sb.RunningAt = "", cmp.Or(sb.RunningAt, now)
		}
		if to != api.StatusRunning && to != api.StatusPausing {
			sb.IP = ""
		}
		sb.Status, sb.StatusReason = to, reason
		for _, edit := range also {
			edit(sb)
		}
		return nil
	}
}

// update changes one record. The caller holds its lock.
func (c *Control) update(ctx context.Context, id string, change store.Change) (*store.Sandbox, error) {
	updated, err := c.store.Update(ctx, change, id)
	if len(updated) == 0 {
		return nil, err
	}
	sb := updated[0]
	if err == nil && sb.Status.Ended() {
		c.activity.forget(id)
	}
	if err == nil && (sb.Status.Ended() || sb.Status == api.StatusPaused) {
		c.commands.freeAll(refOf(sb))
	}
	return sb, err
}

func (c *Control) move(ctx context.Context, id string, to api.Status, reason string, also ...func(*store.Sandbox)) (*store.Sandbox, error) {
	return c.update(ctx, id, moveTo(to, reason, also...))
}

// stoppedAt has a move end the charging at an earlier time, unless that is zero.
func stoppedAt(at time.Time) func(*store.Sandbox) {
	return func(sb *store.Sandbox) { sb.StoppedAt = at }
}

// startedAs has a move to running take the address of a VM that has just started, and charge from when its commands began.
func startedAs(vm host.Started) func(*store.Sandbox) {
	began := time.Now().Add(-vm.Ran)
	return func(sb *store.Sandbox) { sb.IP, sb.Host, sb.StartedAt = vm.Address, vm.Host, began }
}

func refOf(sb *store.Sandbox) host.Ref { return host.Ref{ID: sb.ID, Generation: sb.Generation} }

// nextRef names the VM that a resume or a rollback starts. The record takes its
// generation only once it runs, so until then it is a stray.
func nextRef(sb *store.Sandbox) host.Ref { return host.Ref{ID: sb.ID, Generation: sb.Generation + 1} }

// need refuses a sandbox whose status is none of those given.
func need(sb *store.Sandbox, statuses ...api.Status) error {
	if sb.Kind != store.KindUser {
		return api.Errorf(api.ReasonConflict, "sandbox %s is the judge's, and can only be destroyed", sb.ID)
	}
	if slices.Contains(statuses, sb.Status) {
		return nil
	}
	return wrongStatus(sb, statuses[0])
}

func wrongStatus(sb *store.Sandbox, wanted api.Status) error {
	switch sb.Status {
	case api.StatusFailed:
		return api.Errorf(api.ReasonConflict, "sandbox %s has failed: %s; create a new one", sb.ID, sb.StatusReason)
	case api.StatusError:
		if sb.Durable != "" || strings.HasPrefix(sb.StatusReason, reasonStranded) {
			return api.Errorf(api.ReasonConflict, "sandbox %s is not running: %s", sb.ID, sb.StatusReason)
		}
		return api.Errorf(api.ReasonConflict, "sandbox %s is not running, because its last resume failed: %s", sb.ID, sb.StatusReason)
	}
	status, remedy := string(sb.Status), ""
	if sb.StatusReason != "" {
		status += " (" + sb.StatusReason + ")"
	}
	if sb.Status == api.StatusPaused {
		remedy = "; resume it to use it"
	}
	return api.Errorf(api.ReasonConflict, "sandbox %s is %s, not %s%s", sb.ID, status, wanted, remedy)
}
