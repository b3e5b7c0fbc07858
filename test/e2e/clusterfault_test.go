//go:build linux

package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// These run one at a time, since their cluster is quick to give up on what is silent.
const hostTimeout = 20 * time.Second

func impatientCluster(t *testing.T) cluster {
	return newCluster(t, "--host-timeout", hostTimeout.String())
}

// durableWitness is paused on a, and in the bucket.
func (c cluster) durableWitness() *witness {
	c.t.Helper()
	w := newWitness(c.create("a", api.CreateRequest{}))
	w.testify()
	w.pause()
	w.awaitDurable()
	return w
}

// persist repeats a call for as long as it is told to try again, as a client would.
func persist[T any](t *testing.T, call func() (T, error)) (result T) {
	t.Helper()
	var err error
	_ = testbed.Await(func() error {
		if result, err = call(); api.ReasonOf(err).HTTPStatus() == http.StatusServiceUnavailable {
			return err
		}
		return nil
	})
	check(t, err)
	return result
}

func (b box) resumeInTheEnd(request api.ResumeRequest) {
	b.t.Helper()
	persist(b.t, func() (api.Sandbox, error) { return b.server.Client.Resume(b.t.Context(), b.ID, request) })
}

// beacon counts the requests that a sandbox makes of this program, by the address of the host that it is on.
type beacon struct {
	url  string
	mu   sync.Mutex
	seen []sighting
}

type sighting struct {
	from string
	at   time.Time
}

func (c cluster) beacon(b box) *beacon {
	listener := must(net.Listen("tcp", c.Gateway+":0"))(c.t)
	c.t.Cleanup(func() { _ = listener.Close() })
	seen := &beacon{url: listener.Addr().String()}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			seen.mu.Lock()
			seen.seen = append(seen.seen, sighting{conn.RemoteAddr().(*net.TCPAddr).IP.String(), time.Now()})
			seen.mu.Unlock()
			_ = conn.Close()
		}
	}()
	b.sh("(while sleep 0.2; do busybox nc -w 1 " + strings.Replace(seen.url, ":", " ", 1) + " </dev/null; done) >/dev/null 2>&1 &")
	return seen
}

// hosts returns those that it has been heard from, in order, with no repeats in a row.
func (b *beacon) hosts() (from []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, one := range b.seen {
		if len(from) == 0 || from[len(from)-1] != one.from {
			from = append(from, one.from)
		}
	}
	return from
}

func (b *beacon) since(t time.Time) (count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, one := range b.seen {
		if one.at.After(t) {
			count++
		}
	}
	return count
}

func TestClusterSurvivesAHostsDeath(t *testing.T) {
	c, ctx := impatientCluster(t), t.Context()
	uploaded, ranOn := c.durableWitness(), c.durableWitness()
	asPaused := *ranOn
	ranOn.resume()
	ranOn.testify()
	never, bystander := c.create("a", api.CreateRequest{}), newWitness(c.create("b", api.CreateRequest{}))
	stranded, undone := c.durableWitness(), c.durableWitness()
	asUploaded := *undone
	c.Bucket.SetDown(true)
	for _, w := range []*witness{stranded, undone} {
		w.resume()
		w.testify()
		w.pause()
	}
	check(t, c.host("a").Halt())
	c.Bucket.SetDown(false)

	t.Log("what was uploaded resumes elsewhere, with no wait for the verdict on its host")
	uploaded.resumeInTheEnd(api.ResumeRequest{})
	uploaded.testify()
	c.isOn(uploaded.box, "b")
	c.isOn(c.create("", api.CreateRequest{}), "b")

	t.Log("the others say what happened")
	contains(t, "one that was never paused", never.await(api.StatusFailed).StatusReason, "its host, a, was lost")
	contains(t, "one that ran on after a pause", ranOn.await(api.StatusError).StatusReason, "its host, a, was lost", "a resume takes it back")
	contains(t, "one that was not uploaded", stranded.await(api.StatusError).StatusReason, "before its state reached the bucket")
	equal(t, "the host", must(c.Describe("a"))(t).Status, api.HostDead)
	asPaused.resume()
	asPaused.testify()
	_, err := stranded.server.Client.Resume(ctx, stranded.ID, api.ResumeRequest{})
	contains(t, "its resume", refused(t, err, api.ReasonUnavailable).Message, "only on the host a")
	_, err = stranded.server.Client.Resume(ctx, stranded.ID, api.ResumeRequest{LastDurable: true, HostID: "a"})
	refused(t, err, api.ReasonNoCapacity) // which must not cost it the later state
	asUploaded.resumeInTheEnd(api.ResumeRequest{LastDurable: true})
	asUploaded.testify()
	bystander.testify()

	t.Log("the host comes back, with what only it had")
	check(t, c.host("a").Start())
	stranded.await(api.StatusPaused)
	stranded.resumeOn("b")
	stranded.testify()
}

