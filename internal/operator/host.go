//go:build linux

package operator

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/bucket"
	"github.com/mayfly-vm/mayfly/internal/cluster/node"
	"github.com/mayfly-vm/mayfly/internal/cluster/wire"
	"github.com/mayfly-vm/mayfly/internal/network/rules"
)

type hostOptions struct {
	machineOptions
	join, token, name string
	listen, advertise string
	labels            map[string]string
	drainOnStop       time.Duration
}

func hostCommand() *cobra.Command {
	var o hostOptions
	cmd := &cobra.Command{
		Use: "host --join URL --token TOKEN", Short: "Run sandboxes on this machine for a cluster", Args: cobra.NoArgs,
		Long: `Run sandboxes on this machine for a cluster. URL is that of any of its servers,
and TOKEN is in their join.token. Neither is needed again after the first start.

The servers connect to this machine on TCP port 7790, and other hosts on UDP port
7791. Sandboxes keep running when it stops, for as long as the cluster waits for a
silent host. To list, drain or remove hosts, see 'mayfly admin host'.`,
		Example: "  MAYFLY_JOIN_TOKEN=mfj_… mayfly host --join https://mayfly.example.net --label zone=a",
		RunE:    asDaemon(o.run),
	}
	o.addDataFlag(cmd)
	o.addCacheFlag(cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.join, "join", "", "`URL` of the cluster's API ($MAYFLY_JOIN)")
	flags.StringVar(&o.token, "token", "", "the cluster's join `token`; other users can read a command line, so prefer $MAYFLY_JOIN_TOKEN")
	flags.StringVar(&o.name, "name", "", "this host's `id` (default: the machine's name)")
	flags.StringVar(&o.listen, "listen", ":7790", "`address` for the servers' connections")
	flags.StringVar(&o.advertise, "advertise", "", "IPv4 `address` at which servers and other hosts reach this one (default: that from which it reaches the URL)")
	flags.StringToStringVar(&o.labels, "label", nil, "`key=value` for sandboxes' node_selector to match (repeatable)")
	flags.DurationVar(&o.drainOnStop, "drain-on-stop", 0, "on SIGTERM, first move its sandboxes away, for up to this long")
	flags.AddFlagSet(o.flags())
	o.network.addReachFlags(flags)
	o.building.addParallelFlag(flags, "most images to unpack at once")
	return cmd
}

func (o *hostOptions) check(ctx context.Context) error {
	o.join, o.token = strings.TrimSuffix(cmp.Or(o.join, os.Getenv("MAYFLY_JOIN")), "/"), strings.TrimSpace(cmp.Or(o.token, os.Getenv("MAYFLY_JOIN_TOKEN")))
	if err := cmp.Or(o.checkValues(), api.CheckHostLabels(o.labels)); err != nil {
		return err
	}
	own := keysDir(o.data)
	u, urlErr := url.Parse(o.join)
	advertised, addressErr := netip.ParseAddr(o.advertise)
	switch {
	case o.drainOnStop < 0:
		return errNegative
	case (o.join == "" || o.token == "") && !own.has(node.MembershipFile):
		return errors.New("give --join, the URL of one of the cluster's servers, and --token, which is in that server's join.token")
	case o.join != "" && (urlErr != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.User != nil):
		return errors.New("--join must be the URL of the cluster's API, such as https://mayfly.example.net")
	case o.advertise != "" && (addressErr != nil || !advertised.Is4() || advertised.IsUnspecified()):
		return fmt.Errorf("--advertise %.64q is not an IPv4 address", o.advertise)
	case own.has(databaseFile) && !own.has(migratedFile):
		return fmt.Errorf("%s has a server's own sandboxes, which joining would delete; move them with `mayfly admin migrate`, or if it has none that you need, move it aside or choose another --data-dir", o.data)
	case o.name != "":
		if err := api.CheckHostID(o.name); err != nil {
			return err
		}
	}
	return o.checkMachine(ctx)
}

