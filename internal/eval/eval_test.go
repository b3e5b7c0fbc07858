package eval

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"math"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/api"
)

var problems = Problems{"t/0": {ID: "t/0", Prompt: "def f():\n", Test: "def check(c): pass", EntryPoint: "f"}, "7": {ID: "7"}}

func write(dir, content string) string {
	path := filepath.Join(dir, "file")
	_ = os.WriteFile(path, []byte(content), 0o600)
	return path
}

func gzipped(text string) string {
	var buf bytes.Buffer
	w := gzip.NewWriter(&buf)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return buf.String()
}

const line = `{"task_id": "t/0", "completion": "\treturn '€' \r\n"}`

func TestSamplesAsPeopleSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(line + "\r\n" + line)
	for name, content := range map[string]string{
		"plain": line + "\n" + line + "\n", "no last newline": line + "\n" + line, "CRLF": line + "\r\n" + line + "\r\n",
		"blank lines": "\n" + line + "\n \t\n" + line + "\n\n", "BOM": "\ufeff" + line + "\n" + line, "UTF-16": utf16,
		"gzip": gzipped(line + "\n" + line), "two gzips joined": gzipped(line+"\n") + gzipped(line),
	} {
		samples, err := ReadSamples(write(t.TempDir(), content), problems)
		if err != nil || len(samples) != 2 {
			t.Errorf("%s: %d samples, %v", name, len(samples), err)
			continue
		}
		want := api.Program{Code: "def f():\n\treturn '€' \r\n", Tests: "def check(c): pass\ncheck(f)"}
		if got := samples[1].Problem.program(samples[1].Completion); got != want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestBadFilesNameTheLineAndTheCause(t *testing.T) {
	for content, says := range map[string]string{
		"":                        "no samples",
		line + "\n{\"task_id\": ": "line 2: unexpected end",
		line + line:               "line 1: invalid character",
		"\n[" + line + "]":        "line 2: this is a JSON array",
		"task_id,completion":      `line 1: found "task_id,completion"`,
		`{"task_id":"t/0","completion":"` + "\xe9\"}":                                   "save the file as UTF-8",
		`{"task_id":"t/0","solution":""}`:                                               `no "completion" field among ["task_id" "solution"]`,
		`{"task_id":"t/0","completion":null}`:                                           `"completion" must be a string, not null`,
		`{"task_id":"t/0","completion":"","completion":"b"}`:                            "appears twice",
		`{"task_id":"T/0","completion":""}`:                                             `task "T/0" is not in the problem file`,
		gzipped(strings.Repeat(line+"\n", 99))[:70]:                                     "unexpected EOF",
		`{"task_id":7,"completion":"` + strings.Repeat("x", api.MaxProgramBytes) + `"}`: "the limit is",
	} {
		if _, err := ReadSamples(write(t.TempDir(), content), problems); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%.60q: got %v, want %q", content, err, says)
		}
	}
	const problem = `{"task_id":"a","prompt":"","test":"def check(c): pass","entry_point":"f"}` + "\n"
	for content, says := range map[string]string{
		"\n": "no problems", problem + problem: `line 2: task "a" is defined twice`, line: `no "prompt" field`,
		strings.Replace(problem, "check", "test", 1): "does not define check",
	} {
		if _, err := ReadProblems(write(t.TempDir(), content)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: got %v, want %q", content, err, says)
		}
	}
}

func TestResultsKeepEveryFieldAsWritten(t *testing.T) {
	samples, err := ReadSamples(write(t.TempDir(), `{"z":1.50, "p":NaN,"q":[-Infinity,"\"NaN"],"passed":true,"task_id":7,"n":{"big":12345678901234567890},"completion":"\u00e9"}`), problems)
	var out strings.Builder
	if err == nil {
		err = WriteResults(&out, samples, []api.Verdict{{Outcome: api.OutcomeFailed, Detail: "a\n\"b\""}})
	}
	const want = `{"z": 1.50, "p": NaN, "q": [-Infinity,"\"NaN"], "task_id": 7, "n": {"big":12345678901234567890}, "completion": "\u00e9", "result": "failed: a\n\"b\"", "passed": false}` + "\n"
	if err != nil || out.String() != want {
		t.Fatalf("got %s, %v", &out, err)
	}
}

func FuzzWhatIsReadIsWrittenBack(f *testing.F) {
	f.Add(line + "\n" + line)
	f.Add(`{"task_id":7,"completion":"\ud800","":[{}]}`)
	f.Add(gzipped(line))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, content string) {
		samples, err := ReadSamples(write(dir, content), problems)
		if err != nil {
			return
		}
		var out bytes.Buffer
		_ = WriteResults(&out, samples, make([]api.Verdict, len(samples)))
		for i, rows := 0, json.NewDecoder(bytes.NewReader(maskNonFinite(out.Bytes()))); i < len(samples); i++ {
			var row map[string]json.RawMessage
			var completion string
			if rows.Decode(&row) != nil || json.Unmarshal(row["completion"], &completion) != nil || completion != samples[i].Completion {
				t.Fatalf("sample %d came back as %s", i, row)
			}
		}
	})
}

func TestPassAtKIsTheExactFormula(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Int64Range(1, 1000).Draw(t, "n")
		c, k := rapid.Int64Range(0, n).Draw(t, "c"), rapid.Int64Range(1, n).Draw(t, "k")
		miss, _ := new(big.Rat).SetFrac(new(big.Int).Binomial(n-c, k), new(big.Int).Binomial(n, k)).Float64()
		if got := passAtK(int(n), int(c), int(k)); math.Abs(got-(1-miss)) > 1e-12 {
			t.Fatalf("got %v, want %v", got, 1-miss)
		}
	})
}

func TestSummarize(t *testing.T) {
	var (
		samples  []Sample
		verdicts []api.Verdict
	)
	add := func(task string, outcome api.Outcome, count int) {
		for range count {
			samples, verdicts = append(samples, Sample{Problem: problems[task]}), append(verdicts, api.Verdict{Outcome: outcome})
		}
	}
	add("t/0", api.OutcomePassed, 3)
	add("7", api.OutcomeTimedOut, 5)
	add("t/0", api.OutcomeFailed, 7)
	add("7", api.OutcomeSystemError, 5)
	score := Summarize(samples, verdicts, []int{1, 5, 10})
	if len(score.PassAtK) != 2 || math.Abs(score.PassAtK[1]-0.3/2) > 1e-9 || math.Abs(score.PassAtK[5]-0.916667/2) > 1e-6 ||
		!strings.Contains(score.OmittedK[10], `"7" has 5`) || score.SystemErrors != 5 || score.Tasks != 2 {
		t.Fatalf("%+v", score)
	}
}

func TestBatchesFitTheRoute(t *testing.T) {
	for size, want := range map[int]int{10: api.MaxJudgeBatch, 3 << 20: 2} {
		samples := make([]Sample, 1500)
		completion := strings.Repeat("\x01", size)
		for i := range samples {
			samples[i] = Sample{Problem: problems["7"], Completion: completion}
		}
		batch := nextBatch(samples)
		if body, _ := json.Marshal(api.JudgeRequest{Programs: batch}); len(batch) != want || len(body) > api.MaxJudgeBodyBytes {
			t.Errorf("samples of %d bytes: %d in %d bytes", size, len(batch), len(body))
		}
	}
}
