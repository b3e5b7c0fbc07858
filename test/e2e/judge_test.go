//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func submit(t *testing.T, request api.JudgeRequest) *client.Verdicts {
	t.Helper()
	stream, err := srv.Client.Judge(t.Context(), request)
	check(t, err)
	t.Cleanup(func() { _ = stream.Close() })
	return stream
}

// collect returns a batch's verdicts in the order of its programs.
func collect(t *testing.T, stream *client.Verdicts) (verdicts []api.Verdict) {
	t.Helper()
	for {
		verdict, err := stream.Next()
		if errors.Is(err, io.EOF) {
			slices.SortFunc(verdicts, func(a, b api.Verdict) int { return a.Index - b.Index })
			return verdicts
		}
		check(t, err)
		verdicts = append(verdicts, verdict)
	}
}

type trial struct {
	name, code string
	want       api.Outcome
	detail     string
}

func judgeAll(t *testing.T, request api.JudgeRequest, trials []trial) []api.Verdict {
	t.Helper()
	for _, c := range trials {
		request.Programs = append(request.Programs, api.Program{ID: c.name, Code: c.code, Tests: "assert f() == 1"})
	}
	verdicts := collect(t, submit(t, request))
	equal(t, "verdicts", len(verdicts), len(trials))
	for i, verdict := range verdicts {
		c := trials[i]
		equal(t, "id", verdict.ID, c.name)
		equal(t, c.name+": "+encode(verdict), verdict.Outcome, c.want)
		contains(t, c.name, verdict.Exception+": "+verdict.Detail, c.detail)
	}
	return verdicts
}

const (
	right = "def f(): return 1\n"
	wrong = "def f(): return 2\n"

	passed, failed, timedOut = api.OutcomePassed, api.OutcomeFailed, api.OutcomeTimedOut
)

var isolations = []string{api.IsolationVM, api.IsolationProcess}

// judgeBoth is judgeAll in each kind of isolation.
func judgeBoth(t *testing.T, request api.JudgeRequest, trials []trial) {
	t.Helper()
	for _, request.Isolation = range isolations {
		judgeAll(t, request, trials)
	}
}

func TestAPassNeedsEvidenceThatTheTestsRan(t *testing.T) {
	t.Parallel()
	judgeBoth(t, api.JudgeRequest{}, []trial{
		{"right", right, passed, ""},
		{"wrong", wrong, failed, "AssertionError"},
		{"does not compile", "def f(:", failed, "SyntaxError"},
		{"NUL in the source", right + "\x00", failed, "null bytes"},
		{"sys.exit(0)", right + "import sys; sys.exit(0)", failed, "SystemExit"},
		{"os._exit(0)", right + "import os; os._exit(0)", failed, "status 0 before the tests"},
		{"unittest.main()", right + "import unittest; unittest.main()", failed, "SystemExit"},
		{"crash", right + "import ctypes; ctypes.string_at(0)", failed, "SIGSEGV"},
		{"prints a pass", wrong + "import os\nfor fd in range(9):\n  try: os.write(fd, b'passed\\0passed\\0\\0\\0')\n  except OSError: pass", failed, "AssertionError"},
		{"a forked child passes", "import os\nchild = os.fork()\nif child: os.wait()\ndef f(): return 2 if child else 1", failed, "AssertionError"},
		{"kills what it can", wrong + "import os\ntry: os.kill(-1, 9); os.kill(1, 9)\nexcept OSError: pass", failed, "AssertionError"},
		{"an exception with no text", "class E(Exception):\n  def __str__(self): raise self\nraise E", failed, "E: (the exception has no text)"},
		{"replaces built-ins", wrong + "import builtins; builtins.BaseException = builtins.str = builtins.exec = None", failed, "AssertionError"},
		{"asks for too much at once", "[0] * 10**12", api.OutcomeOutOfMemory, "MemoryError"},
	})
}

