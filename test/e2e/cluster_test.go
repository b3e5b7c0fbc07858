//go:build linux

package e2e

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/test/services"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// The backends are started for the first test that needs them.
var (
	startedBackends *testbed.Backends
	backends        = sync.OnceValues(func() (b *testbed.Backends, err error) {
		startedBackends, err = testbed.StartBackends()
		return startedBackends, err
	})
)

type cluster struct {
	*testbed.Cluster
	t *testing.T
}

// emptyCluster has no daemon yet. Those that it is given must leave nothing behind.
func emptyCluster(t *testing.T, flags ...string) cluster {
	t.Helper()
	b, err := backends()
	if services.CanSkipS3(err) {
		skip(t, err)
	}
	check(t, err)
	c := must(testbed.NewCluster(b, srv, flags...))(t)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Logs())
		}
		check(t, c.Close())
	})
	return cluster{c, t}
}

// newCluster has two replicas, and the hosts a and b, each labelled with its name.
func newCluster(t *testing.T, flags ...string) cluster {
	t.Helper()
	c := emptyCluster(t, flags...)
	must(c.AddReplica())(t)
	must(c.AddReplica())(t)
	c.addHost("a")
	c.addHost("b")
	return c
}

func (c cluster) addHost(name string, flags ...string) *testbed.Host {
	c.t.Helper()
	h := must(c.NewHost(name, nil, append([]string{"--pool-min", "0", "--label", "name=" + name}, flags...)...))(c.t)
	check(c.t, h.Start())
	return h
}

func (c cluster) host(name string) *testbed.Host {
	return c.Hosts[slices.IndexFunc(c.Hosts, func(h *testbed.Host) bool { return h.Name == name })]
}

func (c cluster) create(host string, request api.CreateRequest) box {
	c.t.Helper()
	request.Shape, request.HostID = small, host
	return createOn(c.t, c.Replicas[0], request)
}

// runsOn lists the hosts that have a VM of a sandbox, going by their processes.
func (c cluster) runsOn(b box) string {
	var names []string
	for _, h := range c.Hosts {
		if _, _, err := h.MonitorOf(b.ID); err == nil {
			names = append(names, h.Name)
		}
	}
	return strings.Join(names, " ")
}

func (c cluster) isOn(b box, host string) {
	c.t.Helper()
	equal(c.t, b.Name+"'s VMs, and its host", c.runsOn(b)+", "+b.refresh().HostID, host+", "+host)
}

func (c cluster) awaitHost(name, what string, holds func(api.Host) bool) {
	c.t.Helper()
	eventually(c.t, name+" to be "+what, func() bool { return holds(must(c.Describe(name))(c.t)) })
}

func (b box) through(replica *testbed.Server) box {
	b.server = replica
	return b
}

func (b box) awaitDurable() {
	b.t.Helper()
	eventually(b.t, b.Name+" to be in the bucket", func() bool { return b.refresh().Durable })
}

func (b box) resumeOn(host string) {
	b.t.Helper()
	must(b.server.Client.Resume(b.t.Context(), b.ID, api.ResumeRequest{HostID: host}))(b.t)
}

