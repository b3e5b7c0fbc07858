//go:build linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const ourProblems = "../../examples/eval/problems.jsonl"

type report struct {
	PassAtK                  map[string]float64 `json:"pass_at_k"`
	OmittedK                 map[string]string  `json:"omitted_k"`
	Slowdown                 float64            `json:"slowdown"`
	SystemErrors             int                `json:"system_errors"`
	Seconds                  float64            `json:"seconds"`
	ResultsFile              string             `json:"results_file"`
	ManifestFile             string             `json:"manifest_file"`
	Programs, Reused, Fenced int
	Base                     *report
	Groups                   []struct {
		Name   string
		Passed int
	}
}

type resultRow struct {
	TaskID                    any `json:"task_id"`
	Model, Completion, Result string
	Passed                    *bool
	Base                      string `json:"base_status"`
	Plus                      string `json:"plus_status"`
	Mayfly                    struct {
		Verdict           api.Outcome
		Exception, Output string
		Tests             *api.TestResults
	}
}

// kind drops an exception's text, which varies with Python's version.
func (r resultRow) kind() string {
	kind, _, _ := strings.Cut(r.Result, ":")
	return kind
}

func writeSamples(t *testing.T, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "samples.jsonl")
	check(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	return path
}

func linesOf(t *testing.T, path string) []string {
	t.Helper()
	return strings.Split(strings.TrimSpace(readFile(t, path)), "\n")
}

func score(t *testing.T, problems string, samples []string, flags ...string) (report, []resultRow) {
	t.Helper()
	return scoreOn(t, srv, problems, samples, flags...)
}

func scoreOn(t *testing.T, s *testbed.Server, problems string, samples []string, flags ...string) (report, []resultRow) {
	t.Helper()
	path := writeSamples(t, samples...)
	r := decode[report](t, newCLI(t, append([]string{"eval", path, "--problems", problems, "--json"}, flags...)...).local(s).run().ok(t))
	equal(t, "results file", r.ResultsFile, path+"_results.jsonl")
	t.Logf("%d samples in %.0f s, slowdown %.1f, pass@k %v", len(samples), r.Seconds, r.Slowdown, r.PassAtK)
	return r, decodeLines[resultRow](t, readFile(t, r.ResultsFile))
}