func TestClusterNeverRunsOneSandboxTwice(t *testing.T) {
	c := impatientCluster(t)
	a := c.host("a")
	w := newWitness(c.create("a", api.CreateRequest{}))
	heard := c.beacon(w.box)
	w.pause()
	w.awaitDurable()
	asPaused := *w
	w.resume()
	hearing := func() {
		began := time.Now()
		eventually(t, "the beacon", func() bool { return heard.since(began) > 1 })
	}
	hearing()

	t.Log("a short partition, and a restart of the host's daemon, cost nothing")
	check(t, a.Disconnect())
	time.Sleep(hostTimeout / 3)
	check(t, a.Connect())
	persist(t, func() (api.Logs, error) { return w.server.Client.Logs(t.Context(), w.ID) })
	a.Kill()
	check(t, a.Start())
	hearing()
	w.testify()

	t.Log("in a long one it stands still before it is given up on, and is ended on its host's return")
	pid, _, err := a.MonitorOf(w.ID)
	check(t, err)
	check(t, a.Disconnect())
	w.await(api.StatusError)
	spent := cpuTicks(t, pid)
	time.Sleep(2 * time.Second)
	if more := cpuTicks(t, pid) - spent; more > 1 {
		t.Errorf("the old VM has run for %d ticks since", more)
	}
	asPaused.resume()
	hearing()
	check(t, a.Connect())
	c.awaitHost("a", "back", func(h api.Host) bool { return h.Status == api.HostActive })
	c.isOn(asPaused.box, "b")
	hearing()
	equal(t, "changes of host, as the outside saw them", len(heard.hosts()), 2)

	t.Log("with its daemon dead, the kernel cuts it off in time")
	b := c.host("b")
	b.Kill()
	w.await(api.StatusError)
	lost := time.Now()
	equal(t, "its VM", c.runsOn(w.box), "b")
	time.Sleep(2 * time.Second)
	equal(t, "requests since it was given up on", heard.since(lost), 0)
	asPaused.resume()
	check(t, b.Start())
	c.isOn(asPaused.box, "a")
	asPaused.testify()
	equal(t, "changes of host, as the outside saw them", len(heard.hosts()), 3)
}

func cpuTicks(t *testing.T, pid int) int {
	_, after, _ := strings.Cut(readFile(t, fmt.Sprintf("/proc/%d/stat", pid)), ") ")
	fields := strings.Fields(after)
	return int(number(t, fields[11]) + number(t, fields[12]))
}