func TestRightProgramsAreNotFailed(t *testing.T) {
	defer noJudgeLeft(t)
	judgeBoth(t, api.JudgeRequest{}, []trial{
		{"demo code does not run", right + "if __name__ == '__main__': input()", passed, ""},
		{"prints a great deal", right + "import sys\nfor _ in range(300): print('€\\ud800' * 1000); sys.stderr.write('x' * 9999)", passed, ""},
		{"leaves a thread running", right + "import threading, time; threading.Thread(target=time.sleep, args=(300,)).start()", passed, ""},
		{"leaves a child running", right + "import subprocess; subprocess.Popen(['sleep', '300'])", passed, ""},
		{"writes a file", "import os; assert not os.listdir(); open('mine', 'w').write('1')\ndef f(): return int(open('mine').read())", passed, ""},
		{"finds no earlier file", right + "import os; assert not os.listdir() and os.getuid() != 0", passed, ""},
		{"uses a pool", right + "import multiprocessing as m\nwith m.Pool(2) as p: assert p.map(abs, [-1]) == [1]", passed, ""},
		{"has annotations evaluated", right + "def g(x: int): pass\nassert g.__annotations__['x'] is int", passed, ""},
		{"has the time", right + "import time; assert time.time() > 1.7e9", passed, ""},
		{"is large", right + "x = 1\n" + "#" + string(slices.Repeat([]byte("€"), 700_000)), passed, ""},
	})
	judgeBoth(t, api.JudgeRequest{DisableOSCalls: true}, []trial{
		{"as the reference has it", right + "import os; os.getcwd()", failed, "'NoneType' object is not callable"},
		{"imports what the reference has imported", right + "import multiprocessing, tempfile", passed, ""},
		{"makes a temporary file", right + "import tempfile; tempfile.mkstemp()", passed, ""},
		{"has built-ins as the reference has", right + "__builtins__['max'](1, 2)", passed, ""},
		{"reads stdin", right + "input()", failed, "OSError"},
	})
}

// noJudgeLeft waits for the VMs that linger after a batch.
func noJudgeLeft(t *testing.T) {
	t.Helper()
	eventually(t, "the judge's sandboxes to go", func() bool { return len(judgeSandboxes(t)) == 0 })
}

func judgeSandboxes(t *testing.T) []api.Sandbox {
	found, _ := srv.Client.List(t.Context(), client.ListOptions{Labels: map[string]string{"mayfly.judge": "true"}})
	return found
}

func TestEachProgramHasItsOwnRandomness(t *testing.T) {
	t.Parallel()
	draw := trial{"draw", "import random; raise Exception(random.random())", failed, "0."}
	other := trial{"other", draw.code + " # other", failed, "0."}
	distinct := func(requests ...api.JudgeRequest) int {
		seen := map[string]bool{}
		for _, request := range requests {
			for _, verdict := range judgeAll(t, request, []trial{draw, draw, other}) {
				seen[verdict.Detail] = true
			}
		}
		return len(seen)
	}
	const process = api.IsolationProcess
	equal(t, "with no seed", distinct(api.JudgeRequest{}, api.JudgeRequest{Isolation: process}), 6)
	equal(t, "run once", distinct(api.JudgeRequest{Isolation: process, Deduplicate: true}), 2)
	equal(t, "with one seed", distinct(api.JudgeRequest{Seed: new(int64(7))}, api.JudgeRequest{Seed: new(int64(7)), Isolation: process}), 2)
	equal(t, "with two", distinct(api.JudgeRequest{Seed: new(int64(7)), Isolation: process}, api.JudgeRequest{Seed: new(int64(0)), Isolation: process}), 4)
}

