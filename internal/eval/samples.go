// Package eval scores files of model-written samples through the judge. It holds only an index
// of them in memory.
package eval

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval/problem"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
)

// MaxSamples is how many one file may have.
const MaxSamples = 50_000_000

// key identifies a program, or its verdict.
type key [16]byte

func keyOf(parts ...any) key {
	sum := sha256.Sum256(records.Encode(parts))
	return key(sum[:])
}

// Samples is a file of them that has been checked. It must be closed.
type Samples struct {
	SHA256 string
	// Fenced counts those that are in Markdown, and Overreached those that had files which were not theirs to write.
	Fenced, Overreached int
	// Unindented counts the completions that begin outside the function that they should go on with.
	Unindented int

	problems *problem.Set
	options  Options
	// spool has each sample's row on a line. A file may be a pipe, or change during a run.
	spool    *os.File
	order    []int32 // each sample's program
	programs []program
	settings []*setting
}

// program is one that some samples share.
type program struct {
	key     key
	row     span // of the first of them
	verdict span // in the journal; empty until there is one
	copies  int32
}

type span struct {
	offset int64
	size   int32
}

func (s span) read(file *os.File) ([]byte, error) {
	text := make([]byte, s.size)
	_, err := file.ReadAt(text, s.offset)
	return text, err
}

// setting is what the programs of one batch have in common.
type setting struct {
	request  api.JudgeRequest
	programs []int32
	samples  int
}

// Len is how many samples there are.
func (s *Samples) Len() int { return len(s.order) }

// Programs is how many of them differ.
func (s *Samples) Programs() int { return len(s.programs) }

// Close deletes the copy of the file.
func (s *Samples) Close() {
	_ = s.spool.Close()
	_ = os.Remove(s.spool.Name())
}

// loader is the state of reading a file, which is dropped afterwards.
type loader struct {
	*Samples
	out       *bufio.Writer
	size      int64
	arrays    int
	visit     func(records.Row) error
	checked   map[use]checkedUse
	byKey     map[key]int32
	bySetting map[key]*setting
}

type use struct {
	problem  *problem.Problem
	language string
}

type checkedUse struct {
	key     key
	setting *setting
}

// Load reads and checks samples, all of which must be for these problems. It keeps a copy in dir,
// and shows each to visit.
func Load(path string, problems *problem.Set, options Options, dir string, visit func(records.Row) error) (_ *Samples, err error) {
	s := &Samples{problems: problems, options: options}
	if s.spool, err = os.CreateTemp(dir, ".mayfly-"); err != nil {
		return nil, err
	}
	_ = os.Remove(s.spool.Name()) // where the system allows it, so that nothing is left by a crash
	l := &loader{Samples: s, out: bufio.NewWriter(s.spool), visit: visit, checked: map[use]checkedUse{}, byKey: map[key]int32{}, bySetting: map[key]*setting{}}
	s.SHA256, err = records.Read(path, l.addRecord)
	if err == nil && s.Len() == 0 {
		err = fmt.Errorf("%s has no samples in it", records.Name(path))
	}
	if err = errors.Join(err, l.out.Flush()); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (l *loader) addRecord(record records.Record) error {
	if record.IsArray() != (l.arrays > 0) && l.arrays+l.Len() > 0 {
		return errors.New("the file has both objects and arrays of generations; use one or the other")
	}
	if record.IsArray() {
		return l.addGenerations(record.Text)
	}
	row, err := record.Row()
	if err != nil {
		return err
	}
	if !row.Has("completions") || row.Has(problem.Completion) || row.Has(problem.Solution) {
		return l.add(row)
	}
	var completions []*string
	r := &records.Reader{Row: row}
	if r.Get("completions", "an array of strings", &completions); r.Err != nil {
		return r.Err
	}
	for _, completion := range completions {
		if err := l.add(row.Without("completions", problem.Completion).With(problem.Completion, completion)); err != nil {
			return err
		}
	}
	return nil
}

// addGenerations takes an array of bigcode's, whose strings include the prompt.
func (l *loader) addGenerations(text []byte) error {
	var generations []*string
	if json.Unmarshal(text, &generations) != nil {
		return errors.New("an array of generations must hold only strings")
	}
	var first string
	if len(generations) > 0 && generations[0] != nil {
		first = *generations[0]
	}
	p, err := l.problems.At(l.arrays, first)
	l.arrays++
	for _, generation := range generations {
		if err == nil {
			err = l.add(records.Row{}.With("task_id", p.ID).With(problem.Solution, generation))
		}
	}
	return err
}

func (l *loader) add(row records.Row) error {
	if l.Len() == MaxSamples {
		return fmt.Errorf("there are more samples than the limit of %d; split the file", MaxSamples)
	}
	one, err := l.options.read(l.problems, row)
	if err != nil {
		return err
	}
	used, err := l.check(one)
	if err != nil {
		return err
	}
	if one.answer.Fenced {
		l.Fenced++
	}
	if one.answer.Unindented {
		l.Unindented++
	}
	if one.answer.Overreached {
		l.Overreached++
	}
	line := row.Line()
	// The rest of a program is its problem's.
	k := keyOf(used.key, one.program.Code, one.program.Tests, one.program.Command)
	n, seen := l.byKey[k]
	if !seen || l.options.RepeatIdentical {
		if n = int32(len(l.programs)); !seen {
			l.byKey[k] = n
		} else {
			k = keyOf(k, l.Len())
		}
		l.programs, used.setting.programs = append(l.programs, program{key: k, row: span{l.size, int32(len(line))}}), append(used.setting.programs, n)
	}
	l.programs[n].copies++
	used.setting.samples++
	l.order, l.size = append(l.order, n), l.size+int64(len(line))
	_, _ = l.out.Write(line) // Flush reports a failure
	return l.visit(row)
}

// check finds whatever the judge would refuse.
func (l *loader) check(one sample) (checkedUse, error) {
	if err := one.check(); err != nil {
		return checkedUse{}, err
	}
	u := use{one.problem, one.request.Language}
	used, ok := l.checked[u]
	if ok {
		return used, nil
	}
	tests := one.program
	tests.Code, tests.Tests, tests.Command = "", "", nil
	if size := len(records.Encode([]any{one.request, one.program})); size > api.MaxJudgeBodyBytes-2*api.MaxProgramBytes {
		return used, fmt.Errorf("as JSON, the tests of task %.80q have %d bytes, which is more than can be sent; leave its samples out", one.problem.ID, size)
	}
	k := keyOf(one.request)
	if l.bySetting[k] == nil {
		l.bySetting[k] = &setting{request: one.request}
		l.settings = append(l.settings, l.bySetting[k])
	}
	used = checkedUse{keyOf(k, tests), l.bySetting[k]}
	l.checked[u] = used
	return used, nil
}

// sample returns the first sample that has a program.
func (s *Samples) sample(p program) (sample, error) {
	text, err := p.row.read(s.spool)
	if err != nil {
		return sample{}, err
	}
	row, err := records.Record{Text: text}.Row()
	if err != nil {
		return sample{}, err
	}
	return s.options.read(s.problems, row)
}

// each goes through the samples in order.
func (s *Samples) each(visit func(records.Row, program) error) error {
	lines := bufio.NewReaderSize(io.NewSectionReader(s.spool, 0, 1<<62), 64<<10)
	for _, n := range s.order {
		var row records.Row
		text, err := lines.ReadBytes('\n')
		if err == nil {
			row, err = records.Record{Text: text}.Row()
		}
		if err == nil {
			err = visit(row, s.programs[n])
		}
		if err != nil {
			return err
		}
	}
	return nil
}