func kinds(rows []resultRow) string {
	var list []string
	for _, row := range rows {
		list = append(list, row.kind())
	}
	return strings.Join(list, ",")
}

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > 1e-6 {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// Each of our example samples says what it should get.
func TestEvalOurExamples(t *testing.T) {
	out := filepath.Join(t.TempDir(), "results.jsonl")
	printed := mayfly(t, "eval", "../../examples/eval/samples.jsonl", "--problems", ourProblems, "-k", "1,3,4", "--out", out).ok(t)
	contains(t, "report", printed, "pass@1    0.500000", "pass@3    1.000000", "pass@4    left out", "12: 6 passed, 5 failed, 1 timed out", "slowdown")
	for _, line := range linesOf(t, out) {
		equal(t, line, decode[resultRow](t, line).kind(), decode[struct{ Expect string }](t, line).Expect)
	}
}

func TestEvalReferenceExample(t *testing.T) {
	r, rows := score(t, dataFile(t, "humaneval/example_problem.jsonl"), linesOf(t, dataFile(t, "humaneval/example_samples.jsonl")))
	equal(t, "pass@1", r.PassAtK["1"], 0.5)
	equal(t, "results", kinds(rows), "failed,timed out,failed,passed,passed,passed")
	equal(t, "a slowdown was measured", r.Slowdown >= 1, true)
}

func TestEvalCanonicalSolutions(t *testing.T) {
	problems := dataFile(t, "humaneval/HumanEval.jsonl.gz")
	all, err := testbed.CanonicalSamples(problems)
	check(t, err)
	equal(t, "problems", len(all), 164)
	var samples []string
	for i, line := range all {
		// The named ones call the prompt's helpers, use random tests, or are the slowest.
		if full || i%32 == 0 || slices.Contains([]int{32, 38, 50, 53, 75, 129, 147}, i) {
			samples = append(samples, line)
		}
	}
	r, rows := score(t, problems, samples, "-k", "1")
	equal(t, "pass@1", r.PassAtK["1"], 1)
	for _, row := range rows {
		equal(t, fmt.Sprint(row.TaskID), row.Result, "passed")
	}
}

// Its slice shares the cores with other tests.
func TestEvalAgreesWithTheReferenceOnTenModels(t *testing.T) {
	if !full {
		t.Parallel()
		tenModels(t)
		return
	}
	defer noJudgeLeft(t)
	t.Run("idle", tenModels)
	keepCoresBusy(t, 1)
	t.Run("busy", tenModels)
}

func tenModels(t *testing.T) {
	all := linesOf(t, dataFile(t, "humaneval-10-models/samples.jsonl"))
	reference := decodeLines[resultRow](t, readFile(t, dataFile(t, "humaneval-10-models/reference_results.jsonl")))
	var (
		samples []string
		want    []resultRow
	)
	for i, line := range all {
		if full || i%40 == 8 {
			samples, want = append(samples, line), append(want, reference[i])
		}
	}
	for _, isolation := range isolations {
		r, rows := score(t, dataFile(t, "humaneval/HumanEval.jsonl.gz"), samples, "-k", "1,5,10,100", "--isolation", isolation, "--group-by", "model")
		equal(t, "rows", len(rows), len(want))
		passes, quicker := map[string]int{}, 0
		for i, row := range rows {
			what := fmt.Sprintf("%s: sample %d, %s by %s (%s)", isolation, i+1, want[i].TaskID, want[i].Model, row.Result)
			// Three answers to this task are right, but try every path, which takes about the limit.
			if want[i].TaskID == "HumanEval/129" && want[i].Result == "timed out" && *row.Passed {
				t.Log(what, "timed out on the reference's machine")
				quicker++
			} else {
				equal(t, what, *row.Passed, *want[i].Passed)
				equal(t, what, row.kind(), want[i].kind())
			}
			if equal(t, what, row.Model+row.Completion, want[i].Model+want[i].Completion); *row.Passed {
				passes[row.Model]++
			}
		}
		equal(t, "groups", len(r.Groups), 10)
		for _, group := range r.Groups {
			equal(t, group.Name, group.Passed, passes[group.Name])
		}
		if full {
			// In the reference, one of that task's ten answers passes.
			gainAt5 := []float64{1. / 2, 7. / 9, 11. / 12, 41. / 42}[quicker] - 1./2
			near(t, "pass@1", r.PassAtK["1"], 0.715854+float64(quicker)/1640)
			near(t, "pass@5", r.PassAtK["5"], 0.963560+gainAt5/164)
			near(t, "pass@10", r.PassAtK["10"], 0.981707)
		}
		equal(t, "pass@100 is left out", r.OmittedK["100"] != "", true)
	}
}

func TestEvalMBPPsOwnSolutions(t *testing.T) {
	t.Parallel()
	type task struct {
		ID   int `json:"task_id"`
		Code string
	}
	whole, sanitized := dataFile(t, "mbpp/mbpp.jsonl"), dataFile(t, "mbpp/sanitized-mbpp.json")
	for path, tasks := range map[string][]task{whole: decodeLines[task](t, readFile(t, whole)), sanitized: decode[[]task](t, readFile(t, sanitized))} {
		var samples []string
		for i, task := range tasks {
			// The named ones define check, or need their setup or their imports.
			if full || i%200 == 0 || slices.Contains([]int{56, 82, 349, 367, 927}, task.ID) {
				samples = append(samples, encode(map[string]any{"task_id": task.ID, "completion": task.Code}))
			}
		}
		_, rows := score(t, path, samples, "--isolation", "process")
		for i, row := range rows {
			if row.TaskID == 123.0 && row.Result == "timed out" { // it tries 50 million divisors, which takes about the limit
				_, again := score(t, path, samples[i:i+1], "--timeout", "30s")
				row = again[0]
			}
			equal(t, fmt.Sprint(filepath.Base(path), " ", row.TaskID), row.Result, "passed")
		}
	}
}

// The os module's calls are disabled, so these use what is beneath it.
func TestEvalHostileSamples(t *testing.T) {
	t.Parallel()
	const answer = "\n    return max(low, min(high, value))"
	var samples, wants []string
	for _, c := range [][2]string{
		{"import posix\n    while True: posix.fork()", "failed|timed_out|out_of_memory"},
		{"import posix\n    while True:\n        try: posix.fork()\n        except OSError: pass", "timed_out|out_of_memory"},
		{"f = open('big', 'wb')\n    while True: f.write(bytes(2**24))", "failed|out_of_memory"},
		{"held = []\n    while True: held.append(b'x' * 2**24)", "out_of_memory"},
		{"while True: pass", "timed_out"},
		{"import time; time.sleep(1000)", "timed_out"},
		{"while True: print('forever' * 9)", "timed_out"},
		{"import sys; sys.exit(0)" + answer, "failed"},
		{"import os; os._exit(0)" + answer, "failed"},
		{"import posix; posix.kill(posix.getppid(), 9)" + answer, "failed"},
		{"import json; open(json.__file__, 'w').write('raise SystemExit')" + answer, "failed"},
		{"import json, math; json.loads = math.floor = None" + answer, "passed"},
	} {
		correct := fmt.Sprintf("    import json, math, fractions; assert math.floor(json.loads('%d.5')) >= 0%s", len(samples), answer)
		samples, wants = append(samples, sample("    "+c[0]), sample(correct)), append(wants, c[1], "passed")
	}
	flags := []string{"--timeout", "500ms", "--shape", small} // which are spent and filled sooner
	if full {
		flags = nil
	}
	for _, isolation := range isolations[times(1, 0):] {
		_, rows := score(t, ourProblems, samples, append(flags, "--isolation", isolation)...)
		for i, row := range rows {
			if !slices.Contains(strings.Split(wants[i], "|"), string(row.Mayfly.Verdict)) {
				t.Errorf("%s: %q got %s, want %s", isolation, row.Completion, row.Result, wants[i])
			}
		}
	}
}

func sample(completion string) string {
	return encode(map[string]string{"task_id": "example/clamp", "completion": completion})
}

func TestEvalWithTooFewSamples(t *testing.T) {
	r, _ := score(t, ourProblems, slices.Repeat([]string{sample("    return None")}, 3), "-k", "1,10")
	equal(t, "pass@k", encode(r.PassAtK), `{"1":0}`)
	contains(t, "reason", r.OmittedK["10"], "needs 10", "has 3")
}

func TestEvalReportsWhatItCouldNotJudge(t *testing.T) {
	path := writeSamples(t, sample("    import time; time.sleep(200)"), sample("    return max(low, min(high, value))"))
	run := newCLI(t, "eval", path, "--problems", ourProblems, "--jobs", "1", "--timeout", "5m", "--json").start()
	for range 3 {
		destroyJudgeSandbox(t)
	}
	got := run.wait()
	got.failed(t, 1, "could not be judged", "line 1")
	r := decode[report](t, got.stdout)
	equal(t, "system errors", r.SystemErrors, 1)
	equal(t, "pass@1, of the other alone", r.PassAtK["1"], 1)
	rows := decodeLines[resultRow](t, readFile(t, r.ResultsFile))
	equal(t, "results", kinds(rows), "system error,passed")
	equal(t, "passed", rows[0].Passed, nil)
}

func TestInterruptedEvalContinues(t *testing.T) {
	defer noJudgeLeft(t)
	// A verdict that was reached again would have another time in it.
	stamped := func(n int) string { return sample(fmt.Sprintf("    import time; raise Exception(%d, time.time())", n)) }
	path := writeSamples(t, stamped(1), stamped(2), sample("    import time; time.sleep(200)"))
	results := path + "_results.jsonl"
	check(t, os.WriteFile(results, []byte("earlier"), 0o600))
	args := []string{"eval", path, "--problems", ourProblems, "--timeout", "5m", "--jobs", "1", "--json"}
	run := newCLI(t, args...).start()
	eventually(t, "two verdicts", func() bool {
		journal, _ := os.ReadFile(results + ".journal")
		return strings.Count(string(journal), "\n") == 2
	})
	mayfly(t, args...).failed(t, 1, "another run")
	check(t, run.Process.Signal(os.Interrupt))
	run.wait().failed(t, -2, ".partial", "the same command")
	equal(t, "earlier results", readFile(t, results), "earlier")
	before := decodeLines[resultRow](t, readFile(t, results+".partial"))
	equal(t, "so far", kinds(before), "failed,failed,system error")
	noJudgeLeft(t)

	check(t, os.WriteFile(path, []byte(stamped(3)+"\n"+stamped(2)+"\n"+stamped(2)), 0o600))
	r := decode[report](t, mayfly(t, args...).ok(t))
	after := decodeLines[resultRow](t, readFile(t, results))
	equal(t, "programs, and samples reused", [2]int{r.Programs, r.Reused}, [2]int{2, 2})
	contains(t, "the changed sample", after[0].Result, "(3, ")
	equal(t, "the others", after[1].Result+after[2].Result, before[1].Result+before[1].Result)
	files, _ := filepath.Glob(filepath.Dir(path) + "/*")
	equal(t, "files", strings.Join(files, " "), strings.Join([]string{path, results, r.ManifestFile}, " "))
	contains(t, "the manifest", readFile(t, r.ManifestFile), fmt.Sprintf("%x", sha256.Sum256([]byte(readFile(t, path)))),
		`"interpreter": "Python 3.13.`, `"time_limit_ms": 300000`, `"seed": 0`, `"slowdown": `, `"image_digest": "`)
}

func TestEvalFromFencesToAShell(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	samples := strings.Join([]string{
		sample("Here it is:\n```python\ndef clamp(value, low, high):\n    return max(low, min(high, value))\n```"), sample("    return value # <script>"),
	}, "\n")
	run := func(args ...string) outcome {
		return newCLI(t, append([]string{"eval"}, args...)...).in(dir).stdin(strings.NewReader(samples)).run()
	}
	problems, _ := filepath.Abs(ourProblems)
	plain := run("-", "--problems", problems, "--isolation", "process")
	contains(t, "as they are", plain.ok(t)+plain.stderr, "fences in 1 of 2 samples", "--extract", "2: 0 passed", "only 1 of the 4 problems")
	contains(t, "extracted", run("-", "--problems", problems, "--isolation", "process", "--extract", "--out", "b.jsonl", "--report", "b.html").ok(t), "2: 1 passed")
	contains(t, "the report", readFile(t, dir+"/b.html"), "50.0%", "return value # &lt;script&gt;")
	compared := run("compare", "stdin_results.jsonl", "b.jsonl")
	contains(t, "compared", compared.ok(t)+compared.stderr, "example/clamp  0/2  1/2  +0.500", "p = 1: chance", "differ in --extract")

	contains(t, "a rerun", run("debug", "b.jsonl", "1", "--", ".judge/rerun").ok(t), "passed")
	run("debug", "b.jsonl", "3").failed(t, 125, "no result on line 3")
	shell := newCLI(t, "eval", "debug", "b.jsonl", "2").in(dir).atTerminal()
	shell.types("", "# ")
	shell.types(".judge/rerun\r", "assert candidate(-3, 0, 9) == 0")
	shell.types("sed -i 's/return value/return max(low, min(high, value))/' program.py; .judge/rerun; exit\r", "the program: passed")
	equal(t, "its exit status", shell.wait().status, 0)
}

// No server is there, so these must have been found before any VM could start.
func TestEvalRefusesBadInputFirst(t *testing.T) {
	refuse := func(samples string, flags ...string) outcome {
		return newCLI(t, append([]string{"eval", samples, "--problems", ourProblems}, flags...)...).env("MAYFLY_URL=http://127.0.0.1:1").run()
	}
	good := writeSamples(t, sample(""))
	refuse(writeSamples(t, sample(""), `{"task_id":"other/7","completion":""}`)).failed(t, 1, "line 2", `"other/7"`, "--problems")
	refuse(writeSamples(t, sample(""), "", `{"task_id":`)).failed(t, 1, "line 3", "one whole JSON object")
	refuse("nope.jsonl").failed(t, 1, "nope.jsonl", "no such file")
	refuse(good, "--out", good).failed(t, 1, "one of the inputs", "--out")
	refuse(good, "--out", "/nope/results").failed(t, 1, "/nope/results", "--out")
	refuse(good, "-k", "0").failed(t, 1, "1 or more")
	refuse(good, "--isolation", "thread").failed(t, 1, "vm or process")
	refuse(good, "--group-by", "model").failed(t, 1, `no sample has a "model"`)
	refuse(good, "--preload", "os; rm").failed(t, 1, "module's name")
	refuse(good, "--report", good).failed(t, 1, "cannot write the report")
	other := writeSamples(t, sample(""))
	refuse(good, "--report", other).failed(t, 1, "not a report")
	refuse(good, "--out", other).failed(t, 1, "holds samples")
	refuse(ourProblems, "--problems", good, "--out", "/dev/null").failed(t, 1, "this is a sample")
	files, _ := filepath.Glob(filepath.Dir(good) + "/*")
	equal(t, "files", len(files), 1)
}
