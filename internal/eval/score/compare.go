package score

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	// The test is exact for differences of one size, and for up to this many of any sizes.
	maxEnumerated = 20
	permutations  = 100_000
	// tie is how near two sums must be to count as equal.
	tie = 1e-9
)

// Comparison is of two runs, on the tasks that both have judged.
type Comparison struct {
	K          int      `json:"k"`
	Tasks      int      `json:"tasks"`
	A          float64  `json:"a"`
	B          float64  `json:"b"`
	Difference float64  `json:"difference"`
	Interval   Interval `json:"difference_interval"`
	// PValue is the chance of a difference this large, either way, if each task were as likely to favour A as B.
	PValue float64 `json:"p_value"`
	// Changed begins with the task that fell most.
	Changed []Change `json:"changed"`
	OnlyInA int      `json:"only_in_a"`
	OnlyInB int      `json:"only_in_b"`
}

// Change is a task whose pass@k differs.
type Change struct {
	A          Task    `json:"a"`
	B          Task    `json:"b"`
	Difference float64 `json:"difference"`
}

// Compare pairs two runs by task.
func Compare(a, b *Tally, k int) (Comparison, error) {
	var inA, inB []*Task
	for _, task := range a.Tasks {
		if other := b.byID[task.ID]; other != nil && task.Judged > 0 && other.Judged > 0 {
			inA, inB = append(inA, task), append(inB, other)
		}
	}
	if len(inA) == 0 {
		return Comparison{}, errors.New("no task has been judged in both")
	}
	before, errA := estimates(inA, k)
	after, errB := estimates(inB, k)
	if err := cmp.Or(errA, errB); err != nil {
		return Comparison{}, err
	}
	c := Comparison{K: k, Tasks: len(inA), A: mean(before), B: mean(after), Changed: []Change{}, OnlyInA: len(a.Tasks) - len(inA), OnlyInB: len(b.Tasks) - len(inA)}
	differences := make([]float64, len(inA))
	for i := range inA {
		if d := after[i] - before[i]; math.Abs(d) > tie {
			differences[i], c.Changed = d, append(c.Changed, Change{*inA[i], *inB[i], d})
		}
	}
	slices.SortStableFunc(c.Changed, func(x, y Change) int { return cmp.Compare(x.Difference, y.Difference) })
	c.Difference, c.Interval, c.PValue = mean(differences), pairedInterval(differences), signFlipTest(differences)
	return c, nil
}

// pairedInterval is the normal one, after adding a task that each run won outright. For one
// sample a task, that is Bonett and Price's interval for paired proportions.
func pairedInterval(differences []float64) Interval {
	padded := append(slices.Clip(differences), 1, -1)
	centre := mean(padded)
	reach := z95 * math.Sqrt(squares(padded, centre)) / float64(len(padded))
	return Interval{max(-1, centre-reach), min(1, centre+reach)}
}

// signFlipTest is the paired permutation test. For one sample a task, it is McNemar's exact test.
func signFlipTest(all []float64) float64 {
	differences := slices.DeleteFunc(slices.Clone(all), func(d float64) bool { return d == 0 })
	n := len(differences)
	if n == 0 {
		return 1
	}
	observed, size := math.Abs(mean(differences)*float64(n)), math.Abs(differences[0])
	if !slices.ContainsFunc(differences, func(d float64) bool { return math.Abs(math.Abs(d)-size) > tie }) {
		return min(1, 2*binomialTail(n, int(math.Round((float64(n)-observed/size)/2))))
	}
	// reaches reports whether the differences sum to as much with signs from these bits.
	reaches := func(bits func() uint64) bool {
		sum, signs := 0.0, uint64(0)
		for i, d := range differences {
			if i%64 == 0 {
				signs = bits()
			}
			sum += d * (1 - 2*float64(signs>>(i%64)&1))
		}
		return math.Abs(sum) >= observed-tie
	}
	count := 0
	if n <= maxEnumerated {
		for signs := range uint64(1) << n {
			if reaches(func() uint64 { return signs }) {
				count++
			}
		}
		return float64(count) / float64(int(1)<<n)
	}
	random := rand.NewPCG(1, 1) // the same files always give the same answer
	for range permutations {
		if reaches(random.Uint64) {
			count++
		}
	}
	return float64(count+1) / (permutations + 1)
}

// binomialTail is the chance of at most that many heads in n tosses.
func binomialTail(n, most int) (sum float64) {
	logTerm := -float64(n) * math.Ln2
	for i := range most + 1 {
		sum += math.Exp(logTerm)
		logTerm += math.Log(float64(n-i) / float64(i+1))
	}
	return sum
}
