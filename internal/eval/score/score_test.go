package score

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/api"
)

func near(t *testing.T, what string, got, want, within float64) {
	t.Helper()
	if !(math.Abs(got-want) <= within) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// tallyOf has a task for each count of passes, among n samples.
func tallyOf(n int, passes ...int) *Tally {
	tally := new(Tally)
	for task, c := range passes {
		for i := range n {
			tally.Add(fmt.Sprint(task), map[bool]api.Outcome{true: api.OutcomePassed, false: api.OutcomeFailed}[i < c])
		}
	}
	return tally
}

func repeat(value, times int) []int { return slices.Repeat([]int{value}, times) }

func TestPassAtKIsTheExactFormula(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Int64Range(1, 1000).Draw(t, "n")
		c, k := rapid.Int64Range(0, n).Draw(t, "c"), rapid.Int64Range(1, n).Draw(t, "k")
		miss, _ := new(big.Rat).SetFrac(new(big.Int).Binomial(n-c, k), new(big.Int).Binomial(n, k)).Float64()
		if got := passAtK(int(n), int(c), int(k)); math.Abs(got-(1-miss)) > 1e-12 {
			t.Fatalf("got %v, want %v", got, 1-miss)
		}
	})
}

func TestSystemErrorsAreLeftOut(t *testing.T) {
	tally := tallyOf(10, 3)
	for range 5 {
		tally.Add("7", api.OutcomeTimedOut)
		tally.Add("7", api.OutcomeSystemError)
	}
	tally.Add("lost", api.OutcomeSystemError)
	s := tally.Score([]int{1, 5, 10})
	near(t, "pass@1", s.PassAtK[1], 0.3/2, 1e-9)
	near(t, "pass@5", s.PassAtK[5], 0.916667/2, 1e-6)
	if len(s.PassAtK) != 2 || !strings.Contains(s.OmittedK[10], `"7" has 5`) || s.SystemErrors != 6 || s.Tasks != 3 || s.UnjudgedTasks != 1 {
		t.Fatalf("%+v", s)
	}
}

// The figures are from Newcombe's "Two-sided confidence intervals for the single proportion", 1998.
func TestOneSampleATaskGivesWilsonsInterval(t *testing.T) {
	for counts, want := range map[[2]int]Interval{{81, 263}: {0.2553, 0.3662}, {15, 148}: {0.0624, 0.1605}, {0, 20}: {0, 0.1611}, {1, 29}: {0.0061, 0.1718}} {
		got := tallyOf(1, append(repeat(1, counts[0]), repeat(0, counts[1]-counts[0])...)...).Score([]int{1}).Intervals[1]
		near(t, fmt.Sprint(counts), got[0], want[0], 1e-4)
		near(t, fmt.Sprint(counts), got[1], want[1], 1e-4)
	}
}

// A task's chance of passing is u², for a uniform u. So pass@1 is 1/3, and pass@2 is 2/3 - 1/5.
func TestIntervalsCoverTheTruth(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, tasks := range []int{8, 100} {
		const runs = 1000
		covered, pairedCovered, falseAlarms := map[int]float64{}, 0.0, 0.0
		for range runs {
			passes := [2][]int{make([]int, tasks), make([]int, tasks)}
			for task := range tasks {
				chance := math.Pow(random.Float64(), 2)
				for i := range 8 {
					if random.Float64() < chance {
						passes[i%2][task]++
					}
				}
			}
			s := tallyOf(4, passes[0]...).Score([]int{1, 2})
			for k, truth := range map[int]float64{1: 1.0 / 3, 2: 2.0/3 - 0.2} {
				if s.Intervals[k][0] <= truth && truth <= s.Intervals[k][1] {
					covered[k] += 1.0 / runs
				}
			}
			if tasks > maxEnumerated { // which is too slow to repeat so often
				continue
			}
			c, _ := Compare(tallyOf(4, passes[0]...), tallyOf(4, passes[1]...), 1)
			if c.Interval[0] <= 0 && 0 <= c.Interval[1] {
				pairedCovered += 1.0 / runs
			}
			if c.PValue < 0.05 {
				falseAlarms += 1.0 / runs
			}
		}
		near(t, "pass@1's coverage", covered[1], 0.955, 0.025)
		near(t, "pass@2's coverage", covered[2], 0.955, 0.025)
		if tasks <= maxEnumerated && (pairedCovered < 0.95 || falseAlarms > 0.05) {
			t.Errorf("for equal models, %v of intervals hold zero, and %v of tests find a difference", pairedCovered, falseAlarms)
		}
	}
}

func TestCompare(t *testing.T) {
	// 12 tasks go one way and 3 the other: 2 × (1 + 15 + 105 + 455) / 2¹⁵.
	c, err := Compare(tallyOf(1, slices.Concat(repeat(0, 12), repeat(1, 3), repeat(1, 36))...), tallyOf(1, slices.Concat(repeat(1, 12), repeat(0, 3), repeat(1, 35))...), 1)
	near(t, "McNemar's", c.PValue, 1152.0/32768, 1e-12)
	near(t, "the difference", c.Difference, 9.0/50, 1e-12)
	if err != nil || c.Tasks != 50 || c.OnlyInA != 1 || len(c.Changed) != 15 || c.Changed[0].A.ID != "12" {
		t.Errorf("%+v, %v", c, err)
	}
	// Of the 8 ways to sign 1, 2 and 4, four reach 5.
	near(t, "enumerated", signFlipTest([]float64{-0.1, 0.2, 0, 0.4}), 0.5, 1e-12)
	// Nudged, the same differences must be sampled. Ties then go either way.
	many := slices.Concat(slices.Repeat([]float64{1}, 45), slices.Repeat([]float64{-1}, 30))
	exact := signFlipTest(many)
	many[74] = -1.0001
	near(t, "sampled", signFlipTest(many), exact, 0.005)
	if _, err := Compare(tallyOf(1, 1), tallyOf(2, 1), 2); err == nil {
		t.Error("pass@2 was compared on one sample")
	}
}
