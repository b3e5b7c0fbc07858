package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval"
	"github.com/mayfly-vm/mayfly/internal/eval/score"
)

// A plot's area, within a view of 480 by 220.
const (
	left, right = 48.0, 468.0
	top, bottom = 10.0, 180.0
)

type tick struct {
	At    float64
	Label string
}

type axes struct{ X, Y []tick }

func round(v float64) float64 { return math.Round(v*10) / 10 }

func height(share float64) float64 { return round(bottom - share*(bottom-top)) }

// curve is pass@k against k, with its interval.
type curve struct {
	axes
	Line, Band string
	Dots       []dot
}

type dot struct {
	X, Y  float64
	Label string
}

// newCurve returns nil if there would be only one point.
func newCurve(t *score.Tally) *curve {
	most := slices.MinFunc(t.Tasks, func(a, b *score.Task) int { return a.Judged - b.Judged }).Judged
	if most < 2 {
		return nil
	}
	var ks []int
	for k := 1; k < most; k = max(k+1, k*5/4) {
		ks = append(ks, k)
	}
	ks = append(ks, most)
	c, s := new(curve), t.Score(ks)
	across := func(k int) float64 { return round(left + (right-left)*math.Log(float64(k))/math.Log(float64(most))) }
	var line, upper, lower []string
	for _, k := range ks {
		x := across(k)
		point := func(v float64) string { return fmt.Sprintf("%v,%v", x, height(v)) }
		line, lower, upper = append(line, point(s.PassAtK[k])), append(lower, point(s.Intervals[k][0])), append(upper, point(s.Intervals[k][1]))
		c.Dots = append(c.Dots, dot{x, height(s.PassAtK[k]), fmt.Sprintf("pass@%d: %.1f%%", k, 100*s.PassAtK[k])})
	}
	slices.Reverse(lower)
	c.Line, c.Band = strings.Join(line, " "), strings.Join(append(upper, lower...), " ")
	for scale := 1; scale < most; scale *= 10 {
		for _, k := range []int{scale, 2 * scale, 5 * scale} {
			if across(k) < right-28 {
				c.X = append(c.X, tick{across(k), fmt.Sprint(k)})
			}
		}
	}
	c.X = append(c.X, tick{right, fmt.Sprint(most)})
	for percent := 0; percent <= 100; percent += 25 {
		c.Y = append(c.Y, tick{height(float64(percent) / 100), fmt.Sprint(percent, "%")})
	}
	return c
}

const binsPerDecade = 4

var decades = []string{"0.1 ms", "1 ms", "10 ms", "100 ms", "1 s", "10 s", "100 s", "1,000 s"}

// histogram counts samples by their time, on a scale of logarithms: those that passed, and the others.
type histogram [7 * binsPerDecade][2]int

func (h *histogram) add(r eval.Result) {
	if r.TimeMS <= 0 {
		return
	}
	bin := &h[min(max(int(binsPerDecade*(math.Log10(r.TimeMS)+1)), 0), len(h)-1)]
	if r.Outcome == api.OutcomePassed {
		bin[0]++
	} else {
		bin[1]++
	}
}

type bars struct {
	axes
	Bars []bar
}

type bar struct {
	X, Y, Width, Height float64
	Class, Label        string
}

// bars returns nil if no result had a time.
func (h *histogram) bars() *bars {
	first, last, tallest := len(h), 0, 0
	for i, bin := range h {
		if n := bin[0] + bin[1]; n > 0 {
			first, last, tallest = min(first, i), i, max(tallest, n)
		}
	}
	if tallest == 0 {
		return nil
	}
	first, last = first/binsPerDecade*binsPerDecade, (last/binsPerDecade+1)*binsPerDecade
	step := 1
	for i := 0; 4*step < tallest; i++ {
		step = []int{2, 5, 10}[i%3] * int(math.Pow10(i/3))
	}
	ceiling := (tallest + step - 1) / step * step
	b, width := new(bars), (right-left)/float64(last-first)
	for n := 0; n <= ceiling; n += step {
		b.Y = append(b.Y, tick{height(float64(n) / float64(ceiling)), fmt.Sprint(n)})
	}
	for i := first; i <= last; i++ {
		x := left + width*float64(i-first)
		if i%binsPerDecade == 0 {
			b.X = append(b.X, tick{round(x), decades[i/binsPerDecade]})
		}
		for part, y := 0, bottom; part < 2 && i < last; part++ {
			if n := h[i][part]; n > 0 {
				tall := max(1, (bottom-top)*float64(n)/float64(ceiling))
				y -= tall
				b.Bars = append(b.Bars, bar{round(x + 1), round(y), round(width - 2), round(tall), []string{"passed", "failed"}[part], fmt.Sprint(n, []string{" passed", " did not pass"}[part])})
			}
		}
	}
	return b
}
