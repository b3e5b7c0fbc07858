// Package score turns verdicts into pass@k, and says how far that can be trusted.
package score

import (
	"fmt"
	"math"
	"slices"

	"github.com/mayfly-vm/mayfly/api"
)

// z95 is the normal quantile of a two-sided 95% interval.
const z95 = 1.959963984540054

// Interval is the ends of a 95% confidence interval.
type Interval [2]float64

// Score sums up a run.
type Score struct {
	PassAtK   map[int]float64  `json:"pass_at_k"`
	Intervals map[int]Interval `json:"pass_at_k_interval"`
	// OmittedK says why each k that was asked for is not in PassAtK.
	OmittedK map[int]string `json:"omitted_k"`
	Tasks    int            `json:"tasks"`
	// UnjudgedTasks have only system errors, and are left out.
	UnjudgedTasks int `json:"unjudged_tasks"`
	Counts
}

// Counts are samples by their outcome.
type Counts struct {
	Samples      int `json:"samples"`
	Passed       int `json:"passed"`
	Failed       int `json:"failed"`
	TimedOut     int `json:"timed_out"`
	OutOfMemory  int `json:"out_of_memory"`
	SystemErrors int `json:"system_errors"`
}

// Task is how many of a task's samples were judged, and how many passed.
type Task struct {
	ID     string `json:"task_id"`
	Judged int    `json:"judged"`
	Passed int    `json:"passed"`
}

// Tally counts verdicts. Its zero value is ready.
type Tally struct {
	Counts
	// Tasks are in the order that they came, so that sums round the same way each time.
	Tasks []*Task
	byID  map[string]*Task
}

// Add counts a sample. One with a system error is left out of its task: it says nothing about the model.
func (t *Tally) Add(id string, outcome api.Outcome) {
	task := t.byID[id]
	if task == nil {
		if task = (&Task{ID: id}); t.byID == nil {
			t.byID = map[string]*Task{}
		}
		t.byID[id], t.Tasks = task, append(t.Tasks, task)
	}
	switch t.Samples++; outcome {
	case api.OutcomePassed:
		t.Passed++
		task.Passed++
	case api.OutcomeFailed:
		t.Failed++
	case api.OutcomeTimedOut:
		t.TimedOut++
	case api.OutcomeOutOfMemory:
		t.OutOfMemory++
	default:
		t.SystemErrors++
		return
	}
	task.Judged++
}

// Score computes pass@k for each of ks.
func (t *Tally) Score(ks []int) Score {
	s := Score{PassAtK: map[int]float64{}, Intervals: map[int]Interval{}, OmittedK: map[int]string{}, Tasks: len(t.Tasks), Counts: t.Counts}
	judged := slices.DeleteFunc(slices.Clone(t.Tasks), func(task *Task) bool { return task.Judged == 0 })
	if s.UnjudgedTasks = len(t.Tasks) - len(judged); len(judged) == 0 {
		judged = t.Tasks // to be named as the reason
	}
	for _, k := range ks {
		if values, err := estimates(judged, k); err != nil {
			s.OmittedK[k] = err.Error()
		} else {
			s.PassAtK[k], s.Intervals[k] = mean(values), interval(values)
		}
	}
	return s
}

func estimates(tasks []*Task, k int) (values []float64, _ error) {
	for _, t := range tasks {
		if t.Judged < k {
			return nil, fmt.Errorf("every task needs %d judged samples, and %q has %d", k, t.ID, t.Judged)
		}
		values = append(values, passAtK(t.Judged, t.Passed, k))
	}
	return values, nil
}

// passAtK is the chance that k of n samples, of which c pass, include a pass:
// 1 - C(n-c, k) / C(n, k). Taken over k factors rather than c, it is exact for k = 1.
func passAtK(n, c, k int) float64 {
	if n-c < k {
		return 1
	}
	miss := 1.0
	for i := range k {
		miss *= float64(n-c-i) / float64(n-i)
	}
	return 1 - miss
}

func mean(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}

func squares(values []float64, about float64) (sum float64) {
	for _, v := range values {
		sum += (v - about) * (v - about)
	}
	return sum
}

// interval is Wilson's, for as many pass-or-fail trials as would vary as much as these tasks'
// estimates do. That is the number of tasks if each has one sample. So that a few tasks that happen to
// agree prove little, the variance takes in one that varies as much as any can, and is widened by Student's t.
func interval(values []float64) Interval {
	p, n := mean(values), float64(len(values))
	if most := p * (1 - p); most > 0 {
		widening := 1 + 1.21/n + 1.44/(n*n) // the first terms of t over z
		n *= max(1, most/((squares(values, p)+most)/(n+1))/(widening*widening))
	}
	centre, reach := p+z95*z95/(2*n), z95*math.Sqrt(p*(1-p)/n+z95*z95/(4*n*n))
	scale := 1 + z95*z95/n
	return Interval{min(p, max(0, (centre-reach)/scale)), max(p, min(1, (centre+reach)/scale))}
}
