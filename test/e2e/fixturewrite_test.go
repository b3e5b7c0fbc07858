//go:build linux

package e2e

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/crypto/ssh"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// notInFixtures are patterns of tar's.
var notInFixtures = []string{
	// These are about the machine.
	"./boot", "./cgroup.json", "./daemon.*", "./ingress",
	// These can be made again.
	"./snapshots/base-*", "./layers/*", "./assets/.*",
	// Memory takes tens of megabytes, holds a kernel, and suits only the monitor that wrote it.
	"./snapshots/*/memory", "./snapshots/*/state",
}

// TestWriteFixture adds a fixture for the version under test, and runs only by its name:
//
//	make e2e RUN=TestWriteFixture
//
// Nothing in one may run out as time passes.
func TestWriteFixture(t *testing.T) {
	ctx, s := t.Context(), ownServer(t, imageFlags()...)
	stem := filepath.Join(fixtures, must(s.Client.System(ctx))(t).Version)
	if _, err := os.Stat(stem + ".json"); err == nil || strings.HasSuffix(stem, "dirty") || strings.HasSuffix(stem, "dev") {
		t.Fatalf("%s: write one fixture for a version, from a clean checkout", stem)
	}
	f := &fixture{Account: "ann@example.test", Refused: map[string]int{}}
	owner := f.addAccounts(t, s)
	f.addImages(t, owner)
	ended := f.addSandboxes(t, owner)
	equal(t, "problems", encode(must(s.Client.Verify(ctx))(t).Problems), "[]") // which waits for what is being sealed
	f.record(t, s, ended)

	check(t, s.Stop())
	args := []string{"-czSf", stem + ".tar.gz", "--sort=name", "--numeric-owner", "--anchored"}
	for _, pattern := range notInFixtures {
		args = append(args, "--exclude", pattern)
	}
	for _, asset := range must(os.ReadDir(filepath.Join(s.DataDir(), "assets")))(t) {
		if !image.IsUsers(asset.Name()) { // it is from the cache
			args = append(args, "--exclude", "./assets/"+asset.Name())
		}
	}
	runTool(t, "tar", append(args, "-C", s.DataDir(), ".")...)
	check(t, os.WriteFile(stem+".json", append(must(json.MarshalIndent(f, "", "\t"))(t), '\n'), 0o644))
	user := must(os.Stat(fixtures))(t).Sys().(*syscall.Stat_t)
	check(t, errors.Join(os.Chown(stem+".json", int(user.Uid), int(user.Gid)), os.Chown(stem+".tar.gz", int(user.Uid), int(user.Gid))))
	check(t, s.Launch(imageFlags()...)) // to be emptied
}

func (f *fixture) addAccounts(t *testing.T, s *testbed.Server) (owner *testbed.Server) {
	ctx, century := t.Context(), new(int64(api.MaxKeepDays))
	configure(t, s, api.SettingsEdit{
		Billing: new(true), VCPUHour: new(2 * api.Credit), ShapeHour: map[string]api.Credits{small: 7 * api.Credit}, MinimumSeconds: new(int64(60)),
		StartingCredits: new(100 * api.Credit), DefaultQuotas: api.Quotas{api.QuotaVCPUs: 16}, CPURuleSeconds: new(int64(1200)), CPURuleAction: api.CPURuleDestroy,
		KeepSandboxesDays: century, KeepTimelineDays: century, KeepAuditDays: century,
	})
	_, owner = newAccount(t, s, api.AccountRequest{ID: f.Account, Quotas: api.Quotas{api.QuotaSandboxes: 9}})
	must(s.Client.TopUp(ctx, f.Account, api.TopUp{Amount: 25 * api.Credit, Note: "for the première", IdempotencyKey: "top-up-1"}))(t)
	revoked := must(owner.Client.CreateKey(ctx, "a lost laptop"))(t)
	must(owner.Client.RevokeKey(ctx, revoked.ID))(t)
	_, suspended := newAccount(t, s, api.AccountRequest{ID: "bob", Role: api.RoleOperator})
	must(s.Client.EditAccount(ctx, "bob", api.AccountEdit{Suspended: new(true)}))(t)
	f.Key, f.Refused[revoked.Secret], f.Refused[suspended.Key] = owner.Key, http.StatusUnauthorized, http.StatusForbidden
	return owner
}

func (f *fixture) addImages(t *testing.T, owner *testbed.Server) {
	const reference = testbed.Registry + "/tiny:1"
	program := filepath.Join(t.TempDir(), "show")
	runTool(t, "gcc", "-static", "-nostdlib", "-ffreestanding", "-fno-stack-protector", "-fno-ident", "-s", "-o", program, fixtures+"/show.c")
	f.Template, f.Program = "app", "show"
	f.ImageFiles = map[string]string{"/srv/pulled": "from the registry\n", "/srv/copied": "from the build's context\n"}
	check(t, internet.Push(reference, imageOf(t, v1.Config{Env: []string{"PATH=/app"}}, testbed.Tar(
		entry{Name: "app/show", Content: string(must(os.ReadFile(program))(t))}, entry{Name: "srv/pulled", Content: f.ImageFiles["/srv/pulled"]}))))
	built, log := build(t, owner, api.TemplateRequest{
		Name: f.Template, Dockerfile: "FROM " + reference + "\nCOPY copied /srv/\nENV FROM_IMAGE=yes\nCMD [\"show\"]\n",
		Context: upload(t, owner, testbed.Tar(entry{Name: "copied", Content: f.ImageFiles["/srv/copied"]})),
	})
	if built.Status != api.TemplateReady {
		t.Fatal(log)
	}
	failed, _ := build(t, owner, api.TemplateRequest{Name: "broken", Dockerfile: "FROM " + testbed.Registry + "/none:1\n"})
	equal(t, "the other template", failed.Status, api.TemplateFailed)
}

