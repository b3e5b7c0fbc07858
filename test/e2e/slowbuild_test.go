//go:build linux && images

package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

func mustBuild(t *testing.T, s *testbed.Server, request api.TemplateRequest) {
	t.Helper()
	template, log := build(t, s, request)
	if template.Status != api.TemplateReady {
		t.Fatalf("the build failed:\n%s", log)
	}
}

func TestImagesBuildLimits(t *testing.T) {
	t.Parallel()
	s := imageServer(t, "--build-disk-mib", "64")
	template, _ := build(t, s, api.TemplateRequest{Name: "loop", Dockerfile: "FROM base\nRUN while :; do echo again; sleep 1; done", TimeoutSeconds: 60})
	contains(t, "a loop", template.Error, "line 2", "again", "has taken 1m0s")
	nothingIsLeft(t, s)

	template, _ = build(t, s, api.TemplateRequest{Name: "fill", Dockerfile: "FROM base\nRUN cat /dev/zero >/big"})
	contains(t, "a full disk", template.Error, "line 2", "--build-disk-mib")
	equal(t, "layer caches", stored(t, s, "layers/"), 0)
	nothingIsLeft(t, s)

	template, _ = build(t, s, api.TemplateRequest{Name: "hog", Dockerfile: "FROM base\nRUN python3 -c 'b\"x\" * (2 << 30)' || python3 -c '[b\"x\" * (1 << 20) + bytes([i % 9]) for i in range(9999)]'"})
	contains(t, "full memory", template.Error, "line 2", "--build-shape")
	nothingIsLeft(t, s)
}

func TestImagesStartFailures(t *testing.T) {
	t.Parallel()
	s := imageServer(t)
	template, _ := build(t, s, api.TemplateRequest{Name: "exits", Base: "base", Start: &api.Start{Command: []string{"sh", "-c", "echo no config >&2; exit 3"}, ReadyPort: 80}})
	contains(t, "one that exits", template.Error, "status 3", "no config")
	template, _ = build(t, s, api.TemplateRequest{Name: "never", Base: "base", Start: &api.Start{Command: []string{"sleep", "999"}, ReadyCommand: []string{"ls", "/up"}, TimeoutSeconds: 3}})
	contains(t, "one that is never ready", template.Error, "not ready after 3s", "/up")
	template, _ = build(t, s, api.TemplateRequest{Name: "slow", Base: "base", TimeoutSeconds: 5, Start: &api.Start{Command: []string{"sleep", "999"}, ReadyPort: 80, TimeoutSeconds: 1800}})
	contains(t, "one that outlasts its build", template.Error, "has taken 5s")
	nothingIsLeft(t, s)
}

func TestImagesBuildsSurviveRestarts(t *testing.T) {
	t.Parallel()
	s := imageServer(t, "--max-builds", "1")
	restart := func() {
		s.Kill()
		check(t, s.Start(imageFlags("--max-builds", "1")...))
	}
	submit := func(request api.TemplateRequest) {
		request.Shape = small
		_, err := s.Client.CreateTemplate(t.Context(), request)
		check(t, err)
	}
	awaitLog := func(name string, attempt int, text string) {
		eventually(t, text, func() bool {
			log, err := s.Client.TemplateLog(t.Context(), name, attempt)
			check(t, err)
			return strings.Contains(log, text)
		})
	}
	submit(api.TemplateRequest{Name: "first", Dockerfile: "FROM " + busybox + "\nCOPY file /", Context: upload(t, s, testbed.Tar(entry{Name: "file", Content: "kept"}))})
	submit(api.TemplateRequest{Name: "queued", Base: "base"})
	awaitLog("first", 1, "STEP 2/2")
	restart()
	first, log := awaitBuild(t, s, "first")
	equal(t, "after a restart", encode([]any{first.Status, first.Attempts}), `["ready",2]`)
	contains(t, "its log", log, "the server was restarted")
	equal(t, "its context", createOn(t, s, api.CreateRequest{Rootfs: "first", Shape: small}).ash("cat /file"), "kept")
	queued, _ := awaitBuild(t, s, "queued")
	equal(t, "one that was waiting", encode([]any{queued.Status, queued.Attempts}), `["ready",1]`)

	submit(api.TemplateRequest{Name: "doomed", Dockerfile: "FROM base\nRUN sleep 999"})
	for attempt := range api.MaxBuildAttempts {
		awaitLog("doomed", attempt+1, "booting a builder")
		restart()
	}
	doomed, _ := awaitBuild(t, s, "doomed")
	contains(t, "one that never had the time", doomed.Error, "stopped during each of 3 attempts")
	eventually(t, "only the sandbox's VM", func() bool { return len(s.Guests()) == 1 })
}

