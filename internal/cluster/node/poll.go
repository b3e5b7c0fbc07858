//go:build linux

package node

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/internal/bucket"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/version"
)

// Order is what the database says of a host, as read after that host's last report.
type Order struct {
	// Reported is the epoch of that report, and Epoch the database's. If they differ, the host has been given up on.
	Reported, Epoch int64
	// From is that report's Now. Lease is zero unless the database has noted the host as heard since.
	From    Stamp
	Lease   time.Duration
	Drained bool
	Bucket  bucket.Config
	Peers   Peers
}

// Peers are the members of a host's private networks that are on other hosts, as of a time of the database's.
type Peers struct {
	All  []host.Remote
	AsOf time.Time
}

// Report is a host's present state.
type Report struct {
	Epoch int64
	Now   Stamp
	host.Offer
	Facts
	Labels  map[string]string
	Leaving bool
	// Adopted has those of Sandboxes that lack their policies.
	Sandboxes, Adopted []host.Ref
}

// Facts are the part of a report that is kept only to be shown.
type Facts struct {
	host.Status
	Version string
}

func (n *Node) poll(ctx context.Context, order *Order) (Report, error) {
	n.polling.Lock()
	defer n.polling.Unlock()
	if order != nil {
		if err := n.obey(context.WithoutCancel(ctx), *order); err != nil {
			n.log.Error("cannot do as the cluster says", "error", err)
		}
	}
	report := Report{Now: now(), Offer: n.host.Offer(), Facts: Facts{n.host.Status(), version.Version}, Labels: n.labels, Sandboxes: n.host.Sandboxes()}
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(n.adopted, func(ref host.Ref, _ bool) bool { return !slices.Contains(report.Sandboxes, ref) })
	report.Epoch, report.Leaving, report.Adopted = n.membership.Epoch, n.leaving, slices.Collect(maps.Keys(n.adopted))
	return report, nil
}

func (n *Node) obey(ctx context.Context, order Order) error {
	n.mu.Lock()
	m := n.membership
	n.mu.Unlock()
	if order.Reported != m.Epoch { // it is from a replica that has fallen behind
		return nil
	}
	if order.Epoch != m.Epoch {
		n.endAll(ctx)
	}
	if changed := !reflect.DeepEqual(m.Bucket, order.Bucket); changed || order.Epoch != m.Epoch {
		b, err := bucket.Open(order.Bucket)
		if err != nil {
			return err
		}
		m.Epoch, m.Bucket = order.Epoch, order.Bucket
		if err := m.Save(n.host.DataDir); err != nil {
			return err
		}
		if changed {
			n.host.UseBucket(b)
		}
	}
	n.mu.Lock()
	n.membership.Epoch, n.membership.Bucket = m.Epoch, m.Bucket
	if order.Drained && n.leaving {
		select {
		case <-n.drained:
		default:
			close(n.drained)
		}
	}
	n.mu.Unlock()
	return errors.Join(n.setPeers(order.Peers), n.renew(lease{order.From, order.Lease}))
}

// endAll is for a host that was given up on. Its sandboxes may be running elsewhere by now.
func (n *Node) endAll(ctx context.Context) {
	n.mu.Lock()
	refs := slices.Collect(maps.Keys(n.turns)) // some of which may be starting
	n.mu.Unlock()
	var ends sync.WaitGroup
	for _, ref := range append(refs, n.host.Sandboxes()...) {
		n.log.Warn("ending a sandbox's VM, since this host was given up on", "sandbox", ref.ID)
		ends.Go(func() {
			_, _ = n.host.Stop(ctx, ref, "was lost with its host") // first, so that a capture of it does not hold this up
			_, _ = n.stop(ctx, ref, "was lost with its host")
		})
	}
	ends.Wait()
}

func (n *Node) setPeers(peers Peers) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	// One from far ahead is of a database whose clock has since been put back.
	if age := n.peersAsOf.Sub(peers.AsOf); peers.AsOf.IsZero() || (age > 0 && age < time.Minute) {
		return nil
	}
	n.peersAsOf = peers.AsOf
	return n.host.SetRemotes(peers.All)
}