// addSandboxes leaves one paused, and returns another that has ended.
func (f *fixture) addSandboxes(t *testing.T, owner *testbed.Server) (ended string) {
	ctx := t.Context()
	must(owner.Client.CreateNetwork(ctx, "backend"))(t)
	must(owner.Client.CreateDisk(ctx, emptyDisk("data", "the-secret-of-a-disk")))(t)
	public, _, err := ed25519.GenerateKey(nil)
	check(t, err)
	env := map[string]string{"TOKEN": "sealed away", "GREETING": "grüß dich"}
	request := api.CreateRequest{
		Name: "kept", Rootfs: f.Template, Shape: small, Envs: env, Labels: map[string]string{"team": "storage"}, Region: "here",
		Egress: []string{ipA + ":5432", "*.a.test"}, Networks: []api.NetworkRef{{ID: "backend"}}, IngressEnabled: true, IngressTokenRequired: true,
		SSHKeys:  []string{string(ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(public))(t)))},
		Lifetime: api.Lifetime{AutoPauseAfterSeconds: 3600}, IdempotencyKey: "create-1",
	}
	b := createOn(t, owner, request)
	f.Paused, f.Create, f.RequestKey = b.ID, json.RawMessage(encode(request)), request.IdempotencyKey
	f.Env = map[string]string{"FROM_IMAGE": "yes"}
	maps.Copy(f.Env, env)
	f.Refused[must(owner.Client.CreateToken(ctx, b.ID))(t).Token] = http.StatusUnauthorized
	f.Token = must(owner.Client.RotateToken(ctx, b.ID))(t).Token

	b.ok(api.ExecRequest{Cmd: f.Program, Args: []string{"knock", env["TOKEN"]}})
	eventually(t, "both knocks to be logged", func() bool { return len(must(owner.Client.EgressLog(ctx, b.ID))(t).Entries) == 2 })
	eventually(t, "a line on its console", func() bool { return strings.Contains(b.logs().Console, "knocked") })
	f.SnapshotFiles = map[string]string{"/work/notes/é.txt": "written before the snapshot\n", "/srv/copied": "changed\n", "/srv/pulled": ""}
	b.putFiles(f.SnapshotFiles)
	f.Snapshot = b.snapshot(api.SnapshotRequest{Type: api.SnapshotDisk, Name: "before"}).ID

	child := b.fork(api.ForkRequest{Name: "ended", AddEnvs: map[string]string{"MORE": "for the child"}, Labels: map[string]string{"role": "fork"}, TimeoutMinutes: new(30)})[0]
	child.exec(api.ExecRequest{Cmd: "missing"})
	child.destroy()

	f.PausedFiles = map[string]string{"/work/later": "written before the pause\n"}
	b.putFiles(f.PausedFiles)
	// So the FUSE client, which is not ours, is never put on its disk.
	contains(t, "its disk", b.attach("/mnt/data").MountError, "deny")
	b.pause()
	return child.ID
}

func (b box) putFiles(files map[string]string) {
	b.t.Helper()
	for path, content := range files {
		if content == "" {
			check(b.t, b.server.Client.Remove(b.t.Context(), b.ID, path, false))
		} else {
			must(b.server.Client.Upload(b.t.Context(), b.ID, path, strings.NewReader(content), client.CreateOptions{}))(b.t)
		}
	}
}

// record leaves out the logs and traffic of the ended sandbox, which are kept for only a week.
func (f *fixture) record(t *testing.T, s *testbed.Server, ended string) {
	day := func(offset int) string { return time.Now().UTC().AddDate(0, 0, offset).Format(time.DateOnly) }
	period, paused := "?from="+day(-1)+"&to="+day(1), "sandboxes/"+f.Paused
	f.Answers = map[string]any{}
	for _, path := range []string{
		"admin/settings", "admin/accounts", "account", "keys", "usage" + period, "usage/ledger",
		"sandboxes", "sandboxes?status=destroyed&labels=" + url.QueryEscape(`{"role":"fork"}`), "sandboxes/" + ended + "/timeline",
		paused + "/timeline", paused + "/logs", paused + "/egress/log", paused + "/bandwidth", paused + "/forks", paused + "/access-token", paused + "/disks",
		"networks/backend", "disks", "snapshots", "images", "templates", "templates/app?include=dockerfile", "templates/app/logs", "templates/broken/logs",
	} {
		f.Answers["/v1/"+path] = withoutUnstored(f.ask(t, s, "/v1/"+path))
	}
	f.Answers[auditPath] = f.ask(t, s, auditPath)
}

// withoutUnstored drops the fields that are worded, or depend on the server's address, when they are asked for.
func withoutUnstored(value any) any {
	switch value := value.(type) {
	case map[string]any:
		delete(value, "ingress_url_template")
		delete(value, "mount_error")
		for _, field := range value {
			withoutUnstored(field)
		}
	case []any:
		for _, item := range value {
			withoutUnstored(item)
		}
	}
	return value
}
