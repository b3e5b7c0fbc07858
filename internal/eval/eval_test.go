package eval

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval/problem"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
)

func write(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	_ = os.WriteFile(path, []byte(content), 0o600)
	return path
}

const problems = `{"task_id": 10, "text": "Ten.", "test_list": ["a"]}
{"task_id": 11, "text": "Eleven.", "test_list": ["b"]}
{"task_id": 12, "text": "Twelve.", "test_list": ["c"]}
{"task_id": 600, "test_list": []}`

func load(t *testing.T, content string, options Options) (*Samples, error) {
	t.Helper()
	set, err := problem.Read(write(t, problems))
	if err != nil {
		t.Fatal(err)
	}
	samples, err := Load(write(t, content), set, options, t.TempDir(), func(records.Row) error { return nil })
	if err == nil {
		t.Cleanup(samples.Close)
	}
	return samples, err
}

func openJournal(t *testing.T, path string) *Journal {
	t.Helper()
	j, err := OpenJournal(path, false)
	if err != nil {
		t.Fatal(err)
	}
	return j
}

// results gives the first program a verdict, and returns what is written.
func results(t *testing.T, samples *Samples, verdict api.Verdict) string {
	t.Helper()
	run := &Run{Samples: samples, Journal: openJournal(t, write(t, "")), OnVerdict: func(api.Outcome, int, bool) {}}
	defer run.Journal.Close(false)
	var out strings.Builder
	if err := errors.Join(run.record(0, key{}, verdict), run.WriteResults(&out, errors.New("stopped"), func(Result) {})); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestSamplesInEachLayout(t *testing.T) {
	for content, want := range map[string]string{
		`{"task_id": "Mbpp/11", "completion": "x"} {"task_id": 11.0, "solution": "x"} {"task_id": "12", "completion": "x"}`: "11 passed, 11 passed, 12 system_error, ",
		`[["x", "x"], ["y"]]`:                            "11 passed, 11 passed, 12 system_error, ",
		`[[], ["Twelve."]]`:                              "12 passed, ",
		`{"name": "10", "completions": ["x", "y", "x"]}`: "10 passed, 10 system_error, 10 passed, ",
	} {
		samples, err := load(t, content, Options{})
		if err != nil {
			t.Fatalf("%s: %v", content, err)
		}
		got := ""
		err = ReadResults(write(t, results(t, samples, api.Verdict{Outcome: api.OutcomePassed})), func(r Result) error {
			got += fmt.Sprintf("%s %s, ", r.Task, r.Outcome)
			return nil
		})
		if err != nil || got != want {
			t.Errorf("%s: got %s, %v", content, got, err)
		}
	}
}

func TestWhatIsAmbiguousIsAnError(t *testing.T) {
	const good = `{"task_id": 11, "completion": ""}` + "\n"
	for content, says := range map[string]string{
		"":                                    "no samples",
		good + `{"task_id": 11, "text": ""}`:  `line 2: no "completion" or "solution" field among ["task_id" "text"]`,
		`{"task_id": 11, "completion": null}`: `"completion" must be a string, not null`,
		`{"task_id": 11, "solution": ["a"]}`:  `"solution" must be a string`,
		`{"task_id": 11, "completions": ["a", null]}`:          "not null",
		`{"task_id": 11, "completion": "", "completion": "b"}`: "appears twice",
		`{"task_id": 11, "completion": "a", "solution": "b"}`:  "they differ",
		`{"completion": ""}`:                 `no "task_id" field`,
		`{"task_id": 13, "completion": ""}`:  `task "13" is not in the problem file`,
		`{"task_id": 600, "completion": ""}`: "it has no tests",
		`[["Twelve."]]`:                      `line 1 (item 1): by their position these are for task "11", but they have the prompt of "12"`,
		`[["a"], ["b"], ["c"]]`:              "than the 2 problems",
		`[["a"], ` + good + `]`:              "both objects and arrays",
		`[[1]]`:                              "only strings",
		`{"task_id": 11, "completion": "` + strings.Repeat("x", api.MaxProgramBytes+1) + `"}`: "the limit is",
	} {
		if _, err := load(t, content, Options{}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%.60q: got %v, want %q", content, err, says)
		}
	}
}

func TestResultsKeepEveryFieldAsWritten(t *testing.T) {
	samples, err := load(t, `{"z":1.50, "p":NaN,"passed":true,"task_id":11,"output":"theirs","completion":"\u00e9"}`, Options{})
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"z": 1.50, "p": NaN, "task_id": 11, "output": "theirs", "completion": "\u00e9", "result": "failed: a\n\"b\"", "passed": false, ` +
		`"mayfly": {"task":"11","verdict":"failed","time_ms":2,"memory_bytes":3,"output":"ours"}}` + "\n"
	if got := results(t, samples, api.Verdict{Outcome: api.OutcomeFailed, Detail: "a\n\"b\"", TimeMS: 2, MemoryBytes: 3, Output: "ours"}); got != want {
		t.Fatalf("got %s", got)
	}
}

func TestAVerdictIsFiledUnderAllThatItDependsOn(t *testing.T) {
	keys := map[key]bool{}
	const fenced = "{\"task_id\": 11, \"completion\": \"```\\nx\\n```\"}"
	add := func(content string, options Options) {
		samples, err := load(t, content, options)
		if err != nil || keys[samples.programs[0].key] {
			t.Errorf("%s with %+v shares a key, %v", content, options, err)
		}
		keys[samples.programs[0].key] = true
	}
	for _, options := range []Options{
		{}, {Extract: true}, {Seed: 1}, {TimeLimitMS: 1}, {Setup: "a"}, {Preload: []string{"a"}}, {Rootfs: "a"}, {Shape: "a"}, {AllTests: true}, {Isolation: "process"},
	} {
		add(fenced, options)
	}
	add(strings.Replace(fenced, "x", "y", 1), Options{})
	add(strings.Replace(fenced, "11", "12", 1), Options{})
}

func TestTheJournalOutlastsACrash(t *testing.T) {
	path := write(t, "")
	j := openJournal(t, path)
	for i, outcome := range []api.Outcome{api.OutcomePassed, api.OutcomeSystemError, api.OutcomeFailed} {
		_, _ = j.add(keyOf(i), api.Verdict{Outcome: outcome})
	}
	j.Close(true)
	_ = os.Truncate(path, j.size-5)
	j = openJournal(t, path)
	_, _ = j.add(keyOf(3), api.Verdict{Outcome: api.OutcomeTimedOut})
	j.Close(true)
	j = openJournal(t, path)
	defer j.Close(false)
	if last, err := j.verdict(j.earlier[keyOf(3)]); len(j.earlier) != 2 || j.earlier[keyOf(0)].size == 0 || last.Outcome != api.OutcomeTimedOut {
		t.Fatalf("%v, %+v, %v", j.earlier, last, err)
	}
}

func TestOnlyAnIndexIsHeld(t *testing.T) {
	const count = 5000
	var content strings.Builder
	for i := range count {
		fmt.Fprintf(&content, `{"task_id": 11, "completion": "%1000d"}`+"\n", i)
	}
	held := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // which empties pools
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	before := held()
	samples, err := load(t, content.String(), Options{})
	if each := int64(held()-before) / count; err != nil || samples.Programs() != count || each > 128 {
		t.Fatalf("%d bytes for each sample, %v", each, err)
	}
	runtime.KeepAlive(&content)
}