// enrol joins the cluster. A host that has done so before goes on as it was if it cannot, so that it can look after its VMs.
func (o *hostOptions) enrol(ctx context.Context, id wire.Identity, bound netip.AddrPort, log *slog.Logger) (*node.Membership, error) {
	old, err := node.Joined(o.data)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", filepath.Join(o.data, node.MembershipFile), err)
	}
	machine, _ := os.Hostname()
	application := node.Application{Name: cmp.Or(o.name, strings.ToLower(machine)), PublicKey: id.Public}
	address := bound.Addr().Unmap()
	if o.advertise != "" {
		address = netip.MustParseAddr(o.advertise)
	}
	application.Address = netip.AddrPortFrom(address, bound.Port())
	if old != nil {
		if application.Name = old.Name; cmp.Or(o.name, old.Name) != old.Name {
			return nil, fmt.Errorf("%s is the host %s; leave out --name, or choose another --data-dir", o.data, old.Name)
		}
		if o.join == "" || o.token == "" {
			return old, nil
		}
	} else if err := api.CheckHostID(application.Name); err != nil {
		return nil, fmt.Errorf("%w, with --name", err)
	}
	join := func() (*node.Membership, error) { return node.Join(ctx, o.join, o.token, application) }
	if old == nil {
		m, err := untilAvailable(ctx, "the cluster", log, join)
		if err != nil {
			return nil, err
		}
		return m, m.Save(o.data)
	}
	m, err := join()
	if err != nil {
		log.Warn("cannot join again, so this host goes on as it last joined", "error", err)
		return old, nil
	}
	if !bytes.Equal(m.ReplicaKey, old.ReplicaKey) {
		return nil, fmt.Errorf("%s is another cluster's host, whose sandboxes joining would delete; choose another --data-dir", o.data)
	}
	m.Epoch = old.Epoch
	return m, m.Save(o.data)
}

func (o *hostOptions) run(signalled context.Context, log *slog.Logger) (err error) {
	if err := o.check(signalled); err != nil {
		return err
	}
	lock, err := lockDataDir(o.data)
	if err != nil {
		return err
	}
	defer lock.Close()
	listener, err := net.Listen("tcp4", o.listen)
	if err != nil {
		return fmt.Errorf("%w; choose another --listen", err)
	}
	defer listener.Close()
	o.announce(signalled, log)
	id, err := node.Identity(o.data)
	if err != nil {
		return err
	}
	m, err := o.enrol(signalled, id, listener.Addr().(*net.TCPAddr).AddrPort(), log)
	if err != nil {
		return err
	}
	config := &o.network.config
	config.Cluster, config.Sandboxes, config.Underlay = m.Cluster, m.Subnet, m.Address.Addr()
	b, err := bucket.Open(m.Bucket)
	if err := cmp.Or(err, rules.CheckRanges(config.Cluster, config.Opened)); err != nil {
		return err
	}
	machine, err := o.openHost(signalled, b, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, machine.Close()) }()

	ctx, stop := context.WithCancel(context.WithoutCancel(signalled))
	defer stop()
	n, err := node.New(ctx, machine, *m, o.labels, log)
	if err != nil {
		return err
	}
	log.Info("hosting", "host", m.Name, "address", m.Address, "sandboxes", m.Subnet)
	go func() {
		defer stop()
		if <-signalled.Done(); o.drainOnStop > 0 {
			o.drain(ctx, n, log)
		}
	}()
	n.Serve(ctx, listener, id)
	log.Info("stopping", "sandboxes_left_running", machine.Status().Sandboxes)
	return nil
}

// drain ends early on a second signal.
func (o *hostOptions) drain(ctx context.Context, n *node.Node, log *slog.Logger) {
	log.Info("draining before it stops", "for_up_to", o.drainOnStop)
	again, stop := untilSignal(ctx)
	defer stop()
	select {
	case <-n.Leave():
		log.Info("drained")
	case <-time.After(o.drainOnStop):
		log.Warn("not drained in time")
	case <-again.Done():
	}
}
