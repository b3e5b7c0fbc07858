//go:build linux

package eqvps

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

// An id is Mayfly's, with EQVPS's prefix.
const ourPrefix, theirPrefix = "sb-", "sb_"

// states has those that EQVPS names otherwise.
var states = map[api.Status]string{
	api.StatusCreating: "starting", api.StatusForking: "starting", api.StatusError: "paused",
	api.StatusDestroying: "deleting", api.StatusDestroyed: "deleted", api.StatusFailed: "deleted",
}

type sandboxView struct {
	ID          string    `json:"id"`
	State       string    `json:"state"`
	Mode        string    `json:"mode"`
	Tariff      string    `json:"tariff"`
	EnvKeys     []string  `json:"env_keys"`
	IdleTimeout int       `json:"idle_timeout,omitempty"`
	CreatedAt   api.Time  `json:"created_at"`
	ExpiresAt   *api.Time `json:"expires_at"`
}

func viewSandbox(sb api.Sandbox) sandboxView {
	return sandboxView{
		ID: strings.Replace(sb.ID, ourPrefix, theirPrefix, 1), State: cmp.Or(states[sb.Status], string(sb.Status)),
		Mode: cmp.Or(sb.Labels[modeLabel], modePersistent), Tariff: cmp.Or(sb.Labels[tariffLabel], sb.Shape),
		EnvKeys: append([]string{}, sb.Envs...), IdleTimeout: cmp.Or(sb.DestroyAfterIdleSeconds, heldIdleTimeout(sb)),
		CreatedAt: sb.CreatedAt, ExpiresAt: sb.ExpiresAt,
	}
}

// inSandbox finds the sandbox that the path names, which also checks the key. Mayfly
// gives one status for several states, which EQVPS tells apart.
func inSandbox(answer func(*call) (any, error)) func(*call) (any, error) {
	return func(c *call) (_ any, err error) {
		id := c.r.PathValue("id")
		if rest, ok := strings.CutPrefix(id, theirPrefix); ok {
			id = ourPrefix + rest
		}
		if c.sandbox, err = c.mayfly.Get(c.ctx, id); err != nil {
			return nil, missing("sandbox", err)
		}
		if err := gone(c.sandbox); err != nil {
			return nil, err
		}
		result, err := answer(c)
		refusal, ok := errors.AsType[*api.Error](err)
		if !ok || refusal.Errno != "" || (refusal.Reason != api.ReasonConflict && refusal.Reason != api.ReasonGuestUnreachable) {
			return result, err
		}
		if now, getErr := c.mayfly.Get(c.ctx, id); getErr == nil && gone(now) != nil {
			return nil, gone(now)
		}
		if refusal.Reason == api.ReasonConflict {
			err = failf(http.StatusConflict, "sandbox_paused", "%v", err)
		}
		return nil, err
	}
}

// gone returns the error for a sandbox that has ended, or is about to.
func gone(sb api.Sandbox) error {
	id := viewSandbox(sb).ID
	switch sb.Status {
	case api.StatusDestroying, api.StatusDestroyed:
		return failf(http.StatusNotFound, "sandbox_not_found", "sandbox %s was deleted (%s); create another", id, cmp.Or(sb.StatusReason, "on request"))
	case api.StatusFailed:
		return failf(http.StatusGone, "sandbox_deleted", "sandbox %s has failed (%s); create another", id, sb.StatusReason)
	}
	return nil
}

func getSandbox(c *call) (any, error) { return viewSandbox(c.sandbox), nil }

func killSandbox(c *call) (any, error) {
	sb, err := c.mayfly.Destroy(c.ctx, c.sandbox.ID)
	return viewSandbox(sb), err
}

// listSandboxes leaves out those of other clients, which a script that kills all that it sees would end.
func listSandboxes(c *call) (any, error) {
	live := slices.DeleteFunc(api.Statuses(), func(s api.Status) bool { return s.Ended() || s == api.StatusDestroying })
	all, err := c.mayfly.List(c.ctx, client.ListOptions{Statuses: live})
	views := []sandboxView{}
	for _, sb := range all {
		if sb.Labels[modeLabel] != "" {
			views = append(views, viewSandbox(sb))
		}
	}
	return list[sandboxView]{views}, err
}

// usageView has null for what Mayfly does not know. Its credits are not dollars, so those are 0.
type usageView struct {
	RunningSeconds int64    `json:"running_seconds"`
	CPUSeconds     *float64 `json:"cpu_seconds"`
	EgressBytes    int64    `json:"egress_bytes"`
	PricePerHour   float64  `json:"price_usd_per_hour"`
	Billed         float64  `json:"billed_usd"`
	EstimatedTotal float64  `json:"estimated_total_usd"`
}

func getUsage(c *call) (any, error) {
	traffic, err := c.mayfly.Bandwidth(c.ctx, c.sandbox.ID)
	return usageView{RunningSeconds: c.sandbox.RunningSeconds, EgressBytes: traffic.UsedBytes}, err
}

// between returns the seconds from start to end, or until now if there is no end yet.
func between(start api.Time, end *api.Time) float64 {
	end = cmp.Or(end, &api.Time{Time: time.Now()})
	return float64(max(0, end.Sub(start.Time).Milliseconds())) / 1000
}
