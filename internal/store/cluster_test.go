//go:build linux

package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func replicas(t *testing.T) (a, b *Store) {
	where := fresh(t)
	a, b = open(t, where), open(t, where)
	check(t, a.Enlist(t.Context()), b.Enlist(t.Context()))
	return a, b
}

var allSandboxes = netip.MustParsePrefix("192.0.2.0/24")

func addHost(t *testing.T, s *Store, id string, offer Offer) *Host {
	t.Helper()
	h, err := s.JoinHost(t.Context(), id, id+":7790", []byte(id), allSandboxes, 26)
	check(t, err)
	offer.CPUs, offer.Ready = 2, append([]string{}, offer.Ready...)
	if offer.Labels == nil {
		offer.Labels = map[string]string{}
	}
	h, err = s.Heard(t.Context(), id, h.Epoch, offer, 0)
	check(t, err)
	return h
}

func silence(t *testing.T, s *Store, table, id string) {
	check(t, s.readers.run(t.Context(), `UPDATE `+table+` SET seen_at = now() - interval '1 hour' WHERE id = $1`, id))
}

func TestClusterTablesAreSQLites(t *testing.T) {
	lite, pg, ctx := open(t, filepath.Join(t.TempDir(), "db")), open(t, fresh(t)), t.Context()
	names, err := tables(ctx, lite.readers)
	check(t, err)
	for _, table := range names {
		want, liteErr := queryTexts(ctx, lite.readers, `SELECT name FROM pragma_table_info($1)`, table)
		got, pgErr := queryTexts(ctx, pg.readers, `SELECT column_name::text FROM information_schema.columns WHERE table_name = $1`, table)
		slices.Sort(want)
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s has %v in PostgreSQL and %v in SQLite: %v, %v", table, got, want, liteErr, pgErr)
		}
	}
}

func TestClusterIsFilledFromSQLiteWhole(t *testing.T) {
	lite, ctx := open(t, filepath.Join(t.TempDir(), "db")), t.Context()
	for i := range 5 {
		sb := &Sandbox{ID: fmt.Sprint(i), Name: "same", Owner: "ann", Ingress: true, EnvSealed: []byte{0, 255}, Labels: map[string]string{"a": "x", "b": fmt.Sprint(i % 2)}}
		addSandbox(t, lite, sb, map[bool]api.Status{true: api.StatusDestroyed, false: api.StatusPaused}[i < 4])
	}
	note := Notes{Events: []*Event{{SandboxID: "4", Ref: "r", Event: api.Event{At: api.Time{Time: time.Now()}, Kind: api.EventCode, Subject: "nul \x00 \xff"}}}}
	check(t, lite.AddNotes(ctx, note), errOf(lite.TopUp(ctx, "ann", api.TopUp{Amount: 5})))

	pg, err := OpenPostgres(ctx, fresh(t))
	check(t, err)
	defer pg.Close()
	counts, err := pg.FillFrom(ctx, lite, map[string]string{"pause-4": "qemu"})
	check(t, err, readHistory(ctx, pg))
	for table, count := range counts {
		var want int64
		if check(t, lite.readers.QueryRow(`SELECT count(*) FROM `+table).Scan(&want)); count != want {
			t.Errorf("%s has %d of %d rows", table, count, want)
		}
	}
	for _, filter := range []Filter{{Limit: 9}, {Limit: 9, Labels: map[string]string{"a": "x", "b": "0"}}} {
		want, _, liteErr := lite.Sandboxes(ctx, "ann", filter)
		if got, _, err := pg.Sandboxes(ctx, "ann", filter); len(want) < 3 || !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v: %v, %v", got, want, err, liteErr)
		}
	}
	note.Events[0].Ref = "another"
	check(t, pg.AddNotes(ctx, note), errOf(pg.TopUp(ctx, "ann", api.TopUp{Amount: 5})), errOf(pg.ValidKey(ctx, "bob's key")))
	if machine, inBucket, err := pg.StoredFacts(ctx, "pause-4"); machine != "qemu" || !inBucket {
		t.Error(machine, inBucket, err)
	}
	if _, err := pg.FillFrom(ctx, lite, nil); !errors.Is(err, ErrNotEmpty) {
		t.Errorf("a second time: %v", err)
	}
}

func TestClusterQuotasHoldAcrossReplicas(t *testing.T) {
	a, b := replicas(t)
	check(t, a.EditAccount(t.Context(), "ann", func(account *Account) { account.Own = api.Quotas{api.QuotaSandboxes: 5} }))
	var (
		all             sync.WaitGroup
		added, commands atomic.Int64
	)
	for i := range 40 {
		all.Go(func() {
			s, id := []*Store{a, b}[i%2], fmt.Sprint(i)
			if s.AddSandboxes(t.Context(), nil, &Sandbox{ID: id, Name: id, Owner: "ann", Kind: KindUser, CreatedAt: time.Now()}) == nil {
				added.Add(1)
			}
			if before, err := s.LeaseOneOf(t.Context(), "ann", id, 3); err == nil && before < 3 {
				commands.Add(1)
			}
		})
	}
	if all.Wait(); added.Load() != 5 || commands.Load() != 3 {
		t.Errorf("%d sandboxes and %d commands were admitted", added.Load(), commands.Load())
	}
}

