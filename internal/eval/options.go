package eval

import (
	"cmp"
	"fmt"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval/problem"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
	"github.com/mayfly-vm/mayfly/internal/language"
)

// Options are a user's choices. A problem's own image, shape and limit come before them, and
// zero values mean its format's defaults.
type Options struct {
	Isolation   string   `json:"isolation"`
	Rootfs      string   `json:"rootfs,omitempty"`
	Shape       string   `json:"shape,omitempty"`
	Setup       string   `json:"setup,omitempty"`
	SetupEgress []string `json:"setup_egress,omitempty"`
	Preload     []string `json:"preload,omitempty"`
	TimeLimitMS int64    `json:"time_limit_ms,omitempty"`
	Seed        int64    `json:"seed"`
	// Extract takes code out of Markdown.
	Extract bool `json:"extract"`
	// AllTests goes on after a sample's first failing test.
	AllTests bool `json:"all_tests"`
	// RepeatIdentical runs each sample, even if another has the same program.
	RepeatIdentical bool `json:"repeat_identical"`
}

// sample is a row, read.
type sample struct {
	problem *problem.Problem
	answer  problem.Answer
	program api.Program
	request api.JudgeRequest // with no programs
}

func (o Options) read(problems *problem.Set, row records.Row) (s sample, err error) {
	r := &records.Reader{Row: row}
	id := r.ID()
	if r.Err != nil {
		return s, fmt.Errorf("%w; a sample has task_id, and completion or solution", r.Err)
	}
	if s.problem, err = problems.Find(id); err != nil {
		return s, err
	}
	if s.answer = s.problem.Answer(r, o.Extract); r.Err != nil {
		return s, r.Err
	}
	p := s.problem
	s.program, s.request = p.Program(s.answer), p.Setting
	s.program.TimeLimitMS = p.TimeLimitMS
	q := &s.request
	q.Language, q.Rootfs, q.Shape, q.TimeLimitMS = "", cmp.Or(q.Rootfs, o.Rootfs), cmp.Or(q.Shape, o.Shape, p.DefaultShape), cmp.Or(o.TimeLimitMS, p.DefaultLimitMS)
	q.Isolation, q.Setup, q.SetupEgress, q.Seed, q.FailFast = o.Isolation, o.Setup, o.SetupEgress, &o.Seed, !o.AllTests
	if s.program.Command != nil {
		return s, nil
	}
	l, err := language.Find(s.answer.Language)
	if err != nil {
		return s, err
	}
	if q.Language = l.Name(); l == language.Python {
		q.Preload = o.Preload
	}
	return s, nil
}

func (s sample) check() error {
	l, err := language.Check(s.request)
	if err != nil {
		return err
	}
	if err := l.CheckProgram(s.program); err != nil {
		return fmt.Errorf("this sample of task %.80q %w", s.problem.ID, err)
	}
	return nil
}

// Request returns a batch whose only program is that of a row of samples or of results.
func (o Options) Request(problems *problem.Set, row records.Row) (api.JudgeRequest, error) {
	s, err := o.read(problems, row)
	s.request.Programs = []api.Program{s.program}
	return s.request, err
}
