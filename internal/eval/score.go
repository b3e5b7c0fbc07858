package eval

import (
	"fmt"

	"github.com/mayfly-vm/mayfly/api"
)

// Score sums up a run.
type Score struct {
	PassAtK map[int]float64 `json:"pass_at_k"`
	// OmittedK says why each k that was asked for is not in PassAtK.
	OmittedK map[int]string `json:"omitted_k"`

	Tasks        int `json:"tasks"`
	Samples      int `json:"samples"`
	Passed       int `json:"passed"`
	Failed       int `json:"failed"`
	TimedOut     int `json:"timed_out"`
	OutOfMemory  int `json:"out_of_memory"`
	SystemErrors int `json:"system_errors"`
}

type tally struct {
	task string
	n, c int // samples judged, and passed
}

// Summarize computes pass@k for each of ks. A sample with a system error is left
// out altogether: it says nothing about the model.
func Summarize(samples []Sample, verdicts []api.Verdict, ks []int) Score {
	score := Score{PassAtK: map[int]float64{}, OmittedK: map[int]string{}, Samples: len(samples)}
	var tallies []*tally // in the file's order, so that sums round the same way each time
	byTask := map[string]*tally{}
	for i, sample := range samples {
		t := byTask[sample.Problem.ID]
		if t == nil {
			t = &tally{task: sample.Problem.ID}
			byTask[t.task], tallies = t, append(tallies, t)
		}
		switch verdicts[i].Outcome {
		case api.OutcomePassed:
			score.Passed++
			t.c++
		case api.OutcomeFailed:
			score.Failed++
		case api.OutcomeTimedOut:
			score.TimedOut++
		case api.OutcomeOutOfMemory:
			score.OutOfMemory++
		default:
			score.SystemErrors++
			continue
		}
		t.n++
	}
	score.Tasks = len(tallies)
	for _, k := range ks {
		if mean, err := meanPassAtK(tallies, k); err != nil {
			score.OmittedK[k] = err.Error()
		} else {
			score.PassAtK[k] = mean
		}
	}
	return score
}

func meanPassAtK(tallies []*tally, k int) (float64, error) {
	sum := 0.0
	for _, t := range tallies {
		if t.n < k {
			return 0, fmt.Errorf("every task needs %d judged samples, and %q has %d", k, t.task, t.n)
		}
		sum += passAtK(t.n, t.c, k)
	}
	return sum / float64(len(tallies)), nil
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
