//go:build linux

package e2e

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// outcome is how the CLI ended. status is negative for a signal.
type outcome struct {
	stdout, stderr string
	status         int
}

// cli is the command line, pointed at the shared server.
type cli struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr watched
}

func newCLI(t *testing.T, args ...string) *cli {
	limit := testbed.Patience
	if args[0] == "eval" || slices.Contains(args, "backup") { // compressing takes minutes under the race detector
		limit = time.Hour
	}
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	c := &cli{Cmd: exec.CommandContext(ctx, testbed.Binary(), args...), t: t}
	c.Env = append(os.Environ(), "MAYFLY_URL="+srv.URL, "MAYFLY_API_KEY="+srv.Key)
	c.Stdout, c.Stderr = &c.stdout, &c.stderr
	return c
}

func (c *cli) env(pairs ...string) *cli {
	c.Env = append(c.Env, pairs...)
	return c
}

// local points the CLI at a data directory's own daemon.
func (c *cli) local(s *testbed.Server) *cli {
	return c.env("MAYFLY_URL=", "MAYFLY_API_KEY=", "MAYFLY_DATA_DIR="+s.DataDir())
}

func (c *cli) stdin(r io.Reader) *cli {
	c.Stdin = r
	return c
}

func (c *cli) start() *cli {
	c.t.Helper()
	check(c.t, c.Start())
	return c
}

func (c *cli) wait() outcome {
	_ = c.Wait()
	result := outcome{c.stdout.String(), c.stderr.String(), c.ProcessState.ExitCode()}
	if status := c.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		result.status = -int(status.Signal())
	}
	return result
}

func (c *cli) run() outcome { return c.start().wait() }

func mayfly(t *testing.T, args ...string) outcome { return newCLI(t, args...).run() }

// ok returns the trimmed output of a success.
func (o outcome) ok(t *testing.T) string {
	t.Helper()
	if o.status != 0 {
		t.Fatalf("mayfly failed: %+v", o)
	}
	return strings.TrimSpace(o.stdout)
}

func (o outcome) failed(t *testing.T, status int, says ...string) {
	t.Helper()
	equal(t, "status of "+o.stderr, o.status, status)
	contains(t, "stderr", o.stderr, says...)
}

func noSandboxLeft(t *testing.T) { t.Helper(); leftNothing(t, srv) }

func TestRunIsLikeALocalCommand(t *testing.T) {
	defer noSandboxLeft(t)
	equal(t, "streams", mayfly(t, "run", "--", "sh", "-c", "echo out; echo err >&2; exit 42"), outcome{"out\n", "err\n", 42})
	equal(t, "flags", newCLI(t, "run", "--env", "A=1=2", "-e", "B", "--cwd", "/tmp", "--user", "nobody", "--egress", "@none",
		"sh", "-c", "echo $A $B $PWD $USER").env("B=mine").run(), outcome{stdout: "1=2 mine /tmp nobody\n"})
	data := randomBytes(3_000_000)
	equal(t, "binary stdin", newCLI(t, "run", "cat").stdin(bytes.NewReader(data)).run(), outcome{stdout: string(data)})
	equal(t, "death by signal", mayfly(t, "run", "sh", "-c", "kill -SEGV $$"), outcome{status: 139})
	mayfly(t, "run", "nope").failed(t, 127, "nope: command not found")
	mayfly(t, "run", "/etc/passwd").failed(t, 126, "permission denied")
	mayfly(t, "run", "--shape", "huge", "true").failed(t, 125, "unknown shape", "s-1vcpu-1gb")
	mayfly(t, "run", "--egress", "a.test,b.test", "true").failed(t, 125, "each rule by itself")
	result := decode[api.ExecResponse](t, mayfly(t, "run", "--json", "echo", "hi").ok(t)).Result
	equal(t, "JSON", result, api.ExecResult{Stdout: "hi\n"})
}

