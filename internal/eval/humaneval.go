package eval

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
)

// Problem is a task in HumanEval's format.
type Problem struct {
	ID                       string
	Prompt, Test, EntryPoint string
}

// program joins a completion to its problem, untrimmed, as the reference harness does.
func (p *Problem) program(completion string) api.Program {
	return api.Program{Code: p.Prompt + completion, Tests: p.Test + "\ncheck(" + p.EntryPoint + ")"}
}

// Problems are tasks by id.
type Problems map[string]*Problem

// ReadProblems reads a file of problems.
func ReadProblems(path string) (Problems, error) {
	problems := Problems{}
	err := readRows(path, func(r row) error {
		p, err := readProblem(r)
		if err != nil {
			return fmt.Errorf("%w; a problem in HumanEval's format has task_id, prompt, test and entry_point", err)
		}
		if _, ok := problems[p.ID]; ok {
			return fmt.Errorf("task %q is defined twice; keep one", p.ID)
		}
		problems[p.ID] = p
		return nil
	})
	if err == nil && len(problems) == 0 {
		err = fmt.Errorf("%s has no problems in it", path)
	}
	return problems, err
}

func readProblem(r row) (_ *Problem, err error) {
	p := new(Problem)
	if p.ID, err = r.taskID(); err != nil {
		return nil, err
	}
	if p.Prompt, err = r.text("prompt"); err != nil {
		return nil, err
	}
	if p.Test, err = r.text("test"); err != nil {
		return nil, err
	}
	if p.EntryPoint, err = r.text("entry_point"); err != nil {
		return nil, err
	}
	// Either would fail every sample, and look like the model's fault.
	if !strings.Contains(p.Test, "check") {
		return nil, errors.New(`"test" does not define check`)
	}
	if strings.TrimSpace(p.EntryPoint) == "" {
		return nil, errors.New(`"entry_point" is empty`)
	}
	return p, nil
}

// Sample is one attempt at a problem.
type Sample struct {
	Problem    *Problem
	Completion string
	row        row
}

// Line is where the sample is in its file.
func (s Sample) Line() int { return s.row.line }

// ReadSamples reads a file of samples, all of which must be for these problems.
func ReadSamples(path string, problems Problems) (samples []Sample, err error) {
	err = readRows(path, func(r row) error {
		id, idErr := r.taskID()
		completion, err := r.text("completion")
		if idErr != nil {
			err = idErr
		}
		if err != nil {
			return fmt.Errorf("%w; a sample has task_id and completion", err)
		}
		problem, ok := problems[id]
		if !ok {
			return fmt.Errorf("task %.80q is not in the problem file, whose ids look like %.80q; check --problems", id, slices.Min(slices.Collect(maps.Keys(problems))))
		}
		if size := programSize(problem.program(completion)); size > api.MaxProgramBytes {
			return fmt.Errorf("with its prompt and tests this sample has %d bytes; the limit is %d", size, api.MaxProgramBytes)
		}
		samples = append(samples, Sample{Problem: problem, Completion: completion, row: r})
		return nil
	})
	if err == nil && len(samples) == 0 {
		err = fmt.Errorf("%s has no samples in it", path)
	}
	return samples, err
}

func programSize(p api.Program) int { return len(p.Code) + len(p.Tests) }
