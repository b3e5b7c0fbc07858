//go:build linux

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func overQuota(t *testing.T, err error, name api.Quota) {
	t.Helper()
	refusal := refused(t, err, api.ReasonOverQuota)
	contains(t, "the refusal", refusal.Message, "quota of "+string(name))
	equal(t, "it says when to try again", refusal.RetryAfter > 0, true)
}

func setQuotas(t *testing.T, account string, quotas api.Quotas) {
	t.Helper()
	edit := api.AccountEdit{Quotas: quotas}
	for _, name := range api.AllQuotas() {
		if _, set := quotas[name]; !set {
			edit.ResetQuotas = append(edit.ResetQuotas, name)
		}
	}
	must(srv.Client.EditAccount(t.Context(), account, edit))(t)
}

// atOnce makes n calls together, and returns how many succeeded. The rest must be over a quota.
func atOnce(t *testing.T, n int, name api.Quota, call func(int) error) (succeeded int) {
	t.Helper()
	var all sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		all.Go(func() { errs[i] = call(i) })
	}
	all.Wait()
	for _, err := range errs {
		if err == nil {
			succeeded++
		} else {
			overQuota(t, err, name)
		}
	}
	return succeeded
}

func TestConcurrentRequestsNeverPassAQuota(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	for name, limit := range map[api.Quota]int64{api.QuotaSandboxes: 2, api.QuotaVCPUs: 2, api.QuotaMemory: 3071, api.QuotaStorage: 30719} {
		for range times(1, 10) {
			account, ann := newAccount(t, srv, api.AccountRequest{ID: "ann", Quotas: api.Quotas{name: limit}})
			made := atOnce(t, 24, name, func(int) error {
				_, err := ann.Client.Create(ctx, api.CreateRequest{})
				return err
			})
			equal(t, "creates under a quota of "+string(name), made, 2)
			equal(t, "records, since a refusal leaves none", query(t, srv, `SELECT count(*) FROM sandboxes WHERE owner = $1`, account), "2")
			check(t, srv.Empty(account))
		}
	}

	// Forks and resumes count too, and what is paused holds no vCPU.
	account, ann := newAccount(t, srv, api.AccountRequest{ID: "ann", Quotas: api.Quotas{api.QuotaSandboxes: 5, api.QuotaVCPUs: 2}})
	b := createOn(t, ann, api.CreateRequest{})
	_, err := ann.Client.Fork(ctx, b.ID, api.ForkRequest{Count: 2})
	overQuota(t, err, api.QuotaVCPUs)
	b.pause()
	equal(t, "forks", atOnce(t, 8, api.QuotaSandboxes, func(int) error {
		_, err := ann.Client.Fork(ctx, b.ID, api.ForkRequest{Count: 2, StartPaused: true})
		return err
	}), 2)
	paused := must(ann.Live())(t)
	equal(t, "resumes", atOnce(t, len(paused), api.QuotaVCPUs, func(i int) error {
		_, err := ann.Client.Resume(ctx, paused[i].ID, api.ResumeRequest{})
		return err
	}), 2)
	equal(t, "what it has", must(ann.Client.Whoami(ctx))(t).Stats, api.SandboxStats{Running: 2, Paused: 3, Total: 5})

	got := send(t, ann, "POST", "/v1/sandboxes", `{"shape":"s-1vcpu-1gb"}`)
	equal(t, "on the wire", fmt.Sprint(got.status, " ", got.header.Get("Retry-After")), "429 5")
	newCLI(t, "admin", "account", "edit", account, "--quota", "sandboxes=default", "--quota", "vcpus=3").run().ok(t)
	createOn(t, ann, api.CreateRequest{})
	contains(t, "whoami", newCLI(t, "whoami").env("MAYFLY_ACCOUNT="+account).run().ok(t), account, "3 of 3")
}

