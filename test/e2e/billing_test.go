//go:build linux

package e2e

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func TestBilling(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), ownServer(t, "--pool-min", "1", "--pool-max", "1")
	admin := func(args ...string) string { t.Helper(); return newCLI(t, args...).local(s).run().ok(t) }
	ann := s.WithKey(admin("admin", "account", "create", "ann"))
	asAnn := func(args ...string) outcome {
		return newCLI(t, args...).env("MAYFLY_URL="+s.URL, "MAYFLY_API_KEY="+ann.Key).run()
	}
	balance := func() api.Credits { return *must(ann.Client.Account(ctx))(t).Balance }

	// Until billing is on, running is metered and free.
	w := newWitness(createOn(t, ann, api.CreateRequest{Labels: map[string]string{"=1+1": "a;@b"}}))
	w.pause()
	dozing := w.fork(api.ForkRequest{StartPaused: true})[0]
	free := w.refresh()
	equal(t, "with billing off", fmt.Sprint(free.RunningSeconds > 0, free.Cost, must(ann.Client.Account(ctx))(t).Balance == nil), "true 0 true")

	// A second of the default shape costs a credit.
	contains(t, "settings", admin("admin", "settings", "--billing", "on", "--vcpu-hour", "2400", "--gib-hour", "1200", "--minimum", "60s"), "2400 credits", "1m0s")
	equal(t, "starting credits", balance(), 500*api.Credit)
	brief := createOn(t, ann, api.CreateRequest{})
	brief.destroy()
	ran := brief.refresh()
	equal(t, "a brief one's cost", ran.Cost, api.Credits(max(60, ran.RunningSeconds))*api.Credit)
	equal(t, "the paused one, meanwhile", fmt.Sprint(w.refresh().RunningSeconds, w.refresh().Cost), fmt.Sprint(free.RunningSeconds, 0))
	check(t, s.AwaitPool(1))
	equal(t, "what pooled VMs cost", fmt.Sprint(*must(s.Client.Account(ctx))(t).Balance, len(ledgerOf(t, s))), "500 1")

	admin("admin", "top-up", "ann", (balance() - 2*api.Credit).String(), "--deduct", "--note", `=HYPERLINK("x")`)
	w.resume()
	equal(t, "why it was paused", w.await(api.StatusPaused).StatusReason, "its account ran out of credit")
	equal(t, "the balance is spent", balance() <= 0, true)
	for path, body := range map[string]string{
		"/v1/sandboxes": `{"shape":"s-1vcpu-1gb"}`, w.path("/resume"): "", w.path("/fork"): "", "/v1/judge": `{"programs":[{"code":"1","tests":"1"}]}`,
		"/v1/templates": `{"name":"a","dockerfile":"FROM base"}`, "/eqvps/sandboxes": "{}",
	} {
		got := send(t, ann, "POST", path, body, "Authorization", "Bearer "+ann.Key)
		equal(t, path+": "+got.body, got.status, http.StatusPaymentRequired)
	}
	must(ann.Client.Edit(ctx, dozing.ID, api.EditRequest{DestroyAfterIdleSeconds: new(api.MinDestroyIdleSeconds)}))(t)
	eventually(t, "one that was paused before to be held", func() bool { return dozing.refresh().StatusReason != "" })
	equal(t, "it", fmt.Sprint(dozing.refresh().Status, ": ", dozing.refresh().StatusReason), "paused: its account ran out of credit")
	dozing.destroy()
	asAnn("run", "--", "true").failed(t, 125, "no credit left", "top-up")
	contains(t, "the console", browse(t, s, signIn(t, ann), "GET", "", "").body, "no credit left")

	owed := balance()
	for range 2 {
		admin("admin", "top-up", "ann", "1000.5", "--id", "payment-1")
	}
	equal(t, "after a top-up that was sent twice", balance(), owed+1000_500_000)
	w.resume()
	w.testify()
	w.destroy()
	ledgerIsTrue(t, ann)

	before := balance()
	scored := decode[struct {
		Cost api.Credits `json:"cost_microcredits"`
	}](t, asAnn("eval", inRepository(t, "examples/eval/samples.jsonl"), "--problems", inRepository(t, "examples/eval/problems.jsonl"),
		"--isolation", "process", "--jobs", "1", "--out", filepath.Join(t.TempDir(), "out.jsonl"), "--json").ok(t))
	equal(t, "a run has a cost", scored.Cost > 0, true)
	eventually(t, "the judge's VM to go", func() bool { return len(must(ann.Live())(t)) == 0 })
	equal(t, "the balance after it", balance(), before-scored.Cost)

	contains(t, "usage", asAnn("usage", "--by", "shape").ok(t), "s-1vcpu-1gb", "CREDITS", balance().String()+" credits")
	earlier := time.Now().UTC().Add(-3 * time.Hour).Truncate(time.Hour)
	part := asAnn("usage", "--by", "shape", "--json", "--from", earlier.Add(time.Minute).Format(time.RFC3339), "--to", earlier.Add(time.Hour).Format(time.RFC3339))
	equal(t, "an earlier part of the day", decode[api.UsageReport](t, part.stdout).Total, api.Consumed{})
	contains(t, "the warning", part.stderr, "only whole hours are summed, so this is from "+earlier.Format(time.RFC3339))
	asAnn("admin", "settings", "--keep-audit", "0").failed(t, 1, "above 0, or forever")
	rows := must(csv.NewReader(strings.NewReader(asAnn("usage", "--csv").ok(t))).ReadAll())(t)
	var sum api.Credits
	for _, row := range rows[1:] {
		sum += must(api.ParseCredits(row[9]))(t)
	}
	equal(t, "the sum of the export", sum, balance())
	contains(t, "its text", fmt.Sprintf("%q", rows), `"'=1+1=a;'@b"`, `"'=HYPERLINK(\"x\")"`)
}

