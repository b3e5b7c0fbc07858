//go:build linux

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// managed is a process in a box.
type managed struct {
	box
	id string
}

func (b box) spawn(request api.ProcessRequest) managed {
	b.t.Helper()
	started, err := b.server.Client.StartProcess(b.t.Context(), b.ID, request)
	check(b.t, err)
	return managed{b, started.ID}
}

func (b box) background(text string) managed {
	b.t.Helper()
	return b.spawn(api.ProcessRequest{Cmd: "sh", Args: []string{"-c", text}})
}

func (m managed) route(rest string) string { return m.path("/processes/" + m.id + rest) }

func (m managed) record() api.Process {
	m.t.Helper()
	view, err := m.server.Client.Process(m.t.Context(), m.ID, m.id)
	check(m.t, err)
	return view
}

func (m managed) say(text string) {
	m.t.Helper()
	check(m.t, m.server.Client.WriteProcess(m.t.Context(), m.ID, m.id, []byte(text)))
}

// until replays the output after a seq, and disconnects once it has text. It returns the last seq.
func (m managed) until(after int64, text string) (output string, seq int64) {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), 2*time.Minute)
	defer cancel()
	_, err := m.server.Client.FollowProcess(ctx, m.ID, m.id, after, func(frame api.ProcessFrame) error {
		if output, seq = output+string(frame.Data), frame.Seq; strings.Contains(output, text) {
			return io.EOF
		}
		return nil
	})
	if err != io.EOF { //nolint:errorlint // the callback's own
		m.t.Fatalf("%v, and no %q in %q", err, text, output)
	}
	return output, seq
}

func TestProcessRoutes(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	call := func(method, path, body string, status int) string {
		t.Helper()
		got := send(t, srv, method, path, body)
		equal(t, method+" "+path+": "+got.body, got.status, status)
		return got.body
	}
	started := decode[api.Envelope[api.Process]](t, call("POST", b.path("/processes"),
		`{"cmd":"sh","args":["-c","echo $A $PWD $USER; cat >&2; exit 3"],"env":{"A":"a"},"cwd":"/tmp","user":"nobody"}`, 200)).Data
	m := managed{b, started.ID}
	equal(t, "its record", fmt.Sprint(started.Kind, " ", started.State, " ", started.ExitCode, " ", started.PID > 1), "process running <nil> true")
	call("GET", m.route("/wait?timeout_ms=50"), "", http.StatusRequestTimeout)
	call("POST", m.route("/resize"), `{"rows":1,"cols":1}`, http.StatusConflict)
	call("POST", m.route("/signal"), `{"signal":"SIGNOPE"}`, 400)
	call("POST", m.route("/input"), `{"data_base64":"?"}`, 400)
	m.until(0, "\n")
	contains(t, "input", call("POST", m.route("/input"), `{"data_base64":"AP8="}`, 200), `"input_seq":1`)
	call("POST", m.route("/stdin/close"), "", 200)
	contains(t, "wait", call("GET", m.route("/wait?scope=tree"), "", 200), `"state":"exited"`, `"exit_code":3`, `"tree_exited":true`, `"newest_seq":2`)
	const second = `{"type":"data","seq":2,"stream":"stderr","data_base64":"AP8="}` + "\n" + `{"type":"exit","exit_code":3}` + "\n"
	equal(t, "all of it", call("GET", m.route("/connect"), "", 200), `{"type":"data","seq":1,"stream":"stdout","data_base64":"YSAvdG1wIG5vYm9keQo="}`+"\n"+second)
	equal(t, "from an offset", call("GET", m.route("/connect?after=1"), "", 200), second)
	call("POST", m.route("/input"), `{"data_base64":"AP8="}`, http.StatusConflict)
	call("GET", b.path("/processes/proc_none"), "", 404)
	call("DELETE", m.route("?grace_ms=60001"), "", 400)
	contains(t, "an unknown field", call("POST", b.path("/processes"), `{"cmd":"cat","stdin":"x"}`, 400), "stdin")
	contains(t, "a missing program", call("POST", b.path("/processes"), `{"cmd":"nope"}`, 400), "command not found", "ENOENT")

	loud := b.background("head -c 3000000 /dev/zero; echo end")
	call("GET", loud.route("/wait"), "", 200)
	kept := loud.record().Output
	contains(t, "an old offset", call("GET", loud.route("/connect"), "", http.StatusGone), `"error":"output_offset_expired"`, fmt.Sprint(`"oldest_available_seq":`, kept.OldestSeq))
	if output, _ := loud.until(kept.OldestSeq-1, "end"); len(output) != int(kept.Bytes) || kept.Bytes < api.MaxReplayBytes*9/10 || kept.Bytes > api.MaxReplayBytes {
		t.Errorf("replayed %d bytes of %+v", len(output), kept)
	}

	// One child leaves its session, and one ignores SIGTERM.
	tree := b.background(`setsid sleep 1001 & (trap '' TERM; echo up; exec sleep 1002) & exit 0`)
	call("GET", tree.route("/wait"), "", 200)
	eventually(t, "its children", func() bool { return b.sh("pgrep -cf '^sleep 100' || true") == "2" })
	equal(t, "its tree has exited", tree.record().TreeExited, false)
	contains(t, "stop", call("DELETE", tree.route("?grace_ms=100"), "", 200), `"tree_exited":true`)
	equal(t, "what is left", b.sh("pgrep -cf '^sleep 100' || true"), "0")

	pty := b.spawn(api.ProcessRequest{Cmd: "sh", Args: []string{"-i"}, PTY: &api.TerminalSize{}})
	call("POST", pty.route("/stdin/close"), "", http.StatusConflict)
	call("POST", pty.route("/resize"), `{"rows":11,"cols":99}`, 200)
	pty.say("stty size; sleep 1003\n")
	pty.until(0, "11 99")
	eventually(t, "its foreground", func() bool { f := pty.record().Foreground; return f != nil && f.Cmd == "sleep" })
	call("POST", pty.route("/signal"), `{"signal":"SIGINT"}`, 200)
	pty.say("echo status $?\n")
	pty.until(0, "status 130")
	contains(t, "a shell's stop", call("DELETE", pty.route(""), "", 200), `"signal":"SIGHUP"`, `"exit_code":null`)
	equal(t, "listed", len(decode[api.Envelope[api.Processes]](t, call("GET", b.path("/processes"), "", 200)).Data.Processes), 4)
}

