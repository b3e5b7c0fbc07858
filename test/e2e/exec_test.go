//go:build linux

package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
)

func TestExecResults(t *testing.T) {
	b := createOn(t, srv, api.CreateRequest{Envs: map[string]string{"A": "from create", "B": "kept"}})
	const odd = "a b\n'\"$(x) `y` ; --z €"
	withScript := func(text string, r api.ExecRequest) api.ExecRequest {
		r.Cmd, r.Args = "sh", []string{"-c", text}
		return r
	}
	failed := func(message, errno string) api.ExecResult {
		return api.ExecResult{Exit: api.Exit{ExitCode: -1, Error: message, Errno: errno}}
	}
	for name, c := range map[string]struct {
		request api.ExecRequest
		want    api.ExecResult
	}{
		"both streams and the status": {script("echo out; echo err >&2; exit 7"), api.ExecResult{Stdout: "out\n", Stderr: "err\n", Exit: api.Exit{ExitCode: 7}}},
		"arguments stay text":         {api.ExecRequest{Cmd: "printf", Args: []string{"%s|", odd, ""}}, api.ExecResult{Stdout: odd + "||"}},
		"defaults":                    {script("echo $(id -un) $PWD $HOME $(umask)"), api.ExecResult{Stdout: "root / /root 0022\n"}},
		"exec's env beats create's":   {withScript(`echo "$A|$B|$C"`, api.ExecRequest{Env: map[string]string{"A": odd, "C": "new"}}), api.ExecResult{Stdout: odd + "|kept|new\n"}},
		"cwd":                         {api.ExecRequest{Cmd: "./pwd", Cwd: "/usr/bin"}, api.ExecResult{Stdout: "/usr/bin\n"}},
		"user by name":                {withScript("echo $(id -u):$(id -G) $HOME >/dev/stdout", api.ExecRequest{User: "nobody"}), api.ExecResult{Stdout: "65534:65534 /nonexistent\n"}},
		"user by number":              {withScript("echo $(id -u):$(id -G)", api.ExecRequest{User: "1234:56"}), api.ExecResult{Stdout: "1234:56\n"}},
		"stdin":                       {api.ExecRequest{Cmd: "cat", Stdin: odd}, api.ExecResult{Stdout: odd}},
		"no stdin is an empty one":    {api.ExecRequest{Cmd: "cat"}, api.ExecResult{}},
		"stdin that is never read":    {api.ExecRequest{Cmd: "true", Stdin: strings.Repeat("x", 1<<20)}, api.ExecResult{}},
		"death by signal":             {script("kill -TERM $$"), api.ExecResult{Exit: api.Exit{ExitCode: -1, Signal: "SIGTERM"}}},
		"nothing of the agent's leaks": {
			script("ls -m /proc/$$/fd; cat /proc/self/timerslack_ns; echo ${GODEBUG:-none}; grep -E 'SigIgn|SigBlk' /proc/self/status | cut -f2"),
			api.ExecResult{Stdout: "0, 1, 2\n50000\nnone\n0000000000000000\n0000000000000000\n"},
		},
		"unknown command":   {api.ExecRequest{Cmd: "nope"}, failed("nope: command not found", "ENOENT")},
		"its own PATH":      {api.ExecRequest{Cmd: "true", Env: map[string]string{"PATH": "/opt"}}, failed("true: command not found", "ENOENT")},
		"not executable":    {api.ExecRequest{Cmd: "/etc/passwd"}, failed("/etc/passwd: permission denied", "EACCES")},
		"missing directory": {api.ExecRequest{Cmd: "true", Cwd: "/nope"}, failed("working directory /nope: no such file or directory", "")},
		"unknown user":      {api.ExecRequest{Cmd: "true", User: "zed"}, failed(`no user "zed" in the sandbox's /etc/passwd; give a numeric uid, or add the user`, "")},
	} {
		t.Run(name, func(t *testing.T) {
			b.t = t
			equal(t, "buffered", b.exec(c.request), c.want)

			var stdout, stderr strings.Builder
			command, err := srv.Client.Start(t.Context(), b.ID, c.request)
			check(t, err)
			exit, err := command.Wait(&stdout, &stderr)
			check(t, err)
			equal(t, "streamed", api.ExecResult{Stdout: stdout.String(), Stderr: stderr.String(), Exit: exit}, c.want)
		})
	}
}

