package eval

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
	"github.com/mayfly-vm/mayfly/internal/eval/score"
)

// MaxGroups is how many a table may have.
const MaxGroups = 1000

// Summary tallies results, in all and by group.
type Summary struct {
	// GroupBy names the fields that tell groups apart.
	GroupBy []string
	Tallies
	// FirstError is the first result that is a system error.
	FirstError *Result
	// FirstMissingModule is the first that failed to import one, and MissingModules how many did.
	FirstMissingModule *Result
	MissingModules     int

	groups []*Tallies
	byName map[string]*Tallies
	found  map[string]bool
}

// Tallies are those of a set of results.
type Tallies struct {
	All score.Tally
	// base counts only EvalPlus's base tests, and means something only with hasBase.
	base    score.Tally
	hasBase bool
	name    string
}

// Scores are those of a set of results.
type Scores struct {
	Name string `json:"name,omitempty"`
	score.Score
	Base   *score.Score `json:"base,omitempty"`
	Groups []Scores     `json:"groups,omitempty"`
}

// Expect notes the group of a sample, so that a fault in GroupBy is found before anything has run.
func (s *Summary) Expect(row records.Row) error {
	if s.group(row); len(s.groups) > MaxGroups {
		return fmt.Errorf("there are more than %d values of %s; group by another field", MaxGroups, strings.Join(s.GroupBy, " and "))
	}
	return nil
}

// Check fails if no row so far has had a field of GroupBy.
func (s *Summary) Check() error {
	for _, field := range s.GroupBy {
		if !s.found[field] {
			return fmt.Errorf("no sample has a %.40q field to group by", field)
		}
	}
	return nil
}

func (s *Summary) group(row records.Row) *Tallies {
	if len(s.GroupBy) == 0 {
		return nil
	}
	if s.byName == nil {
		s.byName, s.found = map[string]*Tallies{}, map[string]bool{}
	}
	var labels []string
	for _, field := range s.GroupBy {
		labels, s.found[field] = append(labels, cmp.Or(row.Label(field), "(none)")), s.found[field] || row.Has(field)
	}
	name := strings.Join(labels, ", ")
	if s.byName[name] == nil {
		s.byName[name] = &Tallies{name: name}
		s.groups = append(s.groups, s.byName[name])
	}
	return s.byName[name]
}

// Add counts a result.
func (s *Summary) Add(r Result) {
	s.add(r)
	if group := s.group(r.Row); group != nil {
		group.add(r)
	}
	if s.FirstError == nil && r.Outcome == api.OutcomeSystemError {
		s.FirstError = &r
	}
	if r.Exception == "ModuleNotFoundError" {
		s.FirstMissingModule, s.MissingModules = cmp.Or(s.FirstMissingModule, &r), s.MissingModules+1
	}
}

func (t *Tallies) add(r Result) {
	base, ok := r.Base()
	t.All.Add(r.Task, r.Outcome)
	t.base.Add(r.Task, base)
	t.hasBase = t.hasBase || ok
}

func (t *Tallies) scores(ks []int) Scores {
	s := Scores{Name: t.name, Score: t.All.Score(ks)}
	if t.hasBase {
		s.Base = new(t.base.Score(ks))
	}
	return s
}

// Scores computes pass@k for each of ks.
func (s *Summary) Scores(ks []int) Scores {
	all := s.scores(ks)
	for _, group := range s.groups {
		all.Groups = append(all.Groups, group.scores(ks))
	}
	return all
}
