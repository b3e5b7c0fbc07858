//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// build returns a template whose build has ended, and its log.
func build(t *testing.T, s *testbed.Server, request api.TemplateRequest) (api.Template, string) {
	t.Helper()
	request.Shape = small
	template, err := s.Client.CreateTemplate(t.Context(), request)
	check(t, err)
	return awaitBuild(t, s, template.ID)
}

func awaitBuild(t *testing.T, s *testbed.Server, id string) (api.Template, string) {
	t.Helper()
	var log strings.Builder
	final, err := s.Client.FollowTemplate(t.Context(), id, 0, func(line api.TemplateLog) {
		fmt.Fprintln(&log, line.Line)
	})
	check(t, err)
	template, err := s.Client.Template(t.Context(), id)
	check(t, err)
	equal(t, "the log's last word", final.Status, template.Status)
	return template, log.String()
}

func TestDockerfile(t *testing.T) {
	t.Parallel()
	var downloads atomic.Int32
	internet.Handle("packages.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		downloads.Add(1)
		fmt.Fprintf(w, "#!/bin/sh\necho tool %s\n", r.URL.Path)
	}))
	const dockerfile = `ARG BASE=` + busybox + `
FROM $BASE AS Fetch
ARG VERSION=1
RUN wget -qO /tool http://packages.test/$VERSION && chmod +x /tool

FROM unneeded.test/never:1

FROM $BASE
ARG VERSION
COPY --from=fetch /tool /opt/x/
COPY --link . /src
RUN <<END
echo app:x:1000:1000::/home/app:/bin/sh >>/etc/passwd
mkdir -p /srv/job && chown 1000 /srv/job && chmod 700 /srv/job && rm /bin/vi && head -c 8 /dev/urandom | md5sum >/built
END
ENV MODE="a b" PATH=/opt/x:$PATH
WORKDIR /srv/job
USER app
`
	s := imageServer(t)
	dir := writeFiles(t, map[string]string{".dockerignore": "Dockerfile\nsecret*\nlogs\n!logs/keep\n", "a b.txt": "1", "secret.key": "", "logs/keep": "", "logs/drop": ""})
	rebuild := func(last string) outcome {
		check(t, os.WriteFile(filepath.Join(dir, "Dockerfile"), []byte(dockerfile+last), 0o644))
		return newCLI(t, "template", "build", "app", dir, "--shape", small, "--build-arg", "VERSION=2", "--egress", "packages.test").local(s).run()
	}
	first := rebuild("RUN <<END\necho one >last\nEND")
	contains(t, "its id", first.ok(t), api.TemplatePrefix)
	contains(t, "the live log", first.stderr, "pulling "+busybox, "RUN wget", "FROM "+busybox)

	b := createOn(t, s, api.CreateRequest{Rootfs: "app", Shape: small})
	equal(t, "WORKDIR and USER", b.ash("pwd; id -un"), "/srv/job\napp")
	equal(t, "ENV", b.ash("echo $MODE, $FROM_BASE, $HOME, ${PATH%%:/usr/local/bin*}"), "a b, yes, /home/app, /opt/x:/usr/local/sbin")
	equal(t, "its files", b.ash("tool; cat last; test ! -e /bin/vi; cd /src; find . -type f | sort"), "tool /2\none\n./.dockerignore\n./a b.txt\n./logs/keep")
	_, err := s.Client.Upload(t.Context(), b.ID, "/tmp/new/dir/file", strings.NewReader("1"), client.CreateOptions{Mode: 0o600})
	check(t, err)
	equal(t, "an upload", b.ash("cd /tmp/new/dir; echo 2 >>file; touch next; cat file"), "12")
	given := createOn(t, s, api.CreateRequest{Rootfs: first.ok(t), Shape: small, Envs: map[string]string{"MODE": "create"}})
	equal(t, "a value given at create", given.ash("echo $MODE"), "create")
	equal(t, "one given at exec", given.ok(api.ExecRequest{Cmd: "sh", Args: []string{"-c", "echo $MODE $(id -u) $PWD"}, Env: map[string]string{"MODE": "exec"}, User: "0", Cwd: "/"}), "exec 0 /")
	equal(t, "a user who may not enter WORKDIR", given.ok(api.ExecRequest{Cmd: "pwd", User: "7"}), "/")
	given.destroy()
	built, snap := b.ash("cat /built"), b.snapshot(api.SnapshotRequest{})

	second := rebuild("RUN <<END\necho two >last\nEND")
	second.ok(t)
	equal(t, "steps taken from the cache", strings.Count(second.stderr, "Using cache"), 9)
	equal(t, "downloads", downloads.Load(), 1)
	equal(t, "after a rebuild", createOn(t, s, api.CreateRequest{Rootfs: "app", Shape: small}).ash("cat /built last"), built+"\ntwo")
	equal(t, "templates", newCLI(t, "template", "ls", "-q").local(s).run().ok(t), second.ok(t))
	contains(t, "show", newCLI(t, "sandbox", "template", "show", "app").local(s).run().ok(t), "ready", busybox)
	contains(t, "logs", newCLI(t, "template", "logs", "app").local(s).run().ok(t), "echo two", "template app is ready")
	contains(t, "df", newCLI(t, "system", "df").local(s).run().ok(t), second.ok(t), busybox)
	if full {
		rebuild("RUN --mount=type=ssh true\nCOPY secret.key /").failed(t, 1, "runs without its mount", "whatever .dockerignore names")
		contains(t, "show, after a failure", newCLI(t, "template", "show", "app").local(s).run().ok(t), "failed", second.ok(t)+", an earlier build")
		newCLI(t, "template", "build", "app", "--base", "app", "--shape", small).local(s).run().ok(t)
		equal(t, "a template on its own last build", createOn(t, s, api.CreateRequest{Rootfs: "app", Shape: small}).ash("cat last"), "two")
	}

	newCLI(t, "template", "rm", "app").local(s).run().ok(t)
	_, err = s.Client.Create(t.Context(), api.CreateRequest{Rootfs: "app"})
	refused(t, err, api.ReasonInvalid)
	check(t, s.Stop())
	check(t, s.Start(imageFlags()...))
	b.pause()
	b.resume()
	equal(t, "a sandbox of the first", b.ash("tool; cat last"), "tool /2\none")
	equal(t, "a snapshot of the first", createOn(t, s, api.CreateRequest{SnapshotID: snap.ID}).ash("id -un; tool"), "app\ntool /2")
}