func TestClusterExpelledReplicaLosesItsLeasesAndJobsAndCannotWrite(t *testing.T) {
	a, b := replicas(t)
	ctx, cancel := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()
	began := make(chan *Store, 2)
	work := func(s *Store) *Jobs {
		jobs, err := s.OpenJobs(map[string]Task{"long": {Workers: 2, Do: func(ctx context.Context, _ Job) error {
			began <- s
			<-ctx.Done()
			return nil
		}}}, slog.Default())
		check(t, err)
		workers.Go(func() { jobs.Work(ctx) })
		return jobs
	}
	job := Job{Task: "long", ID: "1"}
	check(t, work(a).Add(ctx, job))
	<-began
	check(t, work(b).Add(ctx, job))

	lease := func(s *Store) int {
		held, err := s.Lease(ctx, "x")
		check(t, err)
		return held
	}
	if got := []int{lease(a), lease(b), lease(a)}; !slices.Equal(got, []int{1, 0, 1}) || len(began) > 0 {
		t.Fatalf("leases: %v; the job was begun again: %v", got, len(began) > 0)
	}
	silence(t, b, "replicas", a.Replica())
	if gone, err := b.Expel(ctx, time.Minute); !slices.Equal(gone, []string{a.Replica()}) || lease(b) != 1 {
		t.Fatal(gone, err)
	}
	for _, err := range []error{a.Beat(ctx), a.RevokeKey(ctx, "any"), errOf(a.Lease(ctx, "y")), errOf(a.VM(ctx, "any", 1))} {
		if !errors.Is(err, ErrExpelled) {
			t.Errorf("an expelled replica got %v", err)
		}
	}
	select {
	case <-began:
	case <-time.After(time.Minute):
		t.Error("its job was not taken up")
	}
}

