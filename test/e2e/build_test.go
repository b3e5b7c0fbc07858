//go:build linux

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// These are about builds that go wrong. slowbuild_test.go has more.

// usersBases counts the base snapshots of users' images and start commands.
func usersBases(s *testbed.Server) (count int) {
	entries, _ := os.ReadDir(filepath.Join(s.DataDir(), "snapshots"))
	for _, e := range entries {
		if base, _ := snapshot.Read(filepath.Join(s.DataDir(), "snapshots", e.Name())); base != nil && strings.HasPrefix(e.Name(), "base-") && (base.StartOf != "" || image.IsUsers(base.Image.Name)) {
			count++
		}
	}
	return count
}

func nothingIsLeft(t *testing.T, s *testbed.Server) {
	t.Helper()
	eventually(t, "the builder to go", func() bool { return len(s.Guests())+stored(t, s, "uploads/") == 0 })
	equal(t, "images that were built", stored(t, s, "assets/"+image.BuiltPrefix), 0)
	equal(t, "snapshots", usersBases(s), 0)
}

func upload(t *testing.T, s *testbed.Server, content []byte) string {
	t.Helper()
	blob, err := s.Client.UploadBlob(t.Context(), bytes.NewReader(content))
	check(t, err)
	return blob.ID
}

func TestFailingStep(t *testing.T) {
	t.Parallel()
	s := imageServer(t)
	dir := writeFiles(t, map[string]string{"Dockerfile": "FROM base\n\n# a comment\nRUN echo before; \\\n  busybox wget -q http://b.test || exit 7\nRUN echo never\n"})
	result := newCLI(t, "template", "build", "bad", dir, "--egress", "a.test").local(s).run()
	result.failed(t, 1, "mayfly: line 4 of the Dockerfile failed: RUN echo before; busybox wget", "\nbefore\nwget: bad address", "status 7", "egress rules denied b.test")
	template, log := awaitBuild(t, s, "bad")
	equal(t, "the record", encode([]any{template.Status, template.FailedLine}), `["failed",4]`)
	equal(t, "a later step ran", strings.Contains(log, "never"), false)
	newCLI(t, "run", "--rootfs", "bad", "true").local(s).run().failed(t, 125, "failed to build (line 4")
	newCLI(t, "template", "logs", "-f", "bad").local(s).run().failed(t, 1, "line 4")
	nothingIsLeft(t, s)
}

func TestCancelledBuild(t *testing.T) {
	t.Parallel()
	s := imageServer(t)
	dir := writeFiles(t, map[string]string{"Dockerfile": "FROM base\nRUN echo looping $((1+1)); while :; do :; done\n"})
	command := newCLI(t, "template", "build", "loop", dir).local(s).start()
	command.stderr.await(t, map[bool]string{true: "looping 2", false: "booting a builder"}[full])
	check(t, command.Process.Signal(os.Interrupt))
	equal(t, "its status", command.wait().status, -int(syscall.SIGINT))
	equal(t, "templates", newCLI(t, "template", "ls", "-q").local(s).run().ok(t), "")
	nothingIsLeft(t, s)
}

func TestAccountsShareTheBuilders(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), imageServer(t)
	_, ann := newAccount(t, s, api.AccountRequest{ID: "ann"})
	_, bob := newAccount(t, s, api.AccountRequest{ID: "bob"})
	for i, as := range []*testbed.Server{ann, ann, ann, bob} {
		must(as.Client.CreateTemplate(ctx, api.TemplateRequest{Name: fmt.Sprint("t", i), Dockerfile: "FROM base\nRUN sleep 999"}))(t)
	}
	check(t, ann.Client.DeleteTemplate(ctx, "t0"))
	eventually(t, "bob's turn", func() bool { return must(bob.Client.Template(ctx, "t3"))(t).Status == api.TemplateBuilding })
	equal(t, "ann's third", must(ann.Client.Template(ctx, "t2"))(t).Status, api.TemplatePending)
	check(t, bob.Client.DeleteTemplate(ctx, "t3"))
	must(ann.Client.CreateTemplate(ctx, api.TemplateRequest{Name: "t4", Dockerfile: "FROM base\nRUN sleep 999"}))(t)

	must(s.Client.EditAccount(ctx, "ann", api.AccountEdit{Suspended: new(true)}))(t)
	for _, name := range []string{"t1", "t2", "t4"} {
		template, _ := awaitBuild(t, &testbed.Server{Client: s.Client.As("ann")}, name)
		contains(t, name, template.Error, "suspended")
	}
}