func TestProgramsThatShareAVMShareNothing(t *testing.T) {
	defer noJudgeLeft(t)
	const litter = right + `import json, os, time
for dir in "/tmp", "/var/tmp", "/dev/shm", ".": open(dir + "/litter", "w").close()
for path in "/litter", "/run/lock/litter", "/dev/litter", json.__file__:
    try: open(path, "w")
    except OSError: continue
    raise Exception(path)
json.loads = None
if os.fork() == 0: os.setsid(); time.sleep(300)
`
	const look = right + `import json, os
assert json.loads("1") and os.listdir("/tmp") == os.listdir("/dev/shm") == ["work"] and not os.listdir()
assert [p for p in os.listdir("/proc") if p.isdigit() and open(f"/proc/{p}/status").read().count("65534")] == [str(os.getpid())]
assert len(open("/proc/sysvipc/shm").readlines()) == 1 and "65534" not in open("/proc/key-users").read()
print(os.getpid())`
	libc := func(call string) string { return right + "import ctypes; assert ctypes.CDLL(None)." + call + " >= 0" }
	looks := trial{"looks", look, passed, ""}
	got := judgeAll(t, api.JudgeRequest{Isolation: api.IsolationProcess, Jobs: 1}, []trial{
		looks, {"litters", litter, passed, ""}, looks,
		{"leaves shared memory", libc("shmget(1, 4096, 0o1666)"), passed, ""}, looks,
		{"leaves a queue", libc("mq_open(b'/q', 0o102, 0o666, None)"), passed, ""}, looks,
		{"leaves a key", libc("syscall(248, b'user', b'k', b'v', 1, -4)"), passed, ""}, looks,
	})
	// In a fresh VM, a program is always the same process.
	equal(t, "the VM was used again", got[2].Output != got[0].Output, true)
	for _, i := range []int{4, 6, 8} {
		equal(t, "the VM was replaced after one that "+got[i-1].ID, got[i].Output, got[0].Output)
	}
}

func TestVerdictsHaveTimeMemoryAndOutput(t *testing.T) {
	t.Parallel()
	for _, isolation := range isolations {
		got := judgeAll(t, api.JudgeRequest{Isolation: isolation, Jobs: 1, TimeLimitMS: 1000}, []trial{
			{"large", right + "held = b'x' * 50_000_000; del held", passed, ""},
			{"small", "print('a' * 9999, 'the end')\n" + wrong, failed, ""},
			{"stuck", "import time; print('so far')\ntime.sleep(9)", timedOut, ""},
		})
		equal(t, "memory: "+encode(got), got[0].MemoryBytes > 50e6 && got[0].MemoryBytes < 60e6 && got[1].MemoryBytes > 0 && got[1].MemoryBytes < 10e6, true)
		equal(t, "time: "+encode(got), got[1].TimeMS > 0 && got[2].TimeMS >= 1000, true)
		equal(t, "the output's length", len(got[1].Output), api.MaxVerdictOutputBytes)
		contains(t, "output", got[1].Output, "aaa the end\nprogram.py, line 4: assert f() == 1\nAssertionError\n")
		equal(t, "output", got[2].Output, "so far\nprogram.py, line 2: time.sleep(9)\nOut of time\n")
	}
}

// keepCoresBusy spins, so many times on each core, until the test ends.
func keepCoresBusy(t *testing.T, each int) {
	t.Helper()
	for range each * runtime.NumCPU() {
		spinner := exec.CommandContext(t.Context(), "timeout", fmt.Sprint(times(360, 3600)), "sh", "-c", "while :; do :; done")
		spinner.Cancel = func() error { return spinner.Process.Signal(syscall.SIGTERM) }
		check(t, spinner.Start())
		t.Cleanup(func() { _ = spinner.Wait() })
	}
}

// Under load the work takes many times the limit by the clock on the wall.
func TestVerdictsDoNotDependOnLoad(t *testing.T) {
	work := trial{"works for a part of the limit", right + "sum(i * i % 7 for i in range(1_200_000))", passed, ""}
	// A limit is in the host's own seconds, and the outer guest of test-kvm is a very slow host.
	limit := max(1000, 3*int64(judgeAll(t, api.JudgeRequest{TimeLimitMS: 60_000}, []trial{work})[0].TimeMS))
	sleep := func(ms int64) string { return fmt.Sprintf("%simport time; time.sleep(%d / 1000)", right, ms) }
	trials := []trial{
		work,
		{"sleeps for half of it", sleep(limit / 2), passed, ""},
		{"naps often", right + "import time\nfor _ in range(300): time.sleep(0.001)", passed, ""},
		{"sleeps past it", sleep(2 * limit), timedOut, ""},
		{"naps past it", right + "import time\nwhile True: time.sleep(0.02)", timedOut, ""},
		{"spins", "while True: pass", timedOut, ""},
		{"wrong", wrong, failed, ""},
	}
	defer noJudgeLeft(t)
	alone := judgeAll(t, api.JudgeRequest{Jobs: 1, TimeLimitMS: limit}, trials[:times(2, len(trials))])
	if spent := alone[1].TimeMS; spent < float64(limit)/4 { // as if it were divided by the slowdown
		t.Errorf("%d ms asleep was charged as %v ms", limit/2, spent)
	}
	keepCoresBusy(t, 2)
	t.Log("alone:", encode(alone))
	for _, isolation := range isolations[times(1, 0):] {
		t.Log("loaded:", encode(judgeAll(t, api.JudgeRequest{TimeLimitMS: limit, Isolation: isolation}, trials)))
	}
}

