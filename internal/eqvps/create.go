//go:build linux

package eqvps

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

const (
	modeEphemeral  = "ephemeral"
	modePersistent = "persistent"

	// The labels that hold what Mayfly has no field for.
	modeLabel   = "eqvps.mode"
	tariffLabel = "eqvps.tariff"
	idleLabel   = "eqvps.idle_timeout"

	// ownTemplate is the template to start from, for a caller who has built one.
	ownTemplate = "eqvps"
	// maxPrepareWait keeps a create inside the 70 s that the package allows.
	maxPrepareWait = 45 * time.Second
)

type createRequest struct {
	Mode        string            `json:"mode"`
	Tariff      string            `json:"tariff"`
	IdleTimeout *float64          `json:"idle_timeout"`
	TTL         *float64          `json:"ttl"`
	Env         map[string]string `json:"env"`
}

// seconds returns a field's value, or fallback if it is absent.
func seconds(field string, value *float64, fallback, most float64) (float64, error) {
	switch {
	case value == nil:
		return fallback, nil
	case *value <= 0 || *value > most:
		return 0, invalid("%s must be above 0 and at most %.0f seconds", field, most)
	}
	return *value, nil
}

func (in createRequest) translate() (api.CreateRequest, error) {
	mode, longest := cmp.Or(in.Mode, modeEphemeral), float64(maxEphemeralTTL)
	if mode == modePersistent {
		longest = maxPersistentTTL
	} else if mode != modeEphemeral {
		return api.CreateRequest{}, invalid("unknown mode %.64q; choose %s or %s", mode, modeEphemeral, modePersistent)
	}
	size, tariffErr := findTariff(cmp.Or(in.Tariff, "small"))
	ttl, ttlErr := seconds("in the "+mode+" mode, ttl", in.TTL, longest, longest)
	idle, idleErr := seconds("idle_timeout", in.IdleTimeout, defaultIdle, maxIdle)
	out := api.CreateRequest{
		Shape: size.shape, DiskMiB: size.diskMiB(), Envs: in.Env, TimeoutSeconds: int(math.Ceil(ttl)),
		Labels: map[string]string{modeLabel: mode, tariffLabel: size.name},
	}
	if mode == modeEphemeral {
		out.DestroyAfterIdleSeconds = max(int(math.Ceil(idle)), api.MinDestroyIdleSeconds)
	}
	return out, cmp.Or(tariffErr, ttlErr, idleErr)
}

func createSandbox(c *call) (any, error) {
	var rootfs string
	// This comes first, so that a wrong key is refused before the body is judged.
	if _, err := c.mayfly.Template(c.ctx, ownTemplate); err == nil {
		rootfs = ownTemplate
	} else if api.ReasonOf(err) != api.ReasonNotFound {
		return nil, err
	}
	var in createRequest
	if err := c.decode(&in, api.MaxCreateBodyBytes); err != nil {
		return nil, err
	}
	request, err := in.translate()
	if err != nil {
		return nil, err
	}
	request.Rootfs = rootfs

	// It gives up only between two refusals, when nothing has been made.
	ctx, giveUp := context.WithCancelCause(c.ctx)
	defer giveUp(nil)
	began := time.Now()
	c.mayfly.OnWait = func(status string) {
		if time.Since(began) > maxPrepareWait {
			giveUp(api.Errorf(api.ReasonPreparing, "%s", status))
		}
	}
	sb, err := c.mayfly.Create(ctx, request)
	return viewSandbox(sb), err
}
