// Package report makes one HTML page of a run's results. It has no script, and loads nothing.
package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval"
	"github.com/mayfly-vm/mayfly/internal/eval/problem"
	"github.com/mayfly-vm/mayfly/internal/eval/score"
)

// Limits on what a page shows.
const (
	MaxSamples     = 500
	MaxTasks       = 5000
	maxPerTask     = 5
	maxCodeBytes   = 8 << 10
	maxCauses      = 8
	maxCauseKinds  = 10_000
	maxCauseLength = 60
)

//go:embed report.html
var pageSource string

var pageTemplate = template.Must(template.New("report").Funcs(template.FuncMap{
	"percent": func(v float64) string { return fmt.Sprintf("%.1f%%", 100*v) },
	"count":   func(n int) string { return humanize.Comma(int64(n)) },
	"bytes":   func(n int64) string { return humanize.IBytes(uint64(max(n, 0))) },
	"words":   words,
	"join":    strings.Join,
}).Parse(pageSource))

func words(outcome api.Outcome) string { return strings.ReplaceAll(string(outcome), "_", " ") }

// Report collects what a page shows beyond a Summary.
type Report struct {
	times   histogram
	causes  map[string]int
	samples []sample
	shown   map[string]int // by task
}

type sample struct {
	eval.Result
	Code, Group string
}

// Add takes in a result.
func (r *Report) Add(result eval.Result, groupBy []string) {
	if r.causes == nil {
		r.causes, r.shown = map[string]int{}, map[string]int{}
	}
	r.times.add(result)
	if result.Outcome == api.OutcomePassed {
		return
	}
	if cause := clip(cmp.Or(result.Exception, words(result.Outcome)), maxCauseLength); r.causes[cause] > 0 || len(r.causes) < maxCauseKinds {
		r.causes[cause]++
	}
	if len(r.samples) == MaxSamples || r.shown[result.Task] == maxPerTask {
		return
	}
	r.shown[result.Task]++
	row := result.Row
	var group []string
	for _, field := range groupBy {
		group = append(group, row.Label(field))
	}
	result.Row, result.Text = nil, clip(strings.TrimPrefix(result.Text, "failed: "), api.MaxTestDetailBytes)
	if result.Tests != nil {
		result.Tests = &api.TestResults{Passed: result.Tests.Passed, Results: slices.Clone(result.Tests.Results[:min(len(result.Tests.Results), 50)])}
	}
	r.samples = append(r.samples, sample{result, clip(row.Label(row.First(problem.Completion, problem.Solution, "files")), maxCodeBytes), strings.Join(group, ", ")})
}

func clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.Clone(strings.ToValidUTF8(text[:most], "")) + "…"
}

type page struct {
	Name     string
	Manifest *eval.Manifest
	eval.Scores
	Ks       []int
	GroupBy  []string
	Verdicts []share
	Causes   []share
	Curve    *curve
	Times    *bars
	Groups   []groupRow
	Cells    []cell
	Shown    []sample
	Unpassed int
}

// share is a part of a whole, and where that begins and ends in percent.
type share struct {
	Label, Class string
	Count        int
	From, Width  float64
}

type groupRow struct {
	eval.Scores
	// These place pass@k for the smallest k, in percent.
	Value, Low, High float64
}

type cell struct {
	*score.Task
	Shade int // from 0 for none passed to 4 for all
}

// Write makes the page. The manifest may be nil.
func (r *Report) Write(w io.Writer, name string, summary *eval.Summary, ks []int, manifest *eval.Manifest) error {
	p := page{Name: name, Manifest: manifest, Scores: summary.Scores(ks), GroupBy: summary.GroupBy, Curve: newCurve(&summary.All), Times: r.times.bars(), Shown: r.samples}
	p.Ks, p.Unpassed = slices.Sorted(maps.Keys(p.PassAtK)), p.Samples-p.Passed
	from := 0.0
	for i, count := range []int{p.Passed, p.Failed, p.TimedOut, p.OutOfMemory, p.SystemErrors} {
		outcome := []api.Outcome{api.OutcomePassed, api.OutcomeFailed, api.OutcomeTimedOut, api.OutcomeOutOfMemory, api.OutcomeSystemError}[i]
		width := 100 * float64(count) / float64(p.Samples)
		p.Verdicts, from = append(p.Verdicts, share{words(outcome), string(outcome), count, from, width}), from+width
	}
	causes := slices.SortedFunc(maps.Keys(r.causes), func(a, b string) int { return cmp.Or(r.causes[b]-r.causes[a], cmp.Compare(a, b)) })
	for _, cause := range causes[:min(len(causes), maxCauses)] {
		p.Causes = append(p.Causes, share{Label: cause, Count: r.causes[cause], Width: 100 * float64(r.causes[cause]) / float64(r.causes[causes[0]])})
	}
	for _, g := range p.Scores.Groups {
		p.Groups = append(p.Groups, groupRow{g, 100 * g.PassAtK[ks[0]], 100 * g.Intervals[ks[0]][0], 100 * g.Intervals[ks[0]][1]})
	}
	slices.SortStableFunc(p.Groups, func(a, b groupRow) int { return cmp.Compare(b.Value, a.Value) })
	for _, task := range summary.All.Tasks[:min(p.Tasks, MaxTasks)] {
		shade := min(task.Passed, 1) + 3*task.Passed/max(task.Judged, 1)
		p.Cells = append(p.Cells, cell{task, shade})
	}
	return pageTemplate.Execute(w, struct {
		page
		FirstK int
	}{p, ks[0]})
}