func TestClusterJobThatNobodyIsDoingIsRescued(t *testing.T) {
	s, _ := replicas(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var done atomic.Bool
	jobs, err := s.OpenJobs(map[string]Task{"one": {Workers: 1, Do: func(context.Context, Job) error {
		done.Store(true)
		cancel()
		return nil
	}}}, slog.Default())
	check(t, err)
	check(t, jobs.Add(ctx, Job{Task: "one"}))
	check(t, s.readers.run(ctx, `UPDATE river_job SET state = 'running', attempted_at = now() - interval '1 minute', attempted_by = ARRAY[$1]`, s.Replica()))
	if jobs.Work(ctx); !done.Load() {
		t.Error("it was never done")
	}
}

func TestClusterCommitIsNotTakenForAnothersOfTheSameID(t *testing.T) {
	s, ctx, lost := open(t, fresh(t)), t.Context(), errors.New("lost")
	var id string
	check(t, s.readers.QueryRowContext(ctx, `SELECT begin_write('', FALSE, '', '', 7)`).Scan(&id))
	if its, others := s.outcome(ctx, id, 7, lost), s.outcome(ctx, id, 8, lost); its != nil || !errors.Is(others, lost) {
		t.Errorf("its own: %v; another's: %v", its, others)
	}
}

func TestClusterImageThatIsMadeAgainIsUploadedAgain(t *testing.T) {
	s, ctx := open(t, fresh(t)), t.Context()
	check(t, errors.Join(s.NoteStored(ctx, "pulled-1", "", true), s.Remade(ctx, "pulled-1")))
	if _, inBucket, err := s.StoredFacts(ctx, "pulled-1"); inBucket || err != nil {
		t.Error(inBucket, err)
	}
}

func TestClusterPlacement(t *testing.T) {
	s, other := replicas(t)
	ctx := t.Context()
	addHost(t, s, "amd", Offer{LimitMiB: 4096, Machines: []string{"amd"}, Ready: []string{"base"}, Labels: map[string]string{"zone": "a"}})
	addHost(t, s, "intel", Offer{LimitMiB: 8192, LimitVMs: 3, Machines: []string{"intel"}, Ready: []string{"base", "big"}})
	addHost(t, s, "intel2", Offer{LimitMiB: 1024, Machines: []string{"intel"}, Ready: []string{"base"}})
	addHost(t, s, "leaving", Offer{LimitMiB: 9999, Machines: []string{"intel"}, Leaving: true})
	check(t, s.NoteStored(ctx, "state", "intel", true), s.AddCopies(ctx, "intel2", "state"))
	for want, d := range map[string]Demand{
		"amd":          {Placement: api.Placement{NodeSelector: map[string]string{"zone": "a"}}},
		"intel2 intel": {MemoryOf: "state", Copy: "state"},
		"intel":        {MemoryOf: "state", Copy: "state", MemMiB: 2048},
		"intel amd":    {Ready: "big", Not: []string{"intel2"}},
		"intel2":       {Placement: api.Placement{HostID: "intel2"}},
		"":             {MemoryOf: "state", Placement: api.Placement{HostID: "amd"}},
	} {
		chosen, err := s.Choose(ctx, d, 9)
		var got []string
		for _, c := range chosen {
			got = append(got, c.ID)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%+v: got %v, %v; want %s", d, got, err, want)
		}
	}
	if _, err := s.JoinHost(ctx, "fifth", "", []byte("k"), allSandboxes, 26); !errors.Is(err, ErrTooMany) {
		t.Errorf("with no slice left: %v", err)
	}

	var (
		all    sync.WaitGroup
		placed atomic.Int64
	)
	for i := range 30 {
		all.Go(func() {
			if _, err := []*Store{s, other}[i%2].Place(ctx, fmt.Sprint(i), 1, Demand{VCPUs: 1, MemMiB: 1024, Ready: "base"}); err == nil {
				placed.Add(1)
			} else if !errors.Is(err, ErrNotFound) {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if room, err := s.Room(ctx, 1024); placed.Load() != 4+3+1 || room != 0 {
		t.Errorf("%d were placed, and there is room for %d: %v", placed.Load(), room, err)
	}
}

func TestClusterLostHostMustTakeANewEpoch(t *testing.T) {
	s, _ := replicas(t)
	ctx := t.Context()
	a := addHost(t, s, "a", Offer{LimitMiB: 1024})
	check(t, errOf(s.Place(ctx, "sb", 1, Demand{MemMiB: 1024})))
	b := addHost(t, s, "b", Offer{LimitMiB: 1024})
	if _, err := s.Place(ctx, "sb", 1, Demand{MemMiB: 1024}); !errors.Is(err, ErrInUse) {
		t.Errorf("a second place for one VM: %v", err)
	}
	if _, err := s.JoinHost(ctx, "a", "", []byte("another key"), allSandboxes, 26); !errors.Is(err, ErrNameTaken) {
		t.Errorf("another machine of the same name: %v", err)
	}
	silence(t, s, "hosts", "a")
	silence(t, s, "hosts", "b")
	if lost, err := s.LoseHosts(ctx, time.Minute); len(lost) > 0 || err != nil {
		t.Fatalf("with none heard: %v, %v", lost, err)
	}
	check(t, errOf(s.Heard(ctx, "b", b.Epoch, b.Offer, 0)))
	lost, err := s.LoseHosts(ctx, time.Minute)
	orphans, orphansErr := s.Orphans(ctx)
	stale, staleErr := s.Heard(ctx, "a", a.Epoch, a.Offer, 0)
	if check(t, err, orphansErr, staleErr); !slices.Equal(lost, []string{"a"}) || len(orphans) != 1 || !orphans[0].Lost || !stale.Lost {
		t.Fatal(lost, orphans, stale)
	}
	check(t, s.Unplace(ctx, orphans[0]))
	if back, err := s.Heard(ctx, "a", stale.Epoch, a.Offer, 0); err != nil || back.Lost || back.PromisedMiB != 0 {
		t.Error(back, err)
	}
}

// Each top-up has no key, so one that was repeated after its commit would count twice.
func TestClusterWritesHappenOnceThroughCrashes(t *testing.T) {
	s, ctx := open(t, fresh(t)), t.Context()
	var (
		writers sync.WaitGroup
		done    atomic.Bool
		acked   atomic.Int64
	)
	for _, owner := range []string{"ann", "bob"} {
		writers.Go(func() {
			for !done.Load() {
				if _, err := s.TopUp(ctx, owner, api.TopUp{Amount: 1}); err != nil {
					t.Error(err)
					return
				}
				acked.Add(1)
			}
		})
	}
	for range 2 {
		time.Sleep(100 * time.Millisecond)
		server.Crash()
		check(t, server.Start())
	}
	for range 100 {
		check(t, server.Run("postgres", `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'mayfly' AND query = 'commit'`))
	}
	done.Store(true)
	writers.Wait()
	var total int64
	if check(t, s.readers.QueryRowContext(ctx, `SELECT sum(balance) FROM accounts`).Scan(&total)); total != acked.Load() || total == 0 {
		t.Errorf("%d were acknowledged, and %d happened", acked.Load(), total)
	}
}

func TestClusterHostOutlastsTheLongestLeaseItWasGiven(t *testing.T) {
	s, _ := replicas(t)
	ctx, h := t.Context(), addHost(t, s, "a", Offer{})
	check(t, errors.Join(errOf(s.Heard(ctx, h.ID, h.Epoch, h.Offer, 2*time.Hour)), errOf(s.Heard(ctx, h.ID, h.Epoch, h.Offer, time.Second))))
	silence(t, s, "hosts", h.ID)
	if lost, err := s.LoseHosts(ctx, time.Minute); len(lost) > 0 || err != nil || !errors.Is(s.RemoveHost(ctx, h.ID, time.Minute), ErrInUse) {
		t.Error(lost, err)
	}
}
