// Package problem reads tasks in the formats that data sets have, and joins answers to them.
// A format is one file, which registers it.
package problem

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
)

// format is a kind of problem.
type format struct {
	name string
	// needs lists the fields that it is known by, for a message.
	needs string
	// fit is 0 for a row that is not of this format. Of two that a row fits, the higher wins.
	fit  func(records.Row) int
	read func(*records.Reader, *Problem)
}

var formats []*format

func register(f format) { formats = append(formats, &f) }

// having fits a row by the number of these fields, if it has them all.
func having(names ...string) func(records.Row) int {
	return func(row records.Row) int {
		if row.Has(names...) {
			return len(names)
		}
		return 0
	}
}

// Problem is a task.
type Problem struct {
	ID, Format string
	// Setting is what its programs need of a batch.
	Setting api.JudgeRequest
	// TimeLimitMS is its own. DefaultLimitMS is its format's.
	TimeLimitMS, DefaultLimitMS int64
	// DefaultShape is for one that is known to need more than the usual.
	DefaultShape string
	// Unusable, if set, is why no answer to it can be judged. Data sets have a few such.
	Unusable error
	// Doubt, if set, follows the task's name in a warning.
	Doubt string

	aliases []string
	// prompt is text that a whole generation for it would hold.
	prompt string
	// function is the name that an answer defines, if that is known.
	function string
	// wantsBody says that the prompt ends inside a Python function.
	wantsBody bool
	// inSplit says that it is among those that bigcode's harness generates for.
	inSplit bool
	// prefers names the field to read, for a sample that has both completion and solution.
	prefers string
	// anyLanguage lets a sample name its own.
	anyLanguage bool
	// mayWrite, if set, lets a sample have files, and needsFiles says that it can have nothing else.
	mayWrite   func(path string) bool
	needsFiles bool
	program    func(Answer) api.Program
}

// Set is the problems of a file.
type Set struct {
	All    []*Problem
	SHA256 string
	byID   map[string]*Problem
	split  []*Problem
}

// Read reads a file or a directory of problems.
func Read(path string) (_ *Set, err error) {
	set := &Set{byID: map[string]*Problem{}}
	set.SHA256, err = records.Read(path, func(record records.Record) error {
		row, err := record.Row()
		if err != nil {
			return err
		}
		p, err := fromRow(row)
		if err != nil {
			return err
		}
		if set.byID[p.ID] != nil {
			return fmt.Errorf("task %q is defined twice; keep one", p.ID)
		}
		set.All, set.byID[p.ID] = append(set.All, p), p
		return nil
	})
	if err == nil && len(set.All) == 0 {
		err = fmt.Errorf("%s has no problems in it", records.Name(path))
	}
	for _, p := range set.All {
		if p.inSplit {
			set.split = append(set.split, p)
		}
		for _, alias := range p.aliases {
			set.byID[alias] = cmp.Or(set.byID[alias], p)
		}
	}
	return set, err
}

func fromRow(row records.Row) (*Problem, error) {
	ranked := slices.SortedStableFunc(slices.Values(formats), func(a, b *format) int { return b.fit(row) - a.fit(row) })
	best := ranked[0]
	if best.fit(row) == 0 && row.Has(row.First(Completion, Solution)) {
		return nil, errors.New("this is a sample, and not a problem; the samples come first, and the problems after --problems")
	}
	if best.fit(row) == 0 {
		var known []string
		for _, f := range formats {
			known = append(known, fmt.Sprintf("\n  %s: %s", f.name, f.needs))
		}
		return nil, fmt.Errorf("a problem with the fields %s is in no known format; beside an id, these are needed:%s", row.Names(), strings.Join(known, ""))
	}
	if best.fit(row) == ranked[1].fit(row) {
		return nil, fmt.Errorf("this problem could be in two formats, %s (%s) and %s (%s); remove the fields of one", best.name, best.needs, ranked[1].name, ranked[1].needs)
	}
	r := &records.Reader{Row: row}
	p := &Problem{ID: r.ID(), Format: best.name, inSplit: true}
	if best.read(r, p); r.Err != nil {
		return nil, fmt.Errorf("%w (read as %s)", r.Err, best.name)
	}
	return p, nil
}

// Find returns the problem with an id.
func (s *Set) Find(id string) (*Problem, error) {
	p := s.byID[id]
	if p == nil {
		return nil, fmt.Errorf("task %.80q is not in the problem file, whose ids look like %.80q; check --problems", id, s.All[0].ID)
	}
	if p.Unusable != nil {
		return nil, fmt.Errorf("task %.80q cannot be judged: %w; leave its samples out", id, p.Unusable)
	}
	return p, nil
}

// Formats lists those of the problems.
func (s *Set) Formats() (names []string) {
	for _, p := range s.All {
		if !slices.Contains(names, p.Format) {
			names = append(names, p.Format)
		}
	}
	return names
}

// At returns the problem that a generation is for, given its array's position in a file of bigcode's.
func (s *Set) At(position int, generation string) (*Problem, error) {
	const remedy = "generations have no ids, so they must be in the order of the problems, from the first; otherwise give each a task_id"
	if position >= len(s.split) {
		return nil, fmt.Errorf("there are more arrays of generations than the %d problems that they could be for; %s", len(s.split), remedy)
	}
	p := s.split[position]
	if !strings.Contains(generation, p.prompt) {
		if i := slices.IndexFunc(s.All, func(other *Problem) bool { return other.prompt != "" && strings.Contains(generation, other.prompt) }); i >= 0 {
			return nil, fmt.Errorf("by their position these are for task %q, but they have the prompt of %q; %s", p.ID, s.All[i].ID, remedy)
		}
	}
	return s.Find(p.ID)
}

var errNoTests = errors.New("it has no tests")

// readLimit reads a time limit, in any of the ways that data sets give one.
func readLimit(r *records.Reader) int64 {
	name := r.First("time_limit_ms", "time_limit", "timeout")
	if !r.Has(name) {
		return 0
	}
	text := r.Label(name)
	if text != "" && text[0] == '{' {
		var parts struct{ Seconds, Nanos float64 }
		r.Get(name, "a number of seconds", &parts)
		text = strconv.FormatFloat(parts.Seconds+parts.Nanos/1e9, 'f', -1, 64)
	}
	if _, err := strconv.ParseFloat(text, 64); err == nil && name == "time_limit_ms" {
		text += "ms"
	} else if err == nil {
		text += "s"
	}
	limit, err := time.ParseDuration(text)
	if err != nil || limit < time.Millisecond || limit > api.MaxJudgeTimeLimit {
		r.Fail("%q is %.40s; give seconds, or a duration such as \"30s\", from 1ms to %v", name, r.Raw(name), api.MaxJudgeTimeLimit)
	}
	return limit.Milliseconds()
}

// readMachine reads what a task of our own formats may ask for. optional has its format's other such fields.
func readMachine(r *records.Reader, p *Problem, optional ...string) {
	p.Doubt = misspelling(r.Row, append(optional, "language", "rootfs", "image", "shape", "time_limit_ms", "time_limit", "timeout")...)
	p.Setting.Rootfs, p.Setting.Shape, p.TimeLimitMS = r.Optional("rootfs", "image"), r.Optional("shape"), readLimit(r)
}
