//go:build linux

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
)

func (b box) code(request api.CodeRequest) api.CodeResult {
	b.t.Helper()
	result, err := b.server.Client.RunCode(b.t.Context(), b.ID, request)
	check(b.t, err)
	return result
}

// value returns that of code which must succeed.
func (b box) value(code string) string {
	b.t.Helper()
	result := b.code(api.CodeRequest{Code: code})
	if result.Error != nil {
		b.t.Fatalf("%s: %+v", code, *result.Error)
	}
	return *cmp.Or(result.Value, new("None"))
}

func TestTheInterpreter(t *testing.T) {
	t.Parallel()
	b := createOn(t, srv, api.CreateRequest{Shape: small})
	first := b.code(api.CodeRequest{Code: "import os, sys, time\nx = 6\nprint('é')\nos.system('echo child >&2')\nx * 7"})
	equal(t, "a first call", fmt.Sprintf("%q %q %s %d", first.Stdout, first.Stderr, *first.Value, first.ExecutionCount), `"é\n" "child\n" 42 1`)
	failure := b.code(api.CodeRequest{Code: "def f():\n    return {}['key']\nf()"}).Error
	contains(t, "an exception", failure.Name+failure.Traceback, "KeyErrorTraceback", "line 2, in f\n    return {}['key']")
	equal(t, "frames in its traceback", strings.Count(failure.Traceback, "  File "), 2)
	for code, name := range map[string]string{"x = 0\n(": "SyntaxError", "exit()": "SystemExit", "input()": "ValueError|EOFError"} {
		contains(t, code, name, b.code(api.CodeRequest{Code: code}).Error.Name)
	}
	equal(t, "await", b.value("async def g(): return x\nawait g()"), "6")
	flood := b.code(api.CodeRequest{Code: "print('y' * 2_000_000); 'z' * 2_000_000"})
	equal(t, "a flood", fmt.Sprint(len(flood.Stdout), len(*flood.Value), flood.Truncated), fmt.Sprint(api.MaxOutputBytes, api.MaxCodeTextBytes, true))

	// By request, by its client's leaving, and by its timeout.
	const spin = "open('/tmp/spinning', 'w').close()\nwhile True: x = 7"
	for _, leave := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan api.CodeResult)
		go func() {
			result, _ := srv.Client.RunCode(ctx, b.ID, api.CodeRequest{Code: spin})
			ended <- result
		}()
		b.sh("until rm /tmp/spinning; do sleep 0.1; done")
		if !leave {
			wasRunning, err := srv.Client.InterruptCode(ctx, b.ID)
			check(t, err)
			equal(t, "an interrupt", fmt.Sprint((<-ended).Error.Name, wasRunning), "KeyboardInterrupttrue")
		}
		if cancel(); leave {
			<-ended
		}
	}
	equal(t, "timed out", b.code(api.CodeRequest{Code: "time.sleep(1000)", TimeoutMS: 5000}).TimedOut, true)

	child := b.fork(api.ForkRequest{})[0]
	equal(t, "in a fork, and its source", child.value("x += 1; x")+b.value("x"), "87")
	died := child.code(api.CodeRequest{Code: "os._exit(3)"})
	contains(t, "a death", fmt.Sprint(*died.Error, died.StateLost), api.InterpreterDied, "status 3", "true")
	equal(t, "after it", child.value("'x' in dir()"), "False")

	equal(t, "the CLI", mayfly(t, "sandbox", "code", b.Name, "print('a'); x"), outcome{stdout: "a\n7\n"})
	interrupted := newCLI(t, "sandbox", "code", b.Name, "print('so far')\n"+spin).start()
	b.sh("until rm /tmp/spinning; do sleep 0.1; done")
	check(t, interrupted.Process.Signal(os.Interrupt))
	equal(t, "after Ctrl-C", interrupted.wait().stdout, "so far\n")
	newCLI(t, "sandbox", "code", b.Name, "--reset", "-").stdin(strings.NewReader("x")).run().failed(t, 1, "NameError")
}