func TestProcessesOutlastPausesForksAndTheDaemon(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--pool-max", "0")
	m := createOn(t, s, api.CreateRequest{Shape: small}).background(`n=0; while read line; do n=$((n+1)); echo $n $line; done`)
	shell, err := s.Client.Shell(t.Context(), m.ID, api.ProcessRequest{Cmd: "cat"})
	check(t, err)
	defer shell.Close()
	m.say("first\n")
	_, seq := m.until(0, "1 first\n")
	m.pause()
	m.resume()
	m.say("resumed\n")
	output, _ := m.until(seq, "resumed\n")
	equal(t, "what is new", output, "2 resumed\n")

	child := managed{m.fork(api.ForkRequest{})[0], m.id}
	s.Kill()
	check(t, s.Start("--pool-max", "0"))
	for name, one := range map[string]managed{"parent": m, "child": child} {
		one.say(name + "\n")
		output, _ = one.until(0, name+"\n")
		equal(t, name, output, "1 first\n2 resumed\n3 "+name+"\n")
	}
	// A shell whose connection the pause broke can be gone back to.
	terminal := managed{child.box, shell.ProcessID}
	terminal.say("still here\n")
	terminal.until(0, "still here\r\nstill here")

	// So can one that was open when the server was stopped.
	shell, err = s.Client.Shell(t.Context(), m.ID, api.ProcessRequest{Cmd: "cat"})
	check(t, err)
	defer shell.Close()
	check(t, s.Stop())
	check(t, s.Start("--pool-max", "0"))
	terminal = managed{m.box, shell.ProcessID}
	terminal.say("me too\n")
	terminal.until(0, "me too\r\nme too")
}

func TestProcessVerbs(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	verb := func(name string, args ...string) *cli {
		return newCLI(t, append([]string{"sandbox", "process", name, b.Name}, args...)...)
	}
	data := randomBytes(2_500_000) // more than is kept
	equal(t, "run", verb("run", "--", "sh", "-c", "cat; echo err >&2; exit 4").stdin(strings.NewReader(string(data))).run(), outcome{string(data), "err\n", 4})
	verb("start", "--", "nope").run().failed(t, 127, "command not found")

	id := verb("start", "--", "sh", "-c", `trap 'echo got it; exit 5' USR1; cat; echo closed; while :; do sleep 0.1; done`).run().ok(t)
	verb("input", id, "a line").run().ok(t)
	verb("close-stdin", id).run().ok(t)
	managed{b, id}.until(0, "closed")
	contains(t, "list", verb("list").run().ok(t), id, "running")
	verb("wait", id, "--timeout", "100ms").run().failed(t, 124, "still running")
	verb("signal", id, "usr1").run().ok(t)
	equal(t, "wait", verb("wait", id).run().status, 5)
	attached := verb("attach", id).run()
	equal(t, "attach", fmt.Sprint(attached.stdout, attached.status), "a line\nclosed\ngot it\n5")
	contains(t, "stop", verb("stop", id, "--grace", "0").run().ok(t), "exited with 5")
	equal(t, "listed as running", verb("list", "--json").run().ok(t), "[]")
}
