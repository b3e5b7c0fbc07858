//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// fixtures has data directories that earlier versions wrote: VERSION.tar.gz, and
// VERSION.json for what is known of it. None is ever changed. See TestWriteFixture.
const fixtures = "testdata/datadirs"

// auditPath is recorded last and checked first, since acting for an account adds to it.
const auditPath = "/v1/admin/audit?limit=500"

// fixture is what is known of one. Its secrets open nothing else.
type fixture struct {
	// Account owns all but the settings. Key is its own.
	Account, Key string
	// Refused are keys and tokens that must not work, with the status that each gets.
	Refused map[string]int
	// Paused lacks its memory. It has Token and Env, and a disk that its rules keep it from.
	Paused, Token string
	Env           map[string]string
	// Create is the request that made Paused, with RequestKey as its idempotency key.
	Create     json.RawMessage
	RequestKey string
	// Template's image has Program, which prints its environment.
	Template, Program, Snapshot string
	// These have files' contents by path: in the image, then on the snapshot's disk, and
	// then on the paused sandbox's. "" is for one that has been deleted.
	ImageFiles, SnapshotFiles, PausedFiles map[string]string
	// Answers has what an operator who acts for Account was told, by path.
	Answers map[string]any
}

func TestOpensWhatEarlierVersionsWrote(t *testing.T) {
	t.Parallel()
	all := must(filepath.Glob(fixtures + "/*.json"))(t)
	equal(t, "there are fixtures", len(all) > 0, true)
	for _, path := range all {
		stem := strings.TrimSuffix(path, ".json")
		t.Run(filepath.Base(stem), func(t *testing.T) {
			f, s := decode[fixture](t, string(must(os.ReadFile(path))(t))), idleServer(t)
			check(t, os.MkdirAll(s.DataDir(), 0o700))
			runTool(t, "tar", "-xzf", stem+".tar.gz", "-C", s.DataDir())
			check(t, s.Launch(append([]string{"--pool-max", "0"}, testbed.NetworkFlags...)...))
			f.checkAnswers(t, s)
			f.checkSecrets(t, s)
			f.checkDisks(t, s.WithKey(f.Key))
			equal(t, "problems", encode(decode[api.Verification](t, newCLI(t, "system", "verify", "--json").local(s).run().ok(t)).Problems), "[]")
		})
	}
}

func runTool(t *testing.T, name string, args ...string) {
	t.Helper()
	if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
}

// ask acts for the account, since a use of its own key would change what is stored about that.
func (f fixture) ask(t *testing.T, s *testbed.Server, path string) any {
	t.Helper()
	got := send(t, s, "GET", path, "", api.ActAsHeader, f.Account)
	if got.status != http.StatusOK {
		t.Fatalf("GET %s: %d %s", path, got.status, got.body)
	}
	if !strings.Contains(got.header.Get("Content-Type"), "application/json") {
		return got.body
	}
	return decode[any](t, got.body)
}

func (f fixture) checkAnswers(t *testing.T, s *testbed.Server) {
	rest := slices.DeleteFunc(slices.Sorted(maps.Keys(f.Answers)), func(path string) bool { return path == auditPath })
	for _, path := range append([]string{auditPath}, rest...) {
		for _, loss := range losses(path+" ", f.Answers[path], f.ask(t, s, path)) {
			t.Error(loss)
		}
	}
}

// losses lists what of a JSON value is missing or different now. An object may have gained fields.
func losses(at string, was, is any) (all []string) {
	switch was := was.(type) {
	case map[string]any:
		if is, ok := is.(map[string]any); ok {
			for name, value := range was {
				all = append(all, losses(at+"."+name, value, is[name])...)
			}
			return all
		}
	case []any:
		if is, ok := is.([]any); ok && len(is) == len(was) {
			for i := range was {
				all = append(all, losses(fmt.Sprintf("%s[%d]", at, i), was[i], is[i])...)
			}
			return all
		}
	default:
		if was == is {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s was %.500s, and is %.500s", at, encode(was), encode(is))}
}

func (f fixture) checkSecrets(t *testing.T, s *testbed.Server) {
	ctx, owner := t.Context(), s.WithKey(f.Key)
	equal(t, "whose the key is", must(owner.Client.Whoami(ctx))(t).UserID, f.Account)
	equal(t, "what the token opens", must(s.WithKey(f.Token).Client.Get(ctx, f.Paused))(t).ID, f.Paused)
	for secret, status := range f.Refused {
		equal(t, "the status for "+secret, send(t, s.WithKey(secret), "GET", "/v1/sandboxes/"+f.Paused, "").status, status)
	}
	again := send(t, owner, "POST", "/v1/sandboxes", string(f.Create), api.IdempotencyHeader, f.RequestKey)
	contains(t, "a repeat of its create", again.body, `"id":"`+f.Paused+`"`)
}

// checkDisks boots the three at once.
func (f fixture) checkDisks(t *testing.T, owner *testbed.Server) {
	boots := map[string]func(*testing.T){
		"template": func(t *testing.T) {
			createOn(t, owner, api.CreateRequest{Rootfs: f.Template, Shape: small}).hasFiles(f.ImageFiles)
		},
		"snapshot": func(t *testing.T) {
			createOn(t, owner, api.CreateRequest{SnapshotID: f.Snapshot}).hasFiles(f.ImageFiles, f.SnapshotFiles)
		},
		"paused": func(t *testing.T) {
			ctx := t.Context()
			b := box{api.Sandbox{ID: f.Paused}, t, owner}
			b.allow(testbed.EmptyBucketHost)
			must(owner.Client.Resume(ctx, b.ID, api.ResumeRequest{ColdBoot: true}))(t)
			b.hasFiles(f.ImageFiles, f.SnapshotFiles, f.PausedFiles)
			env := b.ok(api.ExecRequest{Cmd: f.Program}) + "\n"
			for name, value := range f.Env {
				contains(t, "its env", env, name+"="+value+"\n")
			}
			equal(t, "its disk, whose credentials were sealed", b.mounts(), string(api.MountMounted))
			// Until then, it would be found to lack its memory.
			eventually(t, "its saved state to go", func() bool { return stored(t, owner, "snapshots/pause-") == 0 })
		},
	}
	var all sync.WaitGroup
	for name, boot := range boots {
		all.Go(func() { t.Run(name, boot) })
	}
	all.Wait()
}

// hasFiles takes the layers of a fixture's files, the lowest first.
func (b box) hasFiles(layers ...map[string]string) {
	b.t.Helper()
	want := map[string]string{}
	for _, layer := range layers {
		maps.Copy(want, layer)
	}
	for path, content := range want {
		file, err := b.server.Client.Download(b.t.Context(), b.ID, path)
		if content == "" {
			refused(b.t, err, api.ReasonNotFound)
			continue
		}
		check(b.t, err)
		equal(b.t, path, string(must(io.ReadAll(file))(b.t)), content)
		check(b.t, file.Close())
	}
}
