//go:build linux

package fleet

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/mayfly-vm/mayfly/internal/cluster/node"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// Configure puts a policy in force, on the VM's own host and on those of its peers.
func (f *Fleet) Configure(ctx context.Context, ref host.Ref, policy host.Policy) error {
	v, err := f.find(ctx, ref)
	if err != nil {
		return err
	}
	address, err := call(ctx, f, peerAt(v), node.Configure, on(ref, policy))
	if err != nil || len(v.Networks)+len(policy.Networks) == 0 {
		return repeatable(err)
	}
	return f.setMember(ctx, v, address, policy)
}

func (f *Fleet) setMember(ctx context.Context, v *store.VM, address string, policy host.Policy) error {
	affected := merged(v.Networks)
	maps.Copy(affected, policy.Networks)
	v.Name, v.Address, v.Networks = policy.Name, address, policy.Networks
	if err := f.store.SetMember(ctx, v); err != nil {
		return err
	}
	f.tellPeers(ctx, affected)
	return nil
}

// tellPeers gives each host that has a member of some networks all its peers. One that
// does not answer soon has them with its next poll.
func (f *Fleet) tellPeers(ctx context.Context, networks map[string]string) {
	const atOnce = 16
	ctx, cancel := context.WithTimeout(ctx, pingWait)
	defer cancel()
	hosts, _ := f.store.HostsIn(ctx, slices.Collect(maps.Keys(networks)))
	var calls errgroup.Group
	calls.SetLimit(atOnce)
	for _, h := range hosts {
		calls.Go(func() error {
			peers, err := f.peersOf(ctx, h.ID)
			if err != nil {
				return err
			}
			return errorOf(call(ctx, f, peerOf(h), node.SetPeers, peers))
		})
	}
	_ = calls.Wait()
}

func (f *Fleet) peersOf(ctx context.Context, hostID string) (node.Peers, error) {
	vms, asOf, err := f.store.Peers(ctx, hostID)
	if err != nil {
		return node.Peers{}, err
	}
	peers := node.Peers{AsOf: asOf}
	for _, v := range vms {
		address, addressErr := netip.ParseAddr(v.Address)
		if at, err := netip.ParseAddrPort(v.HostAddress); err == nil && addressErr == nil {
			remote := host.Remote{Address: address, Host: at.Addr()}
			remote.ID, remote.Name, remote.Networks = v.SandboxID, v.Name, v.Networks
			peers.All = append(peers.All, remote)
		}
	}
	return peers, nil
}