// The child cannot go on until the test lets it, so the command must have
// returned without it.
func TestBackgroundChildOutlivesItsCommand(t *testing.T) {
	b := newBox(t)
	const command = "(until [ -e /tmp/go ]; do sleep 0.2; done; echo x; touch /tmp/ok$$) & echo up"
	equal(t, "buffered", b.exec(script(command)), api.ExecResult{Stdout: "up\n"})
	streamed := b.start(script(command))
	<-streamed.done
	equal(t, "streamed", streamed.out.String(), "up\n")
	equal(t, "CLI", mayfly(t, "sandbox", "exec", b.ID, "--", "sh", "-c", command), outcome{stdout: "up\n"})

	b.sh("touch /tmp/go")
	eventually(t, "the children to survive their write", func() bool { return b.sh("ls /tmp | grep -c ^ok || true") == "3" })
	eventually(t, "orphans to be reaped", func() bool { return b.sh("ps -eo stat | grep -c ^Z || true") == "0" })
}

func TestTimeoutKillsTheWholeTree(t *testing.T) {
	b := newBox(t)
	request := script("trap '' TERM; setsid sleep 300 & sleep 300; echo late")
	request.TimeoutMS = 1000
	want := api.Exit{ExitCode: -1, Signal: "SIGKILL", TimedOut: true}
	equal(t, "buffered", b.exec(request), api.ExecResult{Exit: want})
	streamed := b.start(request)
	<-streamed.done
	equal(t, "streamed", streamed.exit, want)
	equal(t, "streamed output", streamed.out.String(), "")
	equal(t, "sleepers left", b.sh("pgrep -c sleep || true"), "0")
}

func TestDisconnectKillsTheWholeTree(t *testing.T) {
	b := newBox(t)
	command := b.start(script("setsid sleep 300 & echo up; sleep 300"))
	command.out.await(t, "up")
	command.cancel()
	eventually(t, "the sleepers to die", func() bool { return b.sh("pgrep -c sleep || true") == "0" })
}

func TestCharactersAreNeverSplit(t *testing.T) {
	b := newBox(t)
	want := strings.Repeat("€", 100000) + "\n"
	request := api.ExecRequest{Cmd: "python3", Args: []string{"-c", "print('€'*100000)"}}
	buffered := send(t, srv, http.MethodPost, b.path("/exec"), encode(request))
	equal(t, "buffered", decode[api.Envelope[api.ExecResponse]](t, buffered.body).Data.Result.Stdout, want)

	var streamed strings.Builder
	for _, frame := range decodeLines[api.ExecFrame](t, send(t, srv, http.MethodPost, b.path("/exec?stream=true"), encode(request)).body) {
		streamed.WriteString(frame.Stdout)
	}
	equal(t, "streamed", streamed.String(), want)
	equal(t, "CLI", mayfly(t, "sandbox", "exec", b.ID, "--", request.Cmd, request.Args[0], request.Args[1]).stdout, want)
	equal(t, "length", len(want), 300001)
}

func TestOutputCap(t *testing.T) {
	b := newBox(t)
	whole := strings.Repeat("x", api.MaxOutputBytes)
	for _, redirect := range []string{"", ">&2"} {
		for extra := range 2 {
			request := script(fmt.Sprintf("head -c %d /dev/zero | tr '\\0' x %s; exit 3", api.MaxOutputBytes+extra, redirect))
			result := decode[api.Envelope[api.ExecResponse]](t, send(t, srv, http.MethodPost, b.path("/exec"), encode(request)).body).Data.Result
			notice, intact := strings.CutPrefix(result.Stdout+result.Stderr, whole)
			equal(t, "the first MiB is intact", intact, true)
			equal(t, "has a notice", notice != "", extra > 0)
			equal(t, "truncated", result.Truncated, extra > 0)
			equal(t, "exit code", result.ExitCode, 3)

			exact := b.exec(request)
			equal(t, "bytes through the client", exact.Stdout+exact.Stderr, whole)
			equal(t, "truncated through the client", exact.Truncated, extra > 0)
		}
	}
	streamed := b.start(script("head -c 3000000 /dev/zero"))
	<-streamed.done
	equal(t, "a stream has no cap", len(streamed.out.String()), 3000000)
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.Read(data)
	return data
}

