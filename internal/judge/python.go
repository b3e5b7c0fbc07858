//go:build linux

package judge

import (
	"bytes"
	_ "embed"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
)

//go:embed runner.py
var runnerScript string

// A call may take this many times as long as the reference's slowest, if that is above the limit.
const referenceFactor = 4

// job is what runner.py reads.
type job struct {
	Kind     string `json:"kind"`
	Token    string `json:"token"`
	Seed     uint64 `json:"seed"`
	Restrict bool   `json:"restrict"`
	Source   string `json:"source"`

	Cases    []string `json:"cases"`
	FailFast bool     `json:"fail_fast"`

	*comparison
}

type comparison struct {
	Function  string   `json:"function"`
	Checker   string   `json:"checker"`
	Reference string   `json:"reference,omitempty"`
	Suites    []string `json:"suites,omitempty"`
	Suite     int      `json:"suite"`
	Inputs    string   `json:"inputs,omitempty"`
}

func (b *Batch) newJob(p api.Program, token string) job {
	return job{Token: token, Seed: b.seed(p), Restrict: b.request.DisableOSCalls, Source: p.Code, Cases: []string{}, FailFast: b.request.FailFast}
}

// reporting returns a step whose job writes reports.
func reporting(j job, tests int) step {
	return step{
		Step: control.Step{Until: j.Token + "!"}, job: &j, tests: tests,
		read: func(r control.StepResult) []api.TestResult { return readReports(r.Answer, j.Token) },
	}
}

func (b *Batch) pythonSteps(p api.Program, token string) (steps []step) {
	j, cases := b.newJob(p, token), p.Cases.All()
	if len(cases) > 0 && cases[0].Test == "" {
		j.Kind = "main"
		for i := range cases {
			steps = append(steps, step{job: &j, tests: 1, want: &cases[i]})
		}
		return steps
	}
	j.Kind, j.Source = "tests", p.Code+"\n"+p.Tests
	for _, c := range cases {
		j.Cases = append(j.Cases, c.Test)
	}
	s := reporting(j, max(1, len(cases)))
	if len(cases) > 0 {
		// The first report is of the source, which no case can pass without.
		s.read = func(r control.StepResult) []api.TestResult {
			results := readReports(r.Answer, token)
			if len(results) > 0 && results[0].Outcome != api.OutcomePassed {
				return slices.Repeat(results[:1], len(cases))
			}
			return results[min(1, len(results)):]
		}
	}
	return []step{s}
}

func (b *Batch) referenceSteps(p api.Program, token string, perCall time.Duration) []step {
	r, j := p.Reference, b.newJob(p, token)
	first := j
	first.Kind, first.Source, first.comparison = "reference", "", &comparison{Function: r.Function, Checker: r.Checker, Reference: r.Code}
	steps := []step{reporting(first, 1)}
	steps[0].role, steps[0].Limit = referring, control.Limit{Total: api.MaxJudgeTimeLimit}
	for i, suite := range r.Suites {
		first.Suites = append(first.Suites, suite.Inputs)
		j.Kind, j.comparison = "suite", &comparison{Function: r.Function, Checker: r.Checker, Suite: i, Inputs: suite.Inputs}
		s := reporting(j, 1)
		s.Limit = control.Limit{Total: max(api.MaxSuiteTime, perCall), Lap: perCall}
		steps = append(steps, s)
	}
	return steps
}

// readReports finds the runner's reports, ignoring what a program may have written around them.
func readReports(answer []byte, token string) (results []api.TestResult) {
	for {
		_, rest, _ := bytes.Cut(answer, []byte(token+"\x00"))
		fields := bytes.SplitN(rest, []byte{0}, 4)
		if len(fields) < 4 {
			return results
		}
		result := api.TestResult{Outcome: api.Outcome(fields[0]), Exception: clip(string(fields[1]), api.MaxProgramIDBytes), Detail: string(fields[2])}
		if result.Outcome != api.OutcomePassed && result.Outcome != api.OutcomeOutOfMemory {
			result.Outcome = api.OutcomeFailed
		}
		if answer, results = fields[3], append(results, result); len(results) > api.MaxCases {
			return results
		}
	}
}