func TestCluster(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t), t.Context()
	one, two := c.Replicas[0], c.Replicas[1]
	network := must(one.Client.CreateNetwork(ctx, "team"))(t)
	member := api.CreateRequest{Networks: []api.NetworkRef{{ID: network.ID}}, IngressEnabled: true}
	w, site := newWitness(c.create("a", member)), c.create("b", member)

	t.Log("placement goes by load and by labels")
	first, second := c.create("", api.CreateRequest{}), c.create("", api.CreateRequest{})
	if first.HostID == second.HostID {
		t.Errorf("both went to %s", first.HostID)
	}
	c.isOn(first, first.HostID)
	c.isOn(second, second.HostID)
	outsider := map[bool]box{true: first, false: second}[first.HostID == "a"]
	map[bool]box{true: second, false: first}[first.HostID == "a"].destroy()
	_, err := one.Client.Create(ctx, api.CreateRequest{Shape: small, Placement: api.Placement{NodeSelector: map[string]string{"name": "c"}}})
	contains(t, "refusal", refused(t, err, api.ReasonNoCapacity).Message, "node_selector")

	t.Log("commands, files, a shell and a URL, through the other replica")
	other, content := site.through(two), make([]byte, 3<<20)
	_, _ = rand.Read(content)
	must(two.Client.Upload(ctx, site.ID, "/root/file", bytes.NewReader(content), client.CreateOptions{}))(t)
	back := must(one.Client.Download(ctx, site.ID, "/root/file"))(t)
	defer back.Close()
	equal(t, "the file is whole", bytes.Equal(must(io.ReadAll(back))(t), content), true)
	shell := must(two.Client.Shell(ctx, site.ID, api.ProcessRequest{PTY: &api.TerminalSize{Rows: 24, Cols: 80}}))(t)
	fmt.Fprint(shell, "echo $((6*7))x; exit\n")
	said, _ := io.ReadAll(shell)
	contains(t, "the shell", string(said), "42x")
	other.sh("cd /root; busybox httpd -p 8000; echo hello >index.html")
	equal(t, "the URL", visit(t, other.url(8000)).body, "hello\n")

	t.Log("a private network spans the hosts, and keeps others out")
	fetch := "busybox wget -T 20 -qO- http://" + site.Name + ".team.fc.local:8000/"
	equal(t, "by name", w.sh(fetch), "hello")
	equal(t, "in bulk", w.sh(fetch+"file | wc -c"), fmt.Sprint(len(content)))
	equal(t, "an outsider", outsider.sh("busybox nc -w 2 "+site.IP+" 8000 </dev/null 2>/dev/null; echo $?; getent hosts "+site.Name+".fc.local; echo $?"), "1\n2")
	outsider.destroy()

	t.Log("a pause on one host resumes on the other")
	w.testify()
	w.pause()
	w.awaitDurable()
	w.box = w.through(two)
	w.resumeOn("b")
	w.hasTheTime()
	w.testify()
	c.isOn(w.box, "b")

	t.Log("a second pause uploads only what has changed")
	w.sh("head -c 16M /dev/urandom >/dev/shm/noise")
	for _, mib := range []int64{16, 0} {
		before := c.Bucket.Counts().BytesPut
		w.pause()
		w.awaitDurable()
		if sent := (c.Bucket.Counts().BytesPut - before) >> 20; sent < mib || sent > mib+4 {
			t.Errorf("%d MiB were uploaded after it wrote %d", sent, mib)
		}
		w.resume()
		c.isOn(w.box, "b") // which has its state
	}

	t.Log("a fork of it starts on the first")
	child := w.forks(api.ForkRequest{Placement: api.Placement{HostID: "a"}})[0]
	child.testify()
	c.isOn(child.box, "a")
	child.destroy()

	t.Log("a drain moves all that runs")
	contains(t, "the drain", newCLI(t, "admin", "host", "drain", "b", "--wait").env("MAYFLY_URL="+one.URL, "MAYFLY_API_KEY="+one.Key).run().ok(t), "drained")
	w.testify()
	equal(t, "its peer, which has moved too", site.sh("hostname")+" "+w.sh(fetch), site.Name+" hello")
	c.isOn(w.box, "a")
	c.isOn(site, "a")
	c.isOn(c.create("", api.CreateRequest{}), "a")
}

func TestClusterSpreadsAnEval(t *testing.T) {
	c := newCluster(t)
	var samples []string
	for i := range 12 { // equal ones would be run once
		samples = append(samples, sample(fmt.Sprint("    return max(low, min(value, high)) #", i)), sample(fmt.Sprint("    return None #", i)))
	}
	_, rows := scoreOn(t, c.Replicas[1], ourProblems, samples, "--isolation", "vm")
	for i, row := range rows {
		equal(t, fmt.Sprint("sample ", i, " passed"), row.Mayfly.Verdict == api.OutcomePassed, i%2 == 0)
	}
	for _, name := range []string{"a", "b"} {
		var vms int
		check(t, c.Postgres.Run(c.Database, "SELECT count(*) FROM sandboxes WHERE kind = 'judge' AND host = '"+name+"'", &vms))
		if t.Log(name, "ran", vms); vms < 4 {
			t.Errorf("%s ran %d of %d samples", name, vms, len(samples))
		}
	}
}