func TestBase64IsExact(t *testing.T) {
	b := newBox(t)
	data := base64.StdEncoding.EncodeToString(randomBytes(100_000))
	request := api.ExecRequest{Cmd: "cat", Stdin: data, Encoding: api.EncodingBase64}
	got := send(t, srv, http.MethodPost, b.path("/exec"), encode(request))
	equal(t, "stdout", decode[api.Envelope[api.ExecResponse]](t, got.body).Data.Result.Stdout, data)
}

func TestStreamFrames(t *testing.T) {
	b := newBox(t)
	stream := func(request api.ExecRequest) string {
		request.Stream = true
		got := send(t, srv, http.MethodPost, b.path("/exec"), encode(request))
		equal(t, "content type", got.header.Get("Content-Type"), "application/x-ndjson")
		return got.body
	}
	const heartbeat = `{"hb":true}` + "\n"
	quiet := stream(script("echo a; sleep 6; echo b >&2"))
	contains(t, "a quiet stream", quiet, heartbeat)
	equal(t, "frames", strings.ReplaceAll(quiet, heartbeat, ""), `{"stdout":"a\n"}`+"\n"+`{"stderr":"b\n"}`+"\n"+`{"exit_code":0}`+"\n")
	equal(t, "a failed start", stream(api.ExecRequest{Cmd: "nope"}), `{"error":"nope: command not found","errno":"ENOENT"}`+"\n"+`{"exit_code":-1}`+"\n")
}

func TestStdinAndSignalRoutes(t *testing.T) {
	b := newBox(t)
	request := script("trap 'echo caught; exit 9' USR1; cat; echo closed; while :; do sleep 0.1; done")
	request.KeepStdin = true
	command, err := srv.Client.Start(t.Context(), b.ID, request)
	check(t, err)
	var out watched
	exit := make(chan api.Exit, 1)
	go func() {
		result, _ := command.Wait(&out, io.Discard)
		exit <- result
	}()
	in, typed := io.Pipe()
	fed := make(chan error, 1)
	go func() { fed <- command.Feed(t.Context(), in) }()
	for _, line := range []string{"one\n", "two\n"} {
		_, err := io.WriteString(typed, line)
		check(t, err)
		out.await(t, line)
	}
	check(t, typed.Close())
	check(t, <-fed)
	out.await(t, "closed")
	equal(t, "errno", refused(t, command.Feed(t.Context(), strings.NewReader("x")), api.ReasonConflict).Errno, "EPIPE")
	check(t, command.Signal(t.Context(), "SIGUSR1"))
	equal(t, "exit", <-exit, api.Exit{ExitCode: 9})
	refused(t, command.Signal(t.Context(), "SIGUSR1"), api.ReasonNotFound)
}

func TestConcurrentCommandsKeepTheirOwnOutput(t *testing.T) {
	b := newBox(t)
	// A reader that has stalled must not hold up the others.
	_, err := srv.Client.Start(t.Context(), b.ID, api.ExecRequest{Cmd: "yes"})
	check(t, err)
	var all sync.WaitGroup
	for i := range 24 {
		all.Go(func() {
			text := strings.Repeat(fmt.Sprint(i, ","), 5000)
			response, err := srv.Client.Exec(t.Context(), b.ID, api.ExecRequest{Cmd: "cat", Stdin: text})
			equal(t, "error", err, nil)
			equal(t, "output", response.Result.Stdout, text)
		})
	}
	all.Wait()
}

func TestDestroyEndsCommandsWithAReason(t *testing.T) {
	b := newBox(t)
	command := b.start(script("echo up; sleep 300"))
	command.out.await(t, "up")
	_, err := srv.Client.Destroy(t.Context(), b.ID)
	check(t, err)
	<-command.done
	contains(t, "error", refused(t, command.err, api.ReasonConflict).Message, "destroyed")
}
