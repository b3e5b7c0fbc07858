//go:build linux

package control

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

const networkPrefix = "net-"

func viewNetwork(n *store.Network, members int) api.Network {
	return api.Network{ID: n.ID, Name: n.Name, CreatedAt: api.Time{Time: n.CreatedAt}, MemberCount: members}
}

// CreateNetwork makes a private network.
func (c *Control) CreateNetwork(ctx context.Context, owner, name string) (api.Network, error) {
	n := &store.Network{ID: networkPrefix + strings.ToLower(ulid.Make().String()), Owner: owner, Name: name, CreatedAt: time.Now()}
	if looksLikeID := strings.HasPrefix(name, networkPrefix) && len(name) == len(n.ID); looksLikeID || len(name) > api.MaxNetworkNameBytes || !dnsLabel.MatchString(name) {
		return api.Network{}, invalid("name %.100q is not valid; use up to %d lower-case letters, digits and inner dashes, and nothing like an id", name, api.MaxNetworkNameBytes)
	}
	if err := c.needNetwork(); err != nil {
		return api.Network{}, err
	}
	switch err := c.store.AddNetwork(ctx, n); {
	case errors.Is(err, store.ErrNameTaken):
		return api.Network{}, api.Errorf(api.ReasonConflict, "a network is already named %q; use it, or choose another name", name)
	case errors.Is(err, store.ErrTooMany):
		return api.Network{}, api.Errorf(api.ReasonConflict, "there are %d networks, which is the limit; delete one", api.MaxNetworks)
	default:
		return viewNetwork(n, 0), err
	}
}

func (c *Control) findNetwork(ctx context.Context, owner, idOrName string) (*store.Network, error) {
	n, err := c.store.Network(ctx, owner, idOrName)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.ReasonNotFound, "no network has the id or name %.100q; list them to find it", idOrName)
	}
	return n, err
}

// Networks returns a page of an owner's networks, newest first, and how many there are.
func (c *Control) Networks(ctx context.Context, owner string, limit, offset int) (page []api.Network, total int, err error) {
	all, members, err := c.store.Networks(ctx, owner)
	for _, n := range window(all, limit, offset) {
		page = append(page, viewNetwork(n, members[n.ID]))
	}
	return page, len(all), err
}

// Network describes a network, with its members.
func (c *Control) Network(ctx context.Context, owner, idOrName string) (api.Network, error) {
	n, err := c.findNetwork(ctx, owner, idOrName)
	if err != nil {
		return api.Network{}, err
	}
	members, err := c.store.Members(ctx, n.ID)
	described := viewNetwork(n, len(members))
	for _, sb := range members {
		described.Members = append(described.Members, api.NetworkMember{SandboxID: sb.ID, Name: sb.Name, Status: sb.Status, IP: sb.IP})
	}
	return described, err
}

// DeleteNetwork deletes a network that has no live members.
func (c *Control) DeleteNetwork(ctx context.Context, owner, idOrName string) error {
	n, err := c.findNetwork(ctx, owner, idOrName)
	if err == nil {
		err = c.store.DeleteNetwork(ctx, owner, n.ID)
	}
	if errors.Is(err, store.ErrInUse) {
		return api.Errorf(api.ReasonConflict, "network %s has members; detach or destroy them first", n.Name)
	}
	return err
}

var errTooManyNetworks = invalid("a sandbox can be in at most %d networks", api.MaxNetworksPerSandbox)

// networkIDs finds the networks that a create names.
func (c *Control) networkIDs(ctx context.Context, owner string, refs []api.NetworkRef) (ids []string, _ error) {
	if len(refs) > api.MaxNetworksPerSandbox {
		return nil, errTooManyNetworks
	}
	for _, ref := range refs {
		n, err := c.findNetwork(ctx, owner, ref.ID)
		if err == nil {
			err = c.needNetwork()
		}
		if err != nil {
			return nil, err
		}
		if !slices.Contains(ids, n.ID) {
			ids = append(ids, n.ID)
		}
	}
	return ids, nil
}

// Attach puts a sandbox in a network, unless it is there.
func (c *Control) Attach(ctx context.Context, owner, id string, network api.NetworkRef) error {
	found, err := c.networkIDs(ctx, owner, []api.NetworkRef{network})
	if err != nil {
		return err
	}
	return c.changePolicy(ctx, owner, id, func(sb *store.Sandbox) error {
		if !slices.Contains(sb.Networks, found[0]) {
			sb.Networks = append(sb.Networks, found[0])
		}
		if len(sb.Networks) > api.MaxNetworksPerSandbox {
			return errTooManyNetworks
		}
		return nil
	})
}

// Detach takes a sandbox out of a network, if it is there, and cuts its connections in that.
func (c *Control) Detach(ctx context.Context, owner, id, network string) error {
	n, err := c.findNetwork(ctx, owner, network)
	if err != nil {
		return err
	}
	return c.changePolicy(ctx, owner, id, func(sb *store.Sandbox) error {
		sb.Networks = slices.DeleteFunc(sb.Networks, func(other string) bool { return other == n.ID })
		return nil
	})
}

// ByAddress describes the sandbox that has an address.
func (c *Control) ByAddress(ctx context.Context, owner, ip string) (api.Sandbox, error) {
	if address, err := netip.ParseAddr(ip); err != nil || !address.Is4() {
		return api.Sandbox{}, invalid("%.64q is not an IPv4 address", ip)
	}
	sb, err := c.store.SandboxAt(ctx, owner, ip)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.ReasonNotFound, "no running sandbox has the address %s", ip)
	}
	return c.viewOf(sb, err)
}
