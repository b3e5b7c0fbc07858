//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const (
	// farBucket is added to each request, as for a bucket in the same region.
	farBucket = 20 * time.Millisecond
	// writtenMiB of random bytes are written between two pauses.
	writtenMiB = 8
	// The records of a large cluster.
	manyHosts, eachHas = 1000, 100
)

type clusterResult struct {
	same, across, acrossFar, upload series
	// What a pause uploaded, in MiB: the first, one after nothing, and one after writtenMiB. whole is its state's size.
	first, idle, written, whole []float64
	few, many                   createCost
}

type createCost struct {
	queries int
	took    series
}

func middle(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func (r *results) measureCluster(ctx context.Context, seed *testbed.Server) (err error) {
	backends, err := testbed.StartBackends()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, backends.Close()) }()
	c, err := testbed.NewCluster(backends, seed)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	s, err := c.AddReplica()
	for _, name := range []string{"a", "b"} {
		var h *testbed.Host
		if err == nil {
			h, err = c.NewHost(name, nil)
		}
		if err == nil {
			err = h.Start()
		}
	}
	if err := errors.Join(err, s.AwaitPool(4)); err != nil {
		return err
	}
	for round := range *rounds {
		if err := r.cluster.move(ctx, c, round); err != nil {
			return err
		}
	}
	if err := errors.Join(c.Postgres.Run(c.Database, "CREATE EXTENSION pg_stat_statements"), r.cluster.few.measure(ctx, c)); err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, c.Postgres.Run(c.Database, `DELETE FROM hosts WHERE steward = 'absent'; DELETE FROM sandboxes WHERE owner <> 'admin'; DELETE FROM vms WHERE replica = 'absent';
			DELETE FROM accounts WHERE id <> 'admin'`))
	}()
	return errors.Join(c.Postgres.Run(c.Database, manyRecords), r.cluster.many.measure(ctx, c))
}

// manyRecords has hosts that placement must consider, but that are busier than the real ones. Nothing
// dials them: their steward is a replica that is only a row, and like them is not due to be heard yet.
var manyRecords = fmt.Sprintf(`
	INSERT INTO replicas VALUES ('absent', now() + interval '1 day');
	INSERT INTO accounts (id, created_at) SELECT 'account' || i, 1 FROM generate_series(1, %[1]d) AS i;
	INSERT INTO hosts (id, public_key, address, subnet, seen_at, steward, report, machines, ready, cpus, limit_mib)
		SELECT 'host' || i, '', '127.0.0.1:1', ('127.1.0.0'::inet + i)::cidr, now() + interval '1 day', 'absent', report, machines, ready, 64, 1e6
		FROM generate_series(1, %[1]d) AS i, hosts WHERE id = 'a';
	INSERT INTO sandboxes SELECT (jsonb_populate_record(model, jsonb_build_object('id', 'sb-' || i, 'name', 'n' || i, 'owner', 'account' || i %% %[1]d + 1,
		'host', 'host' || i %% %[1]d + 1, 'status', 'running', 'generation', 1, 'ended_at', NULL, 'serial', 0))).*
		FROM generate_series(1, %[1]d * %[2]d) AS i, (SELECT sandboxes AS model FROM sandboxes LIMIT 1) AS one;
	INSERT INTO vms (sandbox_id, generation, host, epoch, replica, vcpus, mem_mib)
		SELECT sandboxes.id, 1, host, epoch, 'absent', 1, 1024 FROM sandboxes JOIN hosts ON hosts.id = host WHERE owner <> 'admin';
	ANALYZE`, manyHosts, eachHas)

// measure takes the fewest statements that the database ran during any one create, since background work only adds to them.
func (cost *createCost) measure(ctx context.Context, c *testbed.Cluster) error {
	s := c.Replicas[0]
	cost.queries = math.MaxInt
	for range *rounds {
		var (
			sb            api.Sandbox
			before, after int
		)
		count := func(into *int) error {
			return c.Postgres.Run(c.Database, `SELECT coalesce(sum(calls), 0) FROM pg_stat_statements WHERE query NOT LIKE '%pg_stat_statements%'`, into)
		}
		if err := s.AwaitPool(4); err != nil {
			return err
		}
		time.Sleep(time.Second + quiet) // for the last one's notes, and its pool
		err := errors.Join(count(&before), cost.took.addNow(func() (err error) {
			sb, err = s.Client.Create(ctx, api.CreateRequest{Shape: api.DefaultShape})
			return err
		}), count(&after))
		if err != nil {
			return err
		}
		cost.queries = min(cost.queries, after-before)
		if _, err := s.Client.Destroy(ctx, sb.ID); err != nil {
			return err
		}
	}
	return nil
}

// move pauses a sandbox three times, and resumes it in each of the three ways, in an order that rotates.
func (m *clusterResult) move(ctx context.Context, c *testbed.Cluster, round int) error {
	s := c.Replicas[0]
	sb, err := s.Client.Create(ctx, api.CreateRequest{Shape: api.DefaultShape})
	if err != nil {
		return err
	}
	steps := []struct {
		script string
		sent   *[]float64
	}{{lightUse, &m.first}, {"test -s /root/data", &m.idle}, {fmt.Sprintf("head -c %dM /dev/urandom >/dev/shm/noise", writtenMiB), &m.written}}
	for i, step := range steps {
		if err := errors.Join(sh(ctx, s.Client, sb.ID, step.script), s.AwaitPool(4)); err != nil {
			return err
		}
		before := c.Bucket.Counts().BytesPut
		if sb, err = s.Client.Pause(ctx, sb.ID); err != nil {
			return err
		}
		err = m.upload.addNow(func() error {
			return testbed.Await(func() (err error) {
				if sb, err = s.Client.Get(ctx, sb.ID); err == nil && !sb.Durable {
					err = errors.New("it is not in the bucket")
				}
				return err
			})
		})
		if err != nil {
			return err
		}
		*step.sent = append(*step.sent, float64(c.Bucket.Counts().BytesPut-before)/(1<<20))
		for _, h := range c.Hosts {
			for _, dir := range h.SavedStates() {
				m.whole = append(m.whole, float64(fsutil.Allocated(h.DataDir()+"/"+dir+"/memory")+fsutil.Allocated(h.DataDir()+"/"+dir+"/disk"))/(1<<20))
			}
		}
		way, to := []*series{&m.same, &m.across, &m.acrossFar}[(round+i)%3], sb.HostID
		if way != &m.same {
			to = map[string]string{"a": "b", "b": "a"}[to]
		}
		if way == &m.acrossFar {
			c.Bucket.SetDelay(farBucket)
		}
		err = way.add(func() error {
			_, err := s.Client.Resume(ctx, sb.ID, api.ResumeRequest{HostID: to})
			return err
		})
		if c.Bucket.SetDelay(0); err != nil {
			return err
		}
	}
	err = sh(ctx, s.Client, sb.ID, "test -s /root/data -a -s /dev/shm/noise")
	_, destroyErr := s.Client.Destroy(ctx, sb.ID)
	return errors.Join(err, destroyErr)
}
