//go:build linux

package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/network"
)

// trafficFile, in a VM's directory, is its port's.
const trafficFile = "traffic.json"

// openNetwork lets a host that cannot have one run its sandboxes without.
func (h *Host) openNetwork(id string) {
	var err error
	if h.NoNetwork {
		h.noNetwork = "the server has --no-network"
	} else if h.network, err = network.Open(id, h.Network, h.Log); err != nil {
		h.noNetwork = err.Error()
		h.Log.Warn("sandboxes have no network", "error", err)
	}
	if h.network == nil {
		network.Dismantle(id) // or adopted VMs would keep rules that nobody can change
	}
}

// plug gives a VM its port, by Connect or Adopt.
func (h *Host) plug(v *vm, how func(*network.Network, *os.File, string, string) (*network.Port, error)) error {
	if h.network == nil {
		return nil
	}
	namespace, tap, err := v.Network()
	if err != nil {
		return err
	}
	defer namespace.Close()
	v.port, err = how(h.network, namespace, tap, v.path(trafficFile))
	return err
}

func (v *vm) address() string {
	if v.port == nil {
		return ""
	}
	return v.port.Address().String()
}

// Address returns that of a sandbox's VM, if it has one.
func (h *Host) Address(ref Ref) (address string) {
	if v, gone := h.find(ref); gone == nil {
		address = v.address()
	}
	return address
}

func (v *vm) logs() Logs {
	said := v.Logs()
	return Logs{Console: said.Console, Monitor: said.Monitor}
}

func (v *vm) traffic() (t Traffic) {
	if v.port != nil {
		t = v.port.Traffic()
	}
	return t
}

// Configure puts a policy in force for a sandbox's VM.
func (h *Host) Configure(ctx context.Context, ref Ref, policy Policy) error {
	v, err := h.find(ref)
	if err != nil || v.port == nil {
		return err
	}
	if err := h.configure(v, policy); err != nil {
		return fmt.Errorf("put the network's rules in force: %w", err)
	}
	h.raiseOldNIC(ctx, v, policy)
	return nil
}

func (h *Host) configure(v *vm, policy Policy) error {
	return h.network.Configure(map[*network.Port]Policy{v.port: policy})
}

// Reconfigure is Configure for all the VMs that were adopted, which have no resolver or
// proxy until then. It returns their addresses.
func (h *Host) Reconfigure(_ context.Context, policies map[Ref]Policy) (map[Ref]string, error) {
	addresses, ports := map[Ref]string{}, map[*network.Port]Policy{}
	for ref, policy := range policies {
		if v, gone := h.find(ref); gone == nil && v.port != nil {
			addresses[ref], ports[v.port] = v.address(), policy
		}
	}
	if len(ports) == 0 {
		return addresses, nil
	}
	return addresses, h.network.Configure(ports)
}

// raiseOldNIC does for a guest whose agent predates networks what later agents have
// done before their snapshot. The one image of that time has busybox.
func (h *Host) raiseOldNIC(ctx context.Context, v *vm, policy Policy) {
	if (v.Origin != nil && v.Origin.Agent == h.agent.digest) || (slices.Contains(policy.Egress, api.EgressNone) && len(policy.Networks) == 0) {
		return
	}
	if errors.Is(v.agent.Require(ctx, protocol.OpRaiseNIC), errors.ErrUnsupported) {
		const script = `echo 1 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6; [ -e /etc/resolv.conf ] || printf %s "$2" >/etc/resolv.conf
			busybox ip address add "$0" dev eth0; busybox ip link set eth0 up; busybox ip route add default via "$1"`
		_ = v.rehearse(ctx, "sh", "-c", script, protocol.GuestPrefix, protocol.GatewayAddress, protocol.ResolvConf) // its user may have removed anything
	}
}

// Traffic returns a sandbox's record, if its VM has a port. With clearLog, it first empties the log.
func (h *Host) Traffic(_ context.Context, ref Ref, clearLog bool) (t Traffic, found bool, _ error) {
	v, gone := h.find(ref)
	if found = gone == nil && v.port != nil; found {
		if clearLog {
			v.port.ClearLog()
		}
		t = v.port.Traffic()
	}
	return t, found, nil
}

// Quiet returns how long a sandbox's VM has sent and received nothing.
func (h *Host) Quiet(_ context.Context, ref Ref) (time.Duration, error) {
	v, err := h.find(ref)
	if err != nil {
		return 0, err
	}
	var last time.Time
	if v.port != nil {
		last = v.port.LastActive()
	}
	return time.Since(last), nil
}
