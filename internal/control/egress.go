//go:build linux

package control

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/network/rules"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// Networking is what the operator has set.
type Networking struct {
	// Presets is called at each use, so that they can be changed.
	Presets func() (rules.Presets, error)
	// DefaultEgress is for a sandbox that is given no rules.
	DefaultEgress []string
	// Quota is each new sandbox's, in bytes. Zero is unmetered.
	Quota int64
	// URLOf returns the template of a sandbox's URLs.
	URLOf func(id string) string
	// Dial connects to an address that a user has chosen, unless that is private.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// needNetwork refuses what a host with no network could only pretend to do.
func (c *Control) needNetwork() error {
	if why := c.host.Status().NoNetwork; why != "" {
		return api.Errorf(api.ReasonNotImplemented, "sandboxes have no network here, so only the rule %s is accepted: %s", api.EgressNone, why)
	}
	return nil
}

// rulesFor checks the rules of a request. With none, it returns the default.
func (c *Control) rulesFor(given []string) ([]string, error) {
	lack := c.needNetwork()
	if len(given) == 0 {
		if given = c.networking.DefaultEgress; lack != nil {
			given = []string{api.EgressNone}
		}
	}
	normal, err := rules.Normalize(given, c.networking.Presets)
	if err != nil || slices.Contains(normal, api.EgressNone) {
		return normal, err
	}
	return normal, lack
}

// Presets lists the operator's presets.
func (c *Control) Presets() (api.Presets, error) {
	presets, err := c.networking.Presets()
	fallback, defaultErr := c.rulesFor(nil)
	version := sha256.Sum256(fmt.Append(nil, presets)) // fmt sorts a map
	return api.Presets{Version: fmt.Sprintf("%x", version[:6]), Presets: presets, Default: append([]string{}, fallback...)}, cmp.Or(err, defaultErr)
}

func (c *Control) policyOf(ctx context.Context, sb *store.Sandbox) (host.Policy, error) {
	policy := host.Policy{Egress: sb.Egress, Quota: sb.BandwidthQuota}
	policy.ID, policy.Name, policy.Networks = sb.ID, sb.Name, map[string]string{}
	for _, id := range sb.Networks {
		network, err := c.store.Network(ctx, sb.Owner, id)
		if err != nil {
			return policy, err
		}
		policy.Networks[id] = network.Name
	}
	return policy, nil
}

// changePolicy edits a live sandbox's record, and returns once its VM, if it has one,
// goes by that. After a crash in between, the next start sees to it, or in a cluster a job.
func (c *Control) changePolicy(ctx context.Context, owner, id string, edit func(*store.Sandbox) error) error {
	_, unlock, err := c.holdOwn(ctx, owner, id)
	if err != nil {
		return err
	}
	defer unlock()
	if ctx = context.WithoutCancel(ctx); c.fleet != nil {
		if err := c.jobs.Add(ctx, store.Job{Task: taskConfigure, ID: id}); err != nil {
			return err
		}
	}
	sb, err := c.update(ctx, id, func(sb *store.Sandbox, _ time.Time) error {
		if err := need(sb, api.StatusRunning, api.StatusPaused, api.StatusError); err != nil {
			return err
		}
		return edit(sb)
	})
	if err != nil || sb.Status != api.StatusRunning {
		return err
	}
	return c.configure(ctx, sb)
}

func (c *Control) configure(ctx context.Context, sb *store.Sandbox) error {
	policy, err := c.policyOf(ctx, sb)
	if err != nil {
		return err
	}
	return c.host.Configure(ctx, refOf(sb), policy)
}

// Egress returns a sandbox's rules.
func (c *Control) Egress(ctx context.Context, owner, id string) (api.Egress, error) {
	sb, err := c.Get(ctx, owner, id)
	return api.Egress{ID: sb.ID, Egress: sb.Egress}, err
}

// SetEgress replaces a sandbox's rules. They are in force when it returns.
func (c *Control) SetEgress(ctx context.Context, owner, id string, given []string) (api.Egress, error) {
	normal, err := c.rulesFor(given)
	if err == nil {
		err = c.changePolicy(ctx, owner, id, func(sb *store.Sandbox) error {
			sb.Egress = normal
			return nil
		})
	}
	return api.Egress{ID: id, Egress: normal}, err
}

// reconnect gives adopted VMs their policies, and the records their addresses.
func (c *Control) reconnect(ctx context.Context, running []*store.Sandbox) (err error) {
	policies := map[host.Ref]host.Policy{}
	for _, sb := range running {
		if policies[refOf(sb)], err = c.policyOf(ctx, sb); err != nil {
			return err
		}
	}
	addresses, err := c.machine.Reconfigure(ctx, policies)
	if err != nil {
		c.log.Error("cannot put every sandbox's network rules in force", "error", err)
	}
	for _, sb := range running {
		if address := addresses[refOf(sb)]; address != sb.IP {
			if _, err := c.update(ctx, sb.ID, func(sb *store.Sandbox, _ time.Time) error { sb.IP = address; return nil }); err != nil {
				c.log.Error("cannot record a sandbox's address", "sandbox", sb.ID, "error", err)
			}
		}
	}
	return nil
}