func TestQuotasOnCommandsStorageAndRequests(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	account, ann := newAccount(t, srv, api.AccountRequest{ID: "ann", Quotas: api.Quotas{api.QuotaCommands: 2}})
	b := createOn(t, ann, api.CreateRequest{})
	commands := func(want float64) {
		t.Helper()
		eventually(t, fmt.Sprint(want, " commands"), func() bool { return must(ann.Client.Account(ctx))(t).InUse[api.QuotaCommands] == want })
	}
	background, streamed := b.background("sleep 999"), b.start(script("echo up; sleep 999"))
	streamed.out.await(t, "up")
	_, err := ann.Client.Exec(ctx, b.ID, script("touch /root/ran"))
	overQuota(t, err, api.QuotaCommands)
	_, err = ann.Client.StartProcess(ctx, b.ID, api.ProcessRequest{Cmd: "touch", Args: []string{"/root/ran"}})
	overQuota(t, err, api.QuotaCommands)
	_, err = ann.Client.RunCode(ctx, b.ID, api.CodeRequest{Code: "open('/root/ran', 'w')"})
	overQuota(t, err, api.QuotaCommands)
	_, err = ann.Client.Stat(ctx, b.ID, "/root/ran")
	refused(t, err, api.ReasonNotFound)
	streamed.cancel()
	commands(1)
	equal(t, "started at once", atOnce(t, 8, api.QuotaCommands, func(int) error {
		_, err := ann.Client.StartProcess(ctx, b.ID, api.ProcessRequest{Cmd: "sleep", Args: []string{"999"}})
		return err
	}), 1)
	b.pause()
	commands(0)
	b.resume()
	commands(2)
	must(ann.Client.StopProcess(ctx, b.ID, background.id, 0))(t)
	commands(1)

	setQuotas(t, account, api.Quotas{api.QuotaStorage: 10240})
	_, err = ann.Client.CreateSnapshot(ctx, b.ID, api.SnapshotRequest{})
	overQuota(t, err, api.QuotaStorage)
	_, err = ann.Client.Resize(ctx, b.ID, 20480)
	overQuota(t, err, api.QuotaStorage)
	_, err = ann.Client.CreateTemplate(ctx, api.TemplateRequest{Name: "a", Dockerfile: "FROM base"})
	overQuota(t, err, api.QuotaStorage)
	equal(t, "what is stored", fmt.Sprint(b.refresh().DiskMiB, must(ann.Client.Snapshots(ctx, ""))(t), must(ann.Client.Templates(ctx))(t)), "10240 [] []")

	setQuotas(t, account, api.Quotas{api.QuotaStorage: 10243})
	var kept string
	equal(t, "uploads of 2 MiB", atOnce(t, 4, api.QuotaStorage, func(int) error {
		blob, err := ann.Client.UploadBlob(ctx, bytes.NewReader(make([]byte, 2<<20)))
		if err == nil {
			kept = blob.ID
		}
		return err
	}), 1)
	build(t, ann, api.TemplateRequest{Name: "a", Dockerfile: "FROM a.test/none:1", Context: kept}) // which fails, and uses it up
	setQuotas(t, account, api.Quotas{api.QuotaStorage: 3 * 10240})
	both := []box{b, b.fork(api.ForkRequest{})[0]}
	equal(t, "resizes", atOnce(t, len(both), api.QuotaStorage, func(i int) error {
		_, err := ann.Client.Resize(ctx, both[i].ID, 20480)
		return err
	}), 1)

	setQuotas(t, account, api.Quotas{api.QuotaRequests: 2})
	for range 2 {
		b.refresh()
	}
	got := send(t, ann, "DELETE", b.path(""), "")
	wait, _ := strconv.Atoi(got.header.Get("Retry-After"))
	equal(t, "over the rate: "+got.body, got.status == http.StatusTooManyRequests && wait > 0 && wait <= 30, true)
	equal(t, "the operator's view", must(srv.Client.As(account).Get(ctx, b.ID))(t).Status, api.StatusRunning)

	// Our own client waits its turn.
	setQuotas(t, account, api.Quotas{api.QuotaRequests: 30})
	waited := false
	ann.Client.OnWait = func(string) { waited = true }
	for i := 0; !waited && i < 200; i++ {
		must(ann.Client.List(ctx, client.ListOptions{}))(t)
	}
	equal(t, "it has waited", waited, true)
}

func TestAnAccountAtItsQuotaDoesNotHoldUpTheJudge(t *testing.T) {
	t.Parallel()
	_, ann := newAccount(t, srv, api.AccountRequest{ID: "ann", Quotas: api.Quotas{api.QuotaVCPUs: 1}})
	endless := api.JudgeRequest{TimeLimitMS: 60_000, Programs: []api.Program{{Code: "while True: pass", Tests: "1"}}}
	for range 2*runtime.NumCPU() + 1 { // more than it has slots
		defer must(ann.Client.Judge(t.Context(), endless))(t).Close()
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	other := must(srv.Client.Judge(ctx, api.JudgeRequest{Programs: []api.Program{{Code: right, Tests: "assert f() == 1"}}}))(t)
	defer other.Close()
	equal(t, "another's verdict", collect(t, other)[0].Outcome, passed)
	eventually(t, "ann to have her one VM", func() bool { return must(ann.Client.Account(ctx))(t).InUse[api.QuotaVCPUs] == 1 })
}