func TestImagesCacheEviction(t *testing.T) {
	t.Parallel()
	// There is room for three and a half of these, and for no snapshot of one.
	s := imageServer(t, "--image-cache-mib", "21")
	name := func(n int) string { return fmt.Sprint(testbed.Registry, "/cache:", n) }
	pull := func(n int) {
		noise := make([]byte, 3<<20) // and busybox is as much
		rand.Read(noise)
		check(t, internet.Push(name(n), onBusybox(t, v1.Config{}, testbed.Tar(entry{Name: "noise", Content: string(noise)}))))
		_, err := s.Client.PullImage(t.Context(), api.ImageRequest{Name: name(n)})
		check(t, err)
	}
	await := func(want ...int) {
		t.Helper()
		var names []string
		for _, n := range want {
			names = append(names, name(n))
		}
		eventually(t, fmt.Sprint("images ", want), func() bool {
			return newCLI(t, "image", "ls", "-q").local(s).run().ok(t) == strings.Join(names, "\n") && stored(t, s, "assets/"+image.PulledPrefix) == len(want)
		})
	}
	for n := range 3 {
		pull(n)
	}
	_, err := s.Client.PullImage(t.Context(), api.ImageRequest{Name: name(0)}) // which is a use
	check(t, err)
	pull(3)
	await(3, 0, 2)

	b := createOn(t, s, api.CreateRequest{Rootfs: name(2), Shape: small})
	sum := b.ash("md5sum /noise")
	b.pause()
	await(2)
	b.resume()
	equal(t, "one that is in use", b.ash("echo 3 >/proc/sys/vm/drop_caches; md5sum /noise"), sum)
	b.destroy()
	await()
	equal(t, "snapshots", usersBases(s), 0)
}

func TestImagesRunDockerfile(t *testing.T) {
	t.Parallel()
	s := imageServer(t)
	archive := string(gzipped(t, strings.NewReader(string(testbed.Tar(entry{Name: "inside", Content: "unpacked"})))))
	dir := writeFiles(t, map[string]string{"a.tgz": archive, "word": "one", "Dockerfile": `FROM ` + busybox + `
ADD a.tgz /
ADD http://a.test/ /fetched
COPY <<END /written
by a heredoc
END
RUN --mount=type=bind,source=word,target=/w --mount=type=cache,target=/c cat /w >>/c/all && cp /c/all /words
ENTRYPOINT ["cat"]
CMD ["/inside", "/fetched", "/words", "/written"]
`})
	run := func(args ...string) outcome {
		return newCLI(t, append([]string{"run", "--shape", small, "-f", filepath.Join(dir, "Dockerfile")}, args...)...).local(s).run()
	}
	equal(t, "its own command", run().ok(t), "unpackeda.testoneby a heredoc")
	again := run("echo", "given")
	equal(t, "with nothing changed", encode([]string{again.ok(t), again.stderr}), `["given",""]`)
	check(t, os.WriteFile(filepath.Join(dir, "word"), []byte("two"), 0o644))
	equal(t, "with a file changed, and the cache mount kept", run("cat", "/words").ok(t), "onetwo")
}

func TestImagesBuildOnTemplates(t *testing.T) {
	t.Parallel()
	s := imageServer(t)
	mustBuild(t, s, api.TemplateRequest{Name: "lower", Dockerfile: "FROM " + busybox + "\nRUN mkdir /d && touch /d/old /gone\nRUN rm /bin/vi\nENV A=1\nONBUILD RUN touch /triggered"})
	mustBuild(t, s, api.TemplateRequest{Name: "upper", Base: "lower", Dockerfile: "RUN rm -r /d /gone && mkdir /d && touch /d/new\nCOPY --from=base /etc/debian_version /"})
	check(t, s.Client.DeleteTemplate(t.Context(), "lower"))
	b := createOn(t, s, api.CreateRequest{Rootfs: "upper", Shape: small})
	const look, want = "echo $A $(ls /d /triggered /gone /bin/vi) $(cut -d. -f1 /debian_version)", "1 /triggered /d: new 13"
	equal(t, "its layers", b.ash(look), want)
	booted := createOn(t, s, api.CreateRequest{SnapshotID: b.snapshot(api.SnapshotRequest{Type: api.SnapshotDisk}).ID})
	equal(t, "booted again", booted.ash(look), want)

	mustBuild(t, s, api.TemplateRequest{Name: "bare", Dockerfile: "FROM scratch\nCOPY --from=upper / /\nRUN rm /triggered"})
	equal(t, "from scratch", createOn(t, s, api.CreateRequest{Rootfs: "bare", Shape: small}).ash("echo $A $(ls /d /triggered)"), "/d: new")
}

func TestImagesWithTheCreateOSSDK(t *testing.T) {
	t.Parallel()
	s := imageServer(t)
	check(t, internet.Push("nodeops/sandbox:alpine", onBusybox(t, v1.Config{})))
	runSDK(t, s, "createos-ts/slow.mjs")
	runClient(t, s, "test/sdk/createos-py", "env", "MAYFLY_TEST_BUILD=1", tool("python/bin/python"), "-Bm", "pytest", "test_templates.py")
	leftNothing(t, s)
}