// Commands run on beside hooks, so a loop of pauses and resumes would otherwise be free.
func TestTheTimeOfHooksIsMetered(t *testing.T) {
	t.Parallel()
	_, ann := newAccount(t, srv, api.AccountRequest{ID: "ann"})
	b := createOn(t, ann, api.CreateRequest{})
	b.sh(`for dir in /etc/mayfly/{pre-pause,post-resume}.d; do mkdir -p $dir; printf '#!/bin/sh\nsleep 2\n' >$dir/wait; chmod +x $dir/wait; done`)
	b.pause()
	before := b.refresh().RunningSeconds
	b.resume()
	b.pause()
	if ran := b.refresh().RunningSeconds - before; ran < 4 {
		t.Errorf("a resume and a pause, with 2 s of hooks each, were metered as %d s", ran)
	}
	child := b.fork(api.ForkRequest{})[0]
	child.destroy()
	equal(t, "a fork's hook is metered", child.refresh().RunningSeconds >= 2, true)
}

func TestTheCPURule(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), ownServer(t, "--pool-max", "0")
	busy, idle := createOn(t, s, api.CreateRequest{}), createOn(t, s, api.CreateRequest{})
	busy.sh("head -c 64M /dev/zero >/dev/shm/held")
	spinning := busy.start(script("echo up; while :; do :; done"))
	spinning.out.await(t, "up")
	load, rest := must(s.Client.SandboxMetrics(ctx, busy.ID))(t), must(s.Client.SandboxMetrics(ctx, idle.ID))(t)
	if load.CPUPct <= rest.CPUPct || load.MemoryBytes < rest.MemoryBytes+32<<20 || load.MemoryLimitBytes != 1<<30 {
		t.Errorf("the busy one has %+v, and the idle one %+v", load, rest)
	}
	// The share is low because other tests have most of the machine.
	newCLI(t, "admin", "settings", "--cpu-rule", "15%", "--cpu-rule-time", "10s").local(s).run().ok(t)
	reason := busy.await(api.StatusPaused).StatusReason
	contains(t, "the reason", reason, "% of its CPU for 10 s, and this server allows 15%")
	<-spinning.done
	contains(t, "what its caller is told", fmt.Sprint(spinning.err), reason)
	equal(t, "the idle one", idle.refresh().Status, api.StatusRunning)
	equal(t, "its readings outlast it", len(must(s.Client.LoadSeries(ctx, busy.ID))(t).Points) > 0, true)
	equal(t, "its timeline's reason", must(s.Client.Timeline(ctx, busy.ID, client.Part{Limit: 1}))(t).Data[0].Reason, reason)
	if full {
		configure(t, s, api.SettingsEdit{CPURuleAction: api.CPURuleDestroy})
		busy.resume()
		contains(t, "the reason", busy.await(api.StatusDestroyed).StatusReason, "of its CPU")
	}
}
