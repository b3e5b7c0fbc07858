//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
)

// outcomes gives a verdict's, and then each of its tests'.
func outcomes(v api.Verdict) string {
	text := string(v.Outcome) + ":"
	if v.Tests != nil {
		for _, r := range v.Tests.Results {
			text += " " + string(r.Outcome)
		}
	}
	return text
}

type judged struct {
	program     api.Program
	want, words string
}

func judgePrograms(t *testing.T, request api.JudgeRequest, all ...judged) {
	t.Helper()
	for _, one := range all {
		request.Programs = append(request.Programs, one.program)
	}
	for i, verdict := range collect(t, submit(t, request)) {
		what := fmt.Sprintf("program %d: %s", i, encode(verdict))
		equal(t, what, outcomes(verdict), all[i].want)
		contains(t, what, verdict.Exception+": "+verdict.Detail, all[i].words)
	}
}

func TestEachCaseHasAResult(t *testing.T) {
	t.Parallel()
	asserts := func(code string) api.Program {
		return api.Program{Code: code, Tests: "one = 1", Cases: &api.Cases{{Test: "assert f(1) == one"}, {Test: "assert f(2) == 2"}, {Test: "def test(): assert f(3) == 3\ntest()"}}}
	}
	sums := func(code string) api.Program {
		return api.Program{Code: code, Cases: &api.Cases{{Stdin: "1 2\n", Stdout: "3\n"}, {Stdin: "2 2", Stdout: "4"}, {Stdin: strings.Repeat("1 ", 100_000), Stdout: "1e5", Tolerance: 1e-9}}}
	}
	const sum = "print(sum(map(int, input().split())), '')"
	request := api.JudgeRequest{Isolation: api.IsolationProcess, TimeLimitMS: 1000}
	judgePrograms(t, request,
		judged{asserts("f = abs"), "passed: passed passed passed", ""},
		judged{asserts("f = lambda n: n | 1"), "failed: passed failed passed", "AssertionError"},
		judged{asserts("f = ("), "failed: failed failed failed", "SyntaxError"},
		judged{asserts("import os; f = lambda n: n == 1 or os._exit(0)"), "failed: passed failed skipped", "status 0 before"},
		judged{asserts("import time; f = lambda n: n == 1 or time.sleep(9)"), "timed_out: passed timed_out skipped", ""},
		judged{sums("if __name__ == '__main__': " + sum), "passed: passed passed passed", ""},
		judged{sums("import threading\nthreading.Timer(0.01, lambda: " + sum + ").start()"), "passed: passed passed passed", ""},
		judged{sums("import os; out = open(1, 'w'); out.write(str(sum(map(int, os.read(0, os.fstat(0).st_size).split()))))"), "passed: passed passed passed", ""},
		judged{sums("print(sum(map(int, open('/dev/stdin').read().split()))); exit()"), "passed: passed passed passed", ""},
		judged{sums("print(3)"), "failed: passed failed failed", `line 1 is "3", not "4"`},
		judged{sums("exit(0)"), "failed: failed failed failed", "ends before line 1"},
		judged{sums(sum + "; 1 / 0"), "failed: failed failed failed", "status 1"},
		judged{sums("import os; os.rmdir('/tmp/work'); print(3)"), "failed: passed failed failed", "could not be started"},
	)
	request.FailFast, request.TimeLimitMS = true, 10_000 // so that the flood meets the limit on output first
	judgePrograms(t, request,
		judged{asserts("f = lambda n: n | 1"), "failed: passed failed skipped", ""},
		judged{sums("print(3)"), "failed: passed failed skipped", ""},
		judged{sums("while True: print('x' * 2**20)"), "failed: failed skipped skipped", "wrote too much"},
	)
}

func TestCommandsAreJudged(t *testing.T) {
	t.Parallel()
	command := func(run, expect string) api.Program {
		return api.Program{Command: &api.Command{Run: run, Expect: expect, Files: map[string]string{"a/it's": "text", "t": "#!/bin/sh\necho ok"}}}
	}
	judgePrograms(t, api.JudgeRequest{Isolation: api.IsolationProcess, TimeLimitMS: 1000},
		judged{command(`[ $PWD = /workspace ] && grep -q text "a/it's" && mkdir /usr/mine && ./t`, "ok"), "passed:", ""},
		judged{command("[ ! -e /usr/mine ] && exit 3", ""), "failed:", "status 3"},
		judged{command("true", "1 passed"), "failed:", `does not have "1 passed"`},
		judged{command("sleep 9", ""), "timed_out:", ""},
		judged{command("echo c >/proc/sysrq-trigger", ""), "failed:", "crashed"},
	)
}

func TestTheJudgeRefusesWhatItCouldNotJudge(t *testing.T) {
	t.Parallel()
	const one = `"programs":[{"code":"","tests":"pass"}]`
	for body, says := range map[string]string{
		`{}`:                               "1 to 1000 programs",
		`{"language":"cobol",` + one + `}`: "unknown language",
		`{"language":"go",` + one + `}`:    "TestXxx",
		`{"language":"sh","programs":[{"code":"` + strings.Repeat("#", 1<<20) + `","cases":[` + strings.Repeat(`{"test":":"},`, 99) + `{"test":":"}]}]}`:  "once for each case",
		`{"programs":[{"tests":"import unittest\nclass T(unittest.TestCase):\n  def test_f(self): 1/0\nif __name__ == '__main__':\n  unittest.main()"}]}`: "only define tests",
		`{"programs":[{"cases":[{"test":"def test_f(): assert f() == 2"}]}]}`:                                                                             "only define tests",
		`{"shape":"huge",` + one + `}`:                                  "unknown shape",
		`{"workspace":{},` + one + `}`:                                  "needs a command",
		`{"programs":[{"cases":[{"stdin":"1"}]}]}`:                      "would mean nothing",
		`{"programs":[{"cases":[{"test":"pass"},{"stdout":"1"}]}]}`:     "two kinds",
		`{"programs":[{"command":{"run":"true","files":{"../a":""}}}]}`: "not valid",
	} {
		got := send(t, srv, "POST", "/v1/judge", body)
		equal(t, says, got.status, http.StatusBadRequest)
		contains(t, "the answer", got.body, says)
	}
}
