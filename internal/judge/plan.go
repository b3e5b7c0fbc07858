//go:build linux

package judge

import (
	"cmp"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
	"github.com/mayfly-vm/mayfly/internal/language"
)

// maxAnswerBytes is for reports, and for output beyond twice what is expected.
const maxAnswerBytes = 8 << 20

// role is what a step is for.
type role int

const (
	checking  role = iota
	building       // it must succeed for the steps after it to run
	referring      // likewise, and it is not the program's
)

// step is a process, and how to read what it did.
type step struct {
	control.Step
	role role
	// job is for Python's runner.
	job *job
	// tests is how many results it gives.
	tests int
	// want is the case, if its stdout is compared.
	want *api.Case
	// read returns the results that it reached.
	read func(control.StepResult) []api.TestResult
}

// plan lists a program's steps, and names its tests if they are reported one by one.
func (b *Batch) plan(p api.Program, token string) (steps []step, names []string) {
	limit := control.Limit{Total: time.Duration(cmp.Or(p.TimeLimitMS, b.request.TimeLimitMS)) * time.Millisecond}
	for _, c := range p.Cases.All() {
		names = append(names, c.Name)
	}
	dir := control.TrialDir
	switch {
	case p.Command != nil:
		dir, steps = b.workspaceDir(), commandSteps(p.Command)
	case p.Reference != nil:
		for _, suite := range p.Reference.Suites {
			names = append(names, suite.Name)
		}
		steps = b.referenceSteps(p, token, limit.Total)
	case b.language == language.Python:
		steps = b.pythonSteps(p, token)
	default:
		steps = b.recipeSteps(p, token)
	}
	for i := range steps {
		s := &steps[i]
		s.Dir, s.Limit, s.MaxAnswer = dir, cmp.Or(s.Limit, limit), maxAnswerBytes
		if s.want != nil {
			s.Stdin, s.Capture, s.MaxAnswer = s.want.Stdin, true, maxAnswerBytes+2*int64(len(s.want.Stdout))
			s.read = func(r control.StepResult) []api.TestResult { return readOutput(r, s.want) }
		}
	}
	return steps, names
}

func (b *Batch) workspaceDir() string {
	return cmp.Or(cmp.Or(b.request.Workspace, new(api.Workspace)).Dir, api.DefaultWorkspaceDir)
}

func commandSteps(c *api.Command) []step {
	return []step{{
		Step: control.Step{Argv: []string{"sh", "-c", c.Run}, Files: c.Files}, tests: 1,
		read: func(r control.StepResult) []api.TestResult { return readCommand(r, c.Expect) },
	}}
}

func (b *Batch) recipeSteps(p api.Program, token string) (steps []step) {
	// build returns the step that runs a recipe, once.
	build := func(recipe language.Recipe, tests int) step {
		run := step{Step: control.Step{Argv: recipe.Run, Files: recipe.Files}, tests: 1}
		if recipe.Build != nil {
			steps = append(steps, step{
				Step: control.Step{Argv: recipe.Build, Files: recipe.Files, Limit: control.Limit{Total: api.MaxCompileTime}},
				role: building, tests: tests, read: readBuild,
			})
			run.Files = nil
		}
		return run
	}
	cases := p.Cases.All()
	if len(cases) > 0 && cases[0].Test == "" {
		run := build(b.language.Main(p.Code), len(cases))
		for i := range cases {
			run.want = &cases[i]
			steps, run.Files = append(steps, run), nil
		}
		return steps
	}
	if len(cases) == 0 {
		cases = []api.Case{{}}
	}
	for _, c := range cases {
		recipe, _ := b.language.Test(p.Code, p.Tests+"\n"+c.Test, token) // they have been checked
		run := build(recipe, 1)
		run.read = func(r control.StepResult) []api.TestResult { return readEvidence(r, token) }
		steps = append(steps, run)
	}
	return steps
}