func TestClusterSharesTemplatesAndSnapshots(t *testing.T) {
	c, ctx := newCluster(t), t.Context()
	s := c.Replicas[0]
	template, log := build(t, s, api.TemplateRequest{Name: "app", Base: "base", Dockerfile: "RUN echo built >/built"})
	equal(t, "the build: "+log, template.Status, api.TemplateReady)
	failed, _ := build(t, c.Replicas[1], api.TemplateRequest{Name: "bad", Base: "base", Dockerfile: "RUN true\nRUN exit 3"})
	equal(t, "the line that failed", failed.FailedLine, 2)
	eventually(t, "the template to be in the bucket", func() bool { return must(s.Client.Template(ctx, "app"))(t).Durable })
	for _, host := range []string{"a", "b"} {
		equal(t, "on "+host, c.create(host, api.CreateRequest{Rootfs: "app"}).sh("cat /built"), "built")
	}

	w := newWitness(c.create("a", api.CreateRequest{Rootfs: "app"}))
	full, disk := w.snapshot(api.SnapshotRequest{}), w.snapshot(api.SnapshotRequest{Type: api.SnapshotDisk})
	eventually(t, "the snapshots to be in the bucket", func() bool {
		return must(s.Client.Snapshot(ctx, full.ID))(t).Durable && must(s.Client.Snapshot(ctx, disk.ID))(t).Durable
	})
	check(t, s.Client.DeleteTemplate(ctx, "app"))

	t.Log("a host with an empty cache builds nothing, and boots nothing that the others have shared")
	bare := must(c.NewHost("c", must(testbed.NewServer(nil))(t), "--pool-min", "0", "--cache-dir", t.TempDir()))(t)
	check(t, bare.Start())
	w.as(c.create("c", api.CreateRequest{SnapshotID: full.ID}).Sandbox).testify()
	equal(t, "a plain one", c.create("c", api.CreateRequest{}).sh("echo up"), "up")
	if log := bare.Log(); strings.Contains(log, "256 MiB") || strings.Contains(log, "building") {
		t.Errorf("its log:\n%s", log)
	}
	equal(t, "from the disk alone", c.create("c", api.CreateRequest{SnapshotID: disk.ID}).sh("cat /built"), "built")
	equal(t, "problems", len(must(s.Client.Verify(ctx))(t).Problems), 0)
}

func TestClusterReplicasActAsOne(t *testing.T) {
	c, ctx := newCluster(t), t.Context()
	one, two := c.Replicas[0], c.Replicas[1]
	made := must(one.Client.CreateAccount(ctx, api.AccountRequest{ID: "ann", Quotas: api.Quotas{api.QuotaCommands: 1}}))(t)
	ann := []*testbed.Server{one.WithKey(made.Key.Secret), two.WithKey(made.Key.Secret)}

	t.Log("only an operator places, or sees where hosts are")
	_, err := ann[0].Client.Create(ctx, api.CreateRequest{Shape: small, Placement: api.Placement{HostID: "a"}})
	refused(t, err, api.ReasonForbidden)
	equal(t, "a host's address", must(ann[0].Client.Hosts(ctx))(t)[0].Address, "")

	t.Log("one request through both makes one sandbox")
	var (
		both sync.WaitGroup
		ids  [2]string
	)
	for i, s := range ann {
		both.Go(func() {
			sb, _ := s.Client.Create(ctx, api.CreateRequest{Shape: small, IdempotencyKey: "once"})
			ids[i] = sb.ID
		})
	}
	both.Wait()
	equal(t, "the second's id", ids[1], ids[0])
	b := box{must(ann[0].Client.Get(ctx, ids[0]))(t), t, ann[0]}

	t.Log("a quota of commands, and a revocation, reach across")
	long := b.start(script("echo up; sleep 600"))
	long.out.await(t, "up")
	_, err = ann[1].Client.Exec(ctx, b.ID, script("true"))
	refused(t, err, api.ReasonOverQuota)
	must(two.Client.As("ann").RevokeKey(ctx, made.Key.ID))(t)
	<-long.done
	refused(t, long.err, api.ReasonUnauthorized)

	t.Log("a sandbox that is in use through either is not idle")
	for _, s := range c.Replicas {
		used := c.create("", api.CreateRequest{Lifetime: api.Lifetime{DestroyAfterIdleSeconds: 5}}).through(s)
		used.sh("sleep 8")
		began := time.Now()
		if used.await(api.StatusDestroyed); time.Since(began) < 4*time.Second {
			t.Errorf("it was destroyed %v after its last use", time.Since(began))
		}
	}

	t.Log("a guest's wish is granted, and its load can be read through either")
	wisher := c.create("", api.CreateRequest{})
	for _, s := range c.Replicas {
		eventually(t, "a reading", func() bool { return len(must(s.Client.LoadSeries(ctx, wisher.ID))(t).Points) > 0 })
	}
	wisher.sh("curl -s -X POST http://127.0.0.1:1029/self/pause")
	wisher.await(api.StatusPaused)
}
