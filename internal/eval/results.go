package eval

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval/problem"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
)

// ownField holds what the reference harness does not write, so that no field of a user's is lost to it.
const ownField = "mayfly"

const (
	systemErrorText = "system error: "
	outOfMemoryText = "failed: out of memory"
)

// ResultsPath is where the reference harness puts the results for a samples file.
func ResultsPath(samplesPath string) string {
	if name := filepath.Base(samplesPath); name == "." || name == ".." {
		samplesPath, _ = filepath.Abs(samplesPath) // without it, the results would be among the inputs
	}
	return filepath.Clean(records.Name(samplesPath)) + "_results.jsonl"
}

// HoldsInputs reports whether a file begins with a sample or a problem that has no result.
func HoldsInputs(path string) (holds bool) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	_, _ = records.Read(path, func(record records.Record) error {
		row, _ := record.Row()
		holds = record.IsArray() || (row.Has(row.First(problem.Completion, problem.Solution, "completions", "prompt", "test_list")) && !row.Has(row.First("passed", "result")))
		return io.EOF // the first is enough
	})
	return holds
}

// Result is a sample with its verdict.
type Result struct {
	Line int         `json:"-"`
	Row  records.Row `json:"-"`
	// Text is the reference harness's "result".
	Text string `json:"-"`

	// Task is the problem's own id.
	Task        string           `json:"task"`
	Outcome     api.Outcome      `json:"verdict"`
	Exception   string           `json:"exception,omitempty"`
	TimeMS      float64          `json:"time_ms"`
	MemoryBytes int64            `json:"memory_bytes"`
	Output      string           `json:"output"`
	Tests       *api.TestResults `json:"tests,omitempty"`
}

// Base returns the outcome of EvalPlus's base tests alone, if the problem has those.
func (r Result) Base() (api.Outcome, bool) {
	if r.Tests == nil || len(r.Tests.Results) != 2 || r.Tests.Results[0].Name != problem.BaseSuite || r.Tests.Results[1].Name != problem.PlusSuite {
		return r.Outcome, false
	}
	return r.Tests.Results[0].Outcome, true
}

// WriteResults writes each sample's row, in order and with all its fields, plus result and passed,
// as the reference harness does. It shows each to visit. One with no verdict gets a system error, which cause explains.
func (r *Run) WriteResults(w io.Writer, cause error, visit func(Result)) error {
	out, line := bufio.NewWriter(w), 0
	err := r.Samples.each(func(row records.Row, p program) error {
		verdict := api.Verdict{Outcome: api.OutcomeSystemError, Detail: fmt.Sprint("not run: ", cause)}
		task, err := r.Samples.problems.Find((&records.Reader{Row: row}).ID())
		if err == nil && p.verdict.size > 0 {
			verdict, err = r.Journal.verdict(p.verdict)
		}
		if err != nil {
			return err
		}
		line++
		text, passed := describe(verdict)
		result := Result{
			Line: line, Text: text, Task: task.ID, Outcome: verdict.Outcome, Exception: verdict.Exception,
			TimeMS: verdict.TimeMS, MemoryBytes: verdict.MemoryBytes, Output: verdict.Output, Tests: verdict.Tests,
		}
		row = row.Without("result", "passed", ownField).With("result", text).With("passed", passed)
		if _, ok := result.Base(); ok {
			for _, suite := range result.Tests.Results {
				row = row.Without(suite.Name+"_status").With(suite.Name+"_status", evalPlusStatus(suite))
			}
		}
		result.Row = row.With(ownField, result)
		visit(result)
		_, err = out.Write(result.Row.Line())
		return err
	})
	return cmp.Or(err, out.Flush())
}

func describe(verdict api.Verdict) (result string, passed *bool) {
	switch verdict.Outcome {
	case api.OutcomePassed:
		return "passed", new(true)
	case api.OutcomeFailed:
		return "failed: " + verdict.Detail, new(false)
	case api.OutcomeTimedOut:
		return "timed out", new(false)
	case api.OutcomeOutOfMemory:
		return outOfMemoryText, new(false)
	default:
		return systemErrorText + verdict.Detail, nil
	}
}

func evalPlusStatus(suite api.TestResult) string {
	switch {
	case suite.Outcome == api.OutcomePassed:
		return "pass"
	case suite.Outcome == api.OutcomeTimedOut && suite.Exception != api.ExceptionSlowCall:
		return "timeout"
	}
	return "fail"
}

// ReadResults reads a file of ours, or of the HumanEval harness.
func ReadResults(path string, visit func(Result) error) error {
	found := false
	_, err := records.Read(path, func(record records.Record) error {
		row, err := record.Row()
		if err != nil {
			return err
		}
		r := &records.Reader{Row: row}
		result := Result{Line: record.Line, Row: row, Task: r.ID(), Text: r.Label("result"), Outcome: api.OutcomeFailed}
		var passed bool
		if !strings.HasPrefix(result.Text, systemErrorText) {
			r.Need("passed", "true or false", &passed)
		}
		switch {
		case passed:
			result.Outcome = api.OutcomePassed
		case strings.HasPrefix(result.Text, systemErrorText):
			result.Outcome = api.OutcomeSystemError
		case result.Text == "timed out":
			result.Outcome = api.OutcomeTimedOut
		case result.Text == outOfMemoryText:
			result.Outcome = api.OutcomeOutOfMemory
		}
		outcome := result.Outcome // someone may have corrected "passed"
		if r.Get(ownField, "as Mayfly wrote it", &result); r.Err != nil {
			return fmt.Errorf("%w; give a file of results, as `mayfly eval` writes", r.Err)
		}
		found, result.Outcome = true, outcome
		return visit(result)
	})
	if err == nil && !found {
		return errors.New(records.Name(path) + " has no results in it")
	}
	return err
}