func TestBadTemplateRequests(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		request api.TemplateRequest
		reason  api.Reason
		says    string
	}{
		{api.TemplateRequest{Name: "Not OK", Base: "base"}, api.ReasonInvalid, "lower-case"},
		{api.TemplateRequest{Name: "base", Base: "base"}, api.ReasonConflict, "built-in"},
		{api.TemplateRequest{Name: "a"}, api.ReasonInvalid, "dockerfile is required"},
		{api.TemplateRequest{Name: "a", Dockerfile: "RUN true"}, api.ReasonInvalid, "line 1 of the Dockerfile: a FROM must come first"},
		{api.TemplateRequest{Name: "a", Dockerfile: "FROM base\n\nRNU true"}, api.ReasonInvalid, `line 3 of the Dockerfile: "RNU"`},
		{api.TemplateRequest{Name: "a", Dockerfile: "FROM Not/An:Image:"}, api.ReasonInvalid, "line 1"},
		{api.TemplateRequest{Name: "a", Dockerfile: strings.Repeat("#\n", api.MaxDockerfileBytes)}, api.ReasonInvalid, "the limit"},
		{api.TemplateRequest{Name: "a", Base: "nope"}, api.ReasonInvalid, `unknown base "nope"`},
		{api.TemplateRequest{Name: "a", Base: "a"}, api.ReasonInvalid, `unknown base "a"`},
		{api.TemplateRequest{Name: "a", Base: "base", Target: "x"}, api.ReasonInvalid, "no stage"},
		{api.TemplateRequest{Name: "a", Base: "base", Context: "../../admin.key"}, api.ReasonNotFound, "no upload"},
		{api.TemplateRequest{Name: "a", Base: "base", Egress: []string{"a b"}}, api.ReasonInvalid, "a b"},
		{api.TemplateRequest{Name: "a", Base: "base", Shape: "huge"}, api.ReasonInvalid, "unknown shape"},
		{api.TemplateRequest{Name: "a", Base: "base", TimeoutSeconds: -1}, api.ReasonInvalid, "timeout_seconds"},
		{api.TemplateRequest{Name: "a", Base: "base", Start: &api.Start{}}, api.ReasonInvalid, "needs a command"},
	} {
		_, err := srv.Client.CreateTemplate(t.Context(), c.request)
		contains(t, c.says, refused(t, err, c.reason).Message, c.says)
	}
	mayfly(t, "template", "build", "a", t.TempDir()).failed(t, 1, "Dockerfile", "-f")
	mayfly(t, "template", "build", "a", "--base", "base", "--ready-port", "1").failed(t, 1, "need --start")
	mayfly(t, "run", "--target", "a", "true").failed(t, 125, "needs -f")
	mayfly(t, "template", "show", "none").failed(t, 1, "no template")
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// hostileTar tries to write in a directory, by every way that an archive has. Then it is a bomb.
func hostileTar(t *testing.T, dir string, bombMiB int64) []byte {
	t.Helper()
	up := strings.Repeat("../", 20) + dir[1:]
	entries := testbed.Tar(
		entry{Name: "link", Link: dir}, entry{Name: "link/canary", Content: "by a link"}, entry{Name: "up", Link: up}, entry{Name: "up/new", Content: "by a link"},
		entry{Name: dir + "/canary", Content: "by its name"}, entry{Name: up + "/canary", Content: "by .."})
	if bombMiB == 0 {
		return entries
	}
	const endMarker = 1024
	return gzipped(t, io.MultiReader(bytes.NewReader(entries[:len(entries)-endMarker]), testbed.TarHeader("bomb", bombMiB<<20), io.LimitReader(zeros{}, bombMiB<<20+endMarker)))
}

func TestHostileArchives(t *testing.T) {
	t.Parallel()
	s, dir := imageServer(t, "--build-disk-mib", "64"), writeFiles(t, map[string]string{"canary": "as it was"})
	load := func(archive []byte) error {
		_, err := s.Client.PullImage(t.Context(), api.ImageRequest{Archive: upload(t, s, archive)})
		return err
	}
	bomb := hostileTar(t, dir, int64(times(96, 512)))
	contains(t, "as an archive", refused(t, load(hostileTar(t, dir, 0)), api.ReasonInvalid).Message, "manifest.json")
	contains(t, "compressed", refused(t, load(bomb), api.ReasonInvalid).Message, "compressed")
	escape := testbed.Tar(entry{Name: "manifest.json", Content: `[{"Config": "config", "Layers": []}]`}, entry{Name: "config", Link: filepath.Join(s.DataDir(), "admin.key")})
	contains(t, "a link out of an archive", refused(t, load(escape), api.ReasonInvalid).Message, `has no file "config"`)

	template, _ := build(t, s, api.TemplateRequest{Name: "a", Dockerfile: "FROM scratch\nCOPY . /", Context: upload(t, s, bomb)})
	contains(t, "as a context", template.Error, "cannot unpack the context", "--build-disk-mib")
	if full {
		contains(t, "as a layer", refused(t, load(saved(t, imageOf(t, v1.Config{}, bomb))), api.ReasonTooLarge).Message, "--build-disk-mib")
		// Whether it is refused is for the builder to say.
		t.Log("a layer with only the paths and links:", load(saved(t, imageOf(t, v1.Config{}, hostileTar(t, dir, 0)))))
	}

	entries, err := os.ReadDir(dir)
	check(t, err)
	canary, err := os.ReadFile(filepath.Join(dir, "canary"))
	check(t, err)
	equal(t, "the host's files", encode([]any{len(entries), string(canary)}), `[1,"as it was"]`)
	nothingIsLeft(t, s)
}
