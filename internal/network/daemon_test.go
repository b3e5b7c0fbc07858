//go:build linux

package network

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"testing"
	"time"
)

// daemonFlag makes the test binary one host's daemon, which a test drives over its standard streams.
const daemonFlag = "MAYFLY_TEST_NETWORK_DAEMON"

func TestMain(m *testing.M) {
	if id := os.Getenv(daemonFlag); id != "" {
		if err := rpc.Register(&Daemon{id: id, ports: map[string]*Port{}}); err != nil {
			panic(err)
		}
		jsonrpc.ServeConn(pipes{os.Stdin, os.Stdout})
		return
	}
	m.Run()
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// Daemon has exported methods and arguments because package rpc needs them.
type Daemon struct {
	id      string
	network *Network
	ports   map[string]*Port // by the guest's name
}

type Plug struct {
	Name, Namespace, State string
	Adopt                  bool
}

type none = struct{}

func (d *Daemon) Open(config Config, _ *none) (err error) {
	d.network, err = Open(d.id, config, slog.Default())
	return err
}

func (d *Daemon) Plug(plug Plug, address *string) error {
	namespace, err := os.Open(plug.Namespace)
	if err != nil {
		return err
	}
	defer namespace.Close()
	how := d.network.Connect
	if plug.Adopt {
		how = d.network.Adopt
	}
	p, err := how(namespace, testTap, plug.State)
	if err == nil {
		d.ports[plug.Name], *address = p, p.Address().String()
	}
	return err
}

func (d *Daemon) Configure(policy Policy, _ *none) error {
	return d.network.Configure(map[*Port]Policy{d.ports[policy.Name]: policy})
}

func (d *Daemon) SetRemotes(all []Remote, _ *none) error { return d.network.SetRemotes(all) }
func (d *Daemon) Lease(until time.Time, _ *none) error   { return d.network.Lease(until) }
func (d *Daemon) Sweep(none, *none) error                { return d.network.Sweep() }

func (d *Daemon) Mend(none, *none) error {
	return errors.Join(d.network.firewall.Mend(), d.network.mendOverlay())
}

// Close detaches the ports of VMs that are to run on, and otherwise closes them.
func (d *Daemon) Close(runOn bool, _ *none) error {
	for _, p := range d.ports {
		if runOn {
			p.Detach()
		} else {
			p.Close()
		}
	}
	return d.network.Close()
}

func (d *Daemon) Dismantle(none, *none) error {
	if d.network != nil {
		return fmt.Errorf("daemon %s has opened its network", d.id)
	}
	Dismantle(d.id)
	return nil
}