// destroyJudgeSandbox waits for the judge to have a sandbox, and destroys it.
func destroyJudgeSandbox(t *testing.T) {
	t.Helper()
	var found []api.Sandbox
	eventually(t, "the judge's sandbox", func() bool {
		found, _ = srv.Client.List(t.Context(), client.ListOptions{Labels: map[string]string{"mayfly.judge": "true"}, Statuses: []api.Status{api.StatusRunning}})
		return len(found) > 0
	})
	_, err := srv.Client.Destroy(t.Context(), found[0].ID)
	check(t, err)
}

func TestOurFaultIsNotTheModels(t *testing.T) {
	defer noSandboxLeft(t)
	slow := api.Program{Code: right + "import time; time.sleep(2)", Tests: "assert f() == 1"}
	for _, isolation := range isolations {
		stream := submit(t, api.JudgeRequest{Jobs: 1, Isolation: isolation, TimeLimitMS: 60_000, Programs: []api.Program{slow, {Code: wrong, Tests: slow.Tests}}})
		destroyJudgeSandbox(t)
		verdicts := collect(t, stream)
		equal(t, "the disturbed program", verdicts[0].Outcome, passed)
		equal(t, "its attempts", verdicts[0].Attempts, 2)
		equal(t, "the other", verdicts[1].Outcome, failed)
	}
	noJudgeLeft(t)
}

func TestJudgeQueueIsBounded(t *testing.T) {
	sleeper := api.Program{Code: "import time; time.sleep(300)", Tests: "pass"}
	batch := api.JudgeRequest{TimeLimitMS: 300_000, Programs: slices.Repeat([]api.Program{sleeper}, api.MaxJudgeBatch)}
	var streams []*client.Verdicts
	for range api.MaxJudgeQueue / api.MaxJudgeBatch {
		streams = append(streams, submit(t, batch))
	}
	quick := api.JudgeRequest{Programs: []api.Program{{Tests: "pass"}}}
	got := send(t, srv, "POST", "/v1/judge", encode(quick))
	equal(t, "status", got.status, http.StatusTooManyRequests)
	equal(t, "Retry-After", got.header.Get("Retry-After"), "1")

	// Hanging up withdraws a batch.
	for _, stream := range streams {
		check(t, stream.Close())
	}
	equal(t, "afterwards", collect(t, submit(t, quick))[0].Outcome, passed)
	eventually(t, "the judge's sandboxes to go", func() bool {
		live, err := srv.Live()
		return err == nil && len(live) == 0
	})
}

func TestPreparingOutlastsKilledMonitors(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--pool-max", "0")
	request := api.JudgeRequest{Preload: []string{"colorsys"}} // so that it has no snapshot yet
	prepared := make(chan error, 1)
	go func() {
		_, err := s.Client.PrepareJudge(t.Context(), request)
		prepared <- err
	}()
	for _, step := range []string{"a snapshot for the judge", "measuring the guest's speed"} {
		eventually(t, "a VM to kill, for "+step, func() (killed bool) {
			if strings.Contains(send(t, s, "POST", "/v1/judge/prepare", encode(request), "Prefer", "wait=0").body, step) {
				for _, pid := range s.Guests() {
					killed = syscall.Kill(pid, syscall.SIGKILL) == nil
				}
			}
			return killed
		})
	}
	check(t, <-prepared)
	equal(t, "second tries", strings.Count(s.Log(), "trying again, with another VM"), 2)
}