func TestClusterSurvivesAReplicasDeath(t *testing.T) {
	c, ctx := impatientCluster(t), t.Context()
	doomed, other := c.Replicas[1], c.Replicas[0]
	w := newWitness(c.create("a", api.CreateRequest{}))
	w.testify()

	t.Log("it is killed at each commit of a pause, a resume and a fork, and the other finishes or undoes that")
	for _, act := range []struct {
		from api.Status
		do   func() error
	}{
		{api.StatusRunning, func() error { return errorOf(doomed.Client.Pause(ctx, w.ID)) }},
		{api.StatusPaused, func() error { return errorOf(doomed.Client.Resume(ctx, w.ID, api.ResumeRequest{HostID: "b"})) }},
		{api.StatusRunning, func() error { return errorOf(doomed.Client.Fork(ctx, w.ID, api.ForkRequest{})) }},
	} {
		for point, killed := 2, true; killed; point++ {
			if status := w.refresh().Status; status != act.from && status == api.StatusRunning {
				w.pause()
			} else if status != act.from {
				w.resume()
			}
			if act.from == api.StatusPaused {
				w.awaitDurable()
			}
			check(t, os.WriteFile(doomed.CrashFile(), fmt.Append(nil, point), 0o600))
			err := act.do()
			if killed = err != nil; api.ReasonOf(err) != "" {
				t.Fatal(err)
			}
			doomed.Kill()
			check(t, os.Remove(doomed.CrashFile()))
			eventually(t, "its expulsion", func() bool { return c.replicaCount() == 1 })
			c.awaitSettled()
			if w.isTrue() == api.StatusPaused {
				w.resume()
			}
			w.testify()
			check(t, c.Relaunch(doomed))
			t.Log(act.from, point, killed)
		}
	}

	t.Log("one that is frozen is expelled, and starts again by itself")
	check(t, syscall.Kill(doomed.PID(), syscall.SIGSTOP))
	eventually(t, "its expulsion", func() bool { return c.replicaCount() == 1 })
	w.pause()
	check(t, syscall.Kill(doomed.PID(), syscall.SIGCONT))
	eventually(t, "its return", func() bool { return c.replicaCount() == 2 && errorOf(doomed.Client.Get(ctx, w.ID)) == nil })
	w.through(doomed).resume()
	w.testify()

	t.Log("a build goes on without the replica that began it")
	template := must(other.Client.CreateTemplate(ctx, api.TemplateRequest{Name: "slow", Base: "base", Shape: small, Dockerfile: "RUN sleep 5"}))(t)
	eventually(t, "the build", func() bool { return must(other.Client.Template(ctx, template.ID))(t).Status == api.TemplateBuilding })
	for _, s := range c.Replicas {
		s.Kill()
	}
	check(t, c.Relaunch(other))
	built, log := awaitBuild(t, other, template.ID)
	equal(t, "the build: "+log, fmt.Sprint(built.Status, built.Attempts), fmt.Sprint(api.TemplateReady, 2))
	w.testify()
	check(t, c.Relaunch(doomed))
	for _, h := range must(other.Client.Hosts(ctx))(t) {
		equal(t, h.ID, h.Status, api.HostActive)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func (c cluster) replicaCount() (count int) {
	check(c.t, c.Postgres.Run(c.Database, "SELECT count(*) FROM replicas", &count))
	return count
}

// awaitSettled returns once no sandbox is between two states, and the hosts have a VM for each that runs and no other.
func (c cluster) awaitSettled() {
	c.t.Helper()
	check(c.t, testbed.Await(func() error {
		live, err := c.Replicas[0].Live()
		for _, sb := range live {
			on := c.runsOn(box{Sandbox: sb})
			if (sb.Status != api.StatusRunning || on != sb.HostID) && (sb.Status != api.StatusPaused || on != "") {
				return fmt.Errorf("%s is %s on %q, and has VMs on %q", sb.ID, sb.Status, sb.HostID, on)
			}
		}
		return err
	}))
}

func TestClusterSurvivesItsDatabasesRestart(t *testing.T) {
	c, ctx := impatientCluster(t), t.Context()
	paused, running := c.durableWitness(), newWitness(c.create("b", api.CreateRequest{}))
	long := running.start(script("echo up; while [ ! -e /tmp/go ]; do sleep 0.2; done; echo down"))
	long.out.await(t, "up")

	t.Log("through short outages, calls wait and then succeed")
	var (
		load    sync.WaitGroup
		stop    atomic.Bool
		created []string
	)
	cycled := newWitness(c.create("a", api.CreateRequest{}).through(c.Replicas[1]))
	for _, step := range []func() error{
		func() error {
			sb, err := c.Replicas[0].Client.Create(ctx, api.CreateRequest{Shape: small})
			if created = append(created, sb.ID); err != nil {
				return err
			}
			return errorOf(c.Replicas[1].Client.Destroy(ctx, sb.ID))
		},
		func() error {
			if _, err := cycled.server.Client.Pause(ctx, cycled.ID); err != nil {
				return err
			}
			return errorOf(cycled.server.Client.Resume(ctx, cycled.ID, api.ResumeRequest{}))
		},
	} {
		load.Go(func() {
			for round := 0; !stop.Load() && round < 200; round++ {
				if err := step(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for range 4 {
		time.Sleep(2 * time.Second)
		c.Postgres.Crash()
		check(t, c.Postgres.Start())
	}
	stop.Store(true)
	load.Wait()
	for _, id := range created {
		equal(t, id, must(c.Replicas[0].Client.Get(ctx, id))(t).Status, api.StatusDestroyed)
	}
	cycled.testify()
	running.sh("touch /tmp/go")
	long.out.await(t, "down")

	t.Log("in one that outlasts the hosts' leases, sandboxes stand still, and then go on")
	c.Postgres.Crash()
	_, err := c.Replicas[0].Client.Get(ctx, running.ID)
	refused(t, err, api.ReasonUnavailable)
	eventually(t, "the host to stop its sandboxes", func() bool { return strings.Contains(c.host("b").Log(), "stand still") })
	time.Sleep(hostTimeout / 2)
	check(t, c.Postgres.Start())
	persist(t, func() (api.ExecResponse, error) { return running.server.Client.Exec(ctx, running.ID, script("true")) })
	running.testify()
	paused.resumeInTheEnd(api.ResumeRequest{HostID: "b"})
	paused.testify()
	time.Sleep(hostTimeout + 2*time.Second) // in which nobody may be blamed for it
	running.hasTheTime()
	cycled.testify()
	equal(t, "replicas", c.replicaCount(), 2)
}

func TestClusterSurvivesARestoreOfItsDatabase(t *testing.T) {
	c := impatientCluster(t)
	paused, running, ended := c.durableWitness(), newWitness(c.create("b", api.CreateRequest{})), c.create("b", api.CreateRequest{})
	asDumped, dump := *paused, must(c.Postgres.Dump(c.Database))(t)
	paused.resume()
	paused.testify()
	paused.pause()
	paused.awaitDurable()
	paused.resume()
	ended.destroy()
	later := c.create("a", api.CreateRequest{})

	for _, s := range c.Replicas {
		check(t, s.Stop())
	}
	check(t, c.Postgres.Restore(c.Database, dump))
	for _, s := range c.Replicas {
		check(t, c.Relaunch(s))
	}
	ended.await(api.StatusFailed)
	c.awaitSettled()
	eventually(t, "the end of one that the dump lacks", func() bool { return c.runsOn(later) == "" })
	asDumped.resumeInTheEnd(api.ResumeRequest{})
	asDumped.testify()
	running.testify()

	t.Log("its next pause is not taken for the one that the dump never saw")
	asDumped.pause()
	asDumped.awaitDurable()
	asDumped.resumeOn(map[string]string{"a": "b", "b": "a"}[asDumped.refresh().HostID])
	asDumped.testify()
}

func TestClusterSurvivesItsBucketsFaults(t *testing.T) {
	c, ctx := newCluster(t), t.Context()
	w := c.durableWitness()
	c.create("b", api.CreateRequest{}).destroy()

	t.Log("down: all that is local works, nothing is called durable, and nothing else is harmed")
	c.Bucket.SetDown(true)
	_, err := w.server.Client.Resume(ctx, w.ID, api.ResumeRequest{HostID: "b"})
	contains(t, "a resume elsewhere", refused(t, err, api.ReasonUnavailable).Message, "bucket")
	equal(t, "its status", w.refresh().Status, api.StatusPaused)
	w.resumeOn("a")
	w.testify()
	contains(t, "what holds up a drain", must(w.server.Client.DrainHost(ctx, "a"))(t).Obstacle, "the bucket is not working")
	time.Sleep(3 * time.Second)
	equal(t, "one that could not be moved", w.refresh().Status, api.StatusRunning)
	must(w.server.Client.UndrainHost(ctx, "a"))(t)
	w.pause()
	time.Sleep(4 * time.Second)
	equal(t, "durable", w.refresh().Durable, false)
	c.Bucket.SetDown(false)
	w.awaitDurable()

	t.Log("a chunk that is always corrupt is never restored, and one that is so once is read again")
	c.Bucket.CorruptChunks(-1)
	_, err = w.server.Client.Resume(ctx, w.ID, api.ResumeRequest{HostID: "b"})
	contains(t, "the resume", refused(t, err, api.ReasonUnavailable).Message, "bucket")
	equal(t, "what the host kept of it", len(c.host("b").SavedStates()), 0)
	c.Bucket.CorruptChunks(1)
	w.resumeOn("b")
	w.testify()

	t.Log("slow: a pause does not wait for it, and a resume does")
	const delay = 2 * time.Second
	c.Bucket.SetDelay(delay)
	puts := c.Bucket.Counts().Puts
	w.pause()
	equal(t, "uploads during the pause", c.Bucket.Counts().Puts, puts)
	w.awaitDurable()
	w.resumeOn("a")
	w.testify()
	c.Bucket.SetDelay(0)
}

func TestClusterHostDrainsBeforeItStops(t *testing.T) {
	c := emptyCluster(t)
	must(c.AddReplica())(t)
	only := c.addHost("a", "--drain-on-stop", "5m")
	w := newWitness(c.create("", api.CreateRequest{}))

	t.Log("with nowhere to go it waits in the bucket, and goes on when there is a host")
	check(t, only.Stop())
	if sb := w.refresh(); sb.Status != api.StatusPaused || !sb.Durable || c.runsOn(w.box) != "" {
		t.Fatalf("%+v", sb)
	}
	second := c.addHost("b", "--drain-on-stop", "5m")
	w.await(api.StatusRunning)
	w.testify()

	t.Log("otherwise commands wait for it to arrive")
	check(t, only.Start())
	stopped := make(chan error)
	go func() { stopped <- second.Stop() }()
	eventually(t, "its move", func() bool { return w.refresh().Status != api.StatusRunning })
	w.testify()
	check(t, <-stopped)
	c.isOn(w.box, "a")

	t.Log("a host that is removed is gone from the list, and one that works cannot be")
	must(w.server.Client.RemoveHost(context.Background(), "b"))(t)
	_, err := w.server.Client.RemoveHost(context.Background(), "a")
	refused(t, err, api.ReasonConflict)
	equal(t, "hosts", len(must(w.server.Client.Hosts(t.Context()))(t)), 1)
}

func TestClusterHostKeepsWhatHasNowhereToGo(t *testing.T) {
	c := emptyCluster(t)
	s := must(c.AddReplica())(t)
	must(c.AddReplica())(t)
	c.addHost("a")
	c.addHost("b", "--max-sandboxes", "1")
	var all []box
	for range 4 {
		all = append(all, c.create("a", api.CreateRequest{}))
	}
	must(s.Client.DrainHost(t.Context(), "a"))(t)
	eventually(t, "one to move", func() bool { return slices.ContainsFunc(all, func(b box) bool { return b.refresh().HostID == "b" }) })
	time.Sleep(2 * time.Second)
	for _, b := range all {
		equal(t, b.Name, b.refresh().Status, api.StatusRunning)
	}
	run := func(args ...string) outcome {
		return newCLI(t, args...).env("MAYFLY_URL="+s.URL, "MAYFLY_API_KEY="+s.Key).run()
	}
	run("admin", "host", "drain", "a", "--wait", "--timeout", "1s").failed(t, 1, "still draining, with 3 sandboxes: no other host can take sandbox sb-")
	contains(t, "the list", strings.Join(strings.Fields(run("sandbox", "list").ok(t)), " "), "HOST DURABLE", " a no", " b as of ")
	contains(t, "df", run("system", "df").ok(t), "on all hosts together")
}