func TestStartCommand(t *testing.T) {
	t.Parallel()
	s := imageServer(t)
	// It is slow to begin, and each start would give it another name.
	const server = `sleep 3; mkdir /site; cat /proc/sys/kernel/random/uuid >/site/index.html; echo serving; exec busybox httpd -f -p 8000 -h /site`
	built := newCLI(t, "template", "build", "warm", "--base", "base", "--shape", small, "--start", server, "--ready-port", "8000", "--json").local(s).run()
	equal(t, "its status", decode[api.Template](t, built.ok(t)).Status, api.TemplateReady)
	equal(t, "a builder was needed", strings.Contains(built.stderr, "builder"), false)

	pages, random := map[string]bool{}, map[string]bool{}
	for range 8 {
		b := createOn(t, s, api.CreateRequest{Rootfs: "warm", Shape: small, IngressEnabled: true})
		pages[visit(t, b.url(8000)).body], random[b.ash("od -An -N16 -tx8 /dev/urandom")] = true, true
		if len(random) == 8 {
			b.hasTheTime()
			equal(t, "what it serves", pages[b.ash("cat /site/index.html")+"\n"], true)
			equal(t, "its log", b.ash("cat /var/log/mayfly-start.log"), "serving")
		}
		b.destroy()
	}
	equal(t, "servers that were started", len(pages), 1)
	equal(t, "different random bytes", len(random), 8)
	check(t, s.Client.DeleteTemplate(t.Context(), "warm"))
	eventually(t, "its snapshot to go", func() bool { return usersBases(s) == 0 })
}