func pipe(t *testing.T) (r, w *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	check(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

func TestRunWithStdinThatNobodyCloses(t *testing.T) {
	defer noSandboxLeft(t)
	stdin, typed := pipe(t)
	equal(t, "true", newCLI(t, "run", "true").stdin(stdin).run(), outcome{})
	timedOut := newCLI(t, "run", "--timeout", "1s", "sh", "-c", "cat; echo late").stdin(stdin).run()
	timedOut.failed(t, 124, "timed out after 1s")
	equal(t, "output", timedOut.stdout, "")

	dialogue := newCLI(t, "run", "sh", "-c", "read a; echo got $a; read b; echo got $b").stdin(stdin).start()
	for _, word := range []string{"one", "two"} {
		_, err := typed.WriteString(word + "\n")
		check(t, err)
		dialogue.stdout.await(t, "got "+word)
	}
	equal(t, "status", dialogue.wait().status, 0)
}

func TestRunForwardsSignals(t *testing.T) {
	defer noSandboxLeft(t)
	endless, err := os.Open("/dev/zero") // which the command never reads
	check(t, err)
	defer endless.Close()
	for name, c := range map[string]struct {
		signal syscall.Signal
		script string
		want   outcome
	}{
		"Ctrl-C kills it, and then the CLI": {syscall.SIGINT, "echo up; exec sleep 300", outcome{stdout: "up\n", status: -int(syscall.SIGINT)}},
		"Ctrl-C can be caught":              {syscall.SIGINT, "trap 'echo bye; exit 5' INT; echo up; while :; do sleep 0.2; done", outcome{stdout: "up\nbye\n", status: 5}},
		"SIGTERM":                           {syscall.SIGTERM, "echo up; exec sleep 300", outcome{stdout: "up\n", status: 143}},
	} {
		run := newCLI(t, "run", "bash", "-c", c.script).stdin(endless).start()
		run.stdout.await(t, "up")
		check(t, run.Process.Signal(c.signal))
		equal(t, name, run.wait(), c.want)
	}
}

func TestRunIntoAClosedPipe(t *testing.T) {
	defer noSandboxLeft(t)
	head, stdout := pipe(t)
	run := newCLI(t, "run", "yes")
	run.Stdout = stdout
	run.start()
	line, err := bufio.NewReader(head).ReadString('\n')
	check(t, errors.Join(err, head.Close()))
	equal(t, "line", line, "y\n")
	equal(t, "outcome", run.wait(), outcome{status: 141})
}

func TestSandboxVerbs(t *testing.T) {
	defer noSandboxLeft(t)
	id := mayfly(t, "sandbox", "create", "--name", "verbs", "--label", "team=a\x1b[31m", "--env", "A=b").ok(t)
	equal(t, "exec by name", mayfly(t, "sb", "exec", "verbs", "--env", "C=d", "--", "sh", "-c", "echo $A$C; exit 3"), outcome{stdout: "bd\n", status: 3})
	equal(t, "get", decode[api.Sandbox](t, mayfly(t, "sandbox", "get", "verbs", "--json").ok(t)).ID, id)
	contains(t, "get", mayfly(t, "sandbox", "get", id).ok(t), "verbs", "running", `team=a\x1b[31m`)
	contains(t, "list", mayfly(t, "sandbox", "list", "--wide").ok(t), id, "verbs", "team=a")
	equal(t, "list by label", mayfly(t, "sandbox", "list", "-q", "--label", "team=b").ok(t), "")
	equal(t, "shapes", len(decode[[]api.Shape](t, mayfly(t, "sandbox", "shapes", "-o", "json").ok(t))), 11)
	contains(t, "rootfs", mayfly(t, "sandbox", "rootfs").ok(t), "base", "Debian 13")
	contains(t, "version", mayfly(t, "version", "--json").ok(t), `"version"`)

	contains(t, "completing a name", mayfly(t, "__complete", "sandbox", "exec", "ver").stdout, "verbs\n", ":4\n")
	equal(t, "completing a shape", mayfly(t, "__complete", "run", "--shape", api.DefaultShape).stdout, api.DefaultShape+"\n:4\n")
	equal(t, "completing an image", mayfly(t, "__complete", "sandbox", "create", "--rootfs", "devb").stdout, "devbox:1\n:0\n")
	equal(t, "completing an image's file", mayfly(t, "__complete", "eval", "--rootfs", "./").stdout, ":0\n")
	equal(t, "completing a file of samples", mayfly(t, "__complete", "eval", "sam").stdout, ":0\n")
	mayfly(t, "sandbox", "exec", "verbs", "grep", "-e", "x=y", "f").failed(t, 125, "put -- before")
	mayfly(t, "sandbox", "create", "--disk", "data").failed(t, 1, "--disk", "DISK:/PATH")
	mayfly(t, "sandbox", "desktop", "verbs").failed(t, 1, "no `sandbox desktop`")
	mayfly(t, "sandbox", "get", "").failed(t, 1, "no sandbox is named")
	newCLI(t, "sandbox", "list").env("MAYFLY_API_KEY=wrong").run().failed(t, 1, "invalid api key", "MAYFLY_API_KEY")
	newCLI(t, "sandbox", "list").env("MAYFLY_URL=http://127.0.0.1:1").run().failed(t, 1, "cannot reach", "mayfly serve")
	newCLI(t, "sandbox", "list").env("MAYFLY_URL=localhost:7780").run().failed(t, 1, "MAYFLY_URL", "http://")

	removed := mayfly(t, "sandbox", "rm", "ghost", "verbs")
	removed.failed(t, 1, `no sandbox is named "ghost"`)
	equal(t, "the other was removed", removed.stdout, id+"\n")
	mayfly(t, "sandbox", "rm", "--force", "ghost").ok(t)
	equal(t, "list", mayfly(t, "sandbox", "list", "--json").ok(t), "[]")
	contains(t, "list --all", mayfly(t, "sandbox", "list", "--all", "-q").ok(t), id)
}

func TestPushAndPull(t *testing.T) {
	b, dir := newBox(t), t.TempDir()
	tree, data := filepath.Join(dir, "tree"), string(randomBytes(200_000))
	check(t, errors.Join(os.MkdirAll(tree+"/sub", 0o755), os.WriteFile(tree+"/sub/a b#", []byte(data), 0o750), os.Symlink("sub", tree+"/link")))

	mayfly(t, "sandbox", "push", b.ID, tree, "/w").ok(t)
	mayfly(t, "sandbox", "push", b.ID, tree, "/w/inside/").ok(t)
	mayfly(t, "sandbox", "push", b.ID, tree+"/sub/a b#", "/tmp").ok(t)
	newCLI(t, "sandbox", "push", b.ID, "-", "/w/typed").stdin(strings.NewReader("typed")).run().ok(t)
	equal(t, "pushed", b.sh("stat -c %a:%s /w/link/a* /w/inside/tree/sub/a* /tmp/a* /w/typed | xargs"), "750:200000 750:200000 750:200000 644:5")

	mayfly(t, "sandbox", "pull", b.ID, "/w", dir+"/back").ok(t)
	equal(t, "a directory", readFile(t, dir+"/back/link/a b#"), data)
	mayfly(t, "sandbox", "pull", b.ID, "/w/typed", dir).ok(t)
	equal(t, "a file", readFile(t, dir+"/typed"), "typed")
	equal(t, "stdout", mayfly(t, "sandbox", "pull", b.ID, "/tmp/a b#", "-").stdout, data)

	// What the sandbox has put at a path cannot change where a pull writes.
	b.sh("mkdir -p /out/result.txt; echo evil >/out/result.txt/typed; ln -s " + dir + " /out/way")
	mayfly(t, "sandbox", "pull", b.ID, "/out/result.txt", dir).ok(t)
	equal(t, "a directory where a file was expected", readFile(t, dir+"/result.txt/typed"), "evil\n")
	mayfly(t, "sandbox", "pull", b.ID, "/out/.", dir+"/back").ok(t)
	mayfly(t, "sandbox", "pull", b.ID, "/out/result.txt/.", dir+"/back/way").failed(t, 1, "symbolic link")

	mayfly(t, "sandbox", "pull", b.ID, "/nope", dir+"/typed").failed(t, 1, "/nope: no such file")
	equal(t, "a failed pull leaves the file", readFile(t, dir+"/typed"), "typed")
	mayfly(t, "sandbox", "push", b.ID, dir+"/nope", "/w").failed(t, 1, "no such file")
}

// Whatever a package does as it is loaded delays every command.
func TestLittleIsDoneBeforeACommand(t *testing.T) {
	command := newCLI(t, "--version").env("GODEBUG=inittrace=1")
	command.Path = inRepository(t, "bin/mayfly") // the race detector empties pools, and so multiplies what is allocated
	trace := command.run().stderr
	loaded := regexp.MustCompile(`init (\S+) .* (\d+) bytes`).FindAllStringSubmatch(trace, -1)
	equal(t, "packages were traced", len(loaded) > 0, true)
	for _, one := range loaded {
		if decode[int](t, one[2]) > 1<<20 {
			t.Errorf("%s allocates %s bytes", one[1], one[2])
		}
	}
}
