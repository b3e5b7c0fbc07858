package console

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mayfly-vm/mayfly/api"
)

// A plot is drawn in a square of this size, which the page stretches. Its labels are text beside that.
const plotSize = 100

type linePlot struct {
	Title, Latest string
	// Line and Area are SVG paths, and empty if there are no readings.
	Line, Area  string
	Left, Right string
}

func loadPlots(sb api.Sandbox, points []api.LoadPoint) []linePlot {
	cpu, memory := linePlot{Title: "CPU"}, linePlot{Title: "Memory"}
	if len(points) == 0 {
		return []linePlot{cpu, memory}
	}
	last := points[len(points)-1]
	if sb.Status == api.StatusRunning {
		cpu.Latest = fmt.Sprintf("%.0f%%", last.CPUPct)
		memory.Latest = size(last.MemoryBytes) + " of " + size(int64(sb.MemMiB)<<20)
	}
	cpu.draw(points, func(p api.LoadPoint) float64 { return p.CPUPct })
	memory.draw(points, func(p api.LoadPoint) float64 { return p.MemoryPct })
	return []linePlot{cpu, memory}
}

// draw leaves a gap where there are no readings. Each covers the step before it.
func (p *linePlot) draw(points []api.LoadPoint, percent func(api.LoadPoint) float64) {
	end := points[len(points)-1].At.Time
	span := (end.Sub(points[0].At.Time) + api.LoadStep + time.Minute - 1).Truncate(time.Minute)
	if p.Left, p.Right = fmt.Sprintf("%.0f min earlier", span.Minutes()), ago(end); time.Since(end) < 2*api.LoadStep {
		p.Left, p.Right = fmt.Sprintf("%.0f min ago", span.Minutes()), "now"
	}
	x := func(at time.Time) float64 { return max(0, plotSize*(1-float64(end.Sub(at))/float64(span))) }
	var line, area, run strings.Builder
	for i, point := range points {
		y := plotSize - percent(point)
		if run.Len() == 0 {
			start := x(point.At.Add(-api.LoadStep))
			fmt.Fprintf(&run, "%.2f %.2f", start, y)
			fmt.Fprintf(&area, "M%.2f %d", start, plotSize)
		}
		fmt.Fprintf(&run, " %.2f %.2f", x(point.At.Time), y)
		if i == len(points)-1 || points[i+1].At.Sub(point.At.Time) > 2*api.LoadStep {
			fmt.Fprintf(&line, "M%s", run.String())
			fmt.Fprintf(&area, "L%sV%dZ", run.String(), plotSize)
			run.Reset()
		}
	}
	p.Line, p.Area = line.String(), area.String()
}

type barPlot struct {
	Title, Top, Middle string
	Left, Right        string
	Bars               []bar
}

type bar struct {
	X, Y, Width, Height string
	Label               string
}

func usagePlots(report api.UsageReport, billed bool) (plots []barPlot) {
	if billed {
		plots = append(plots, bars("Cost, in credits", report, func(u api.Consumed) float64 { return float64(u.Cost) / float64(api.Credit) }))
	}
	if report.Total.RunningSeconds < 2*3600 {
		return append(plots, bars("Running time, in minutes", report, func(u api.Consumed) float64 { return float64(u.RunningSeconds) / 60 }))
	}
	return append(plots, bars("Running time, in hours", report, func(u api.Consumed) float64 { return float64(u.RunningSeconds) / 3600 }))
}

// roundUp returns the least of 1, 2, 4 and 6 times a power of ten that is enough.
func roundUp(value float64) float64 {
	if value <= 0 {
		return 1
	}
	unit := math.Pow(10, math.Floor(math.Log10(value)))
	for _, step := range []float64{1, 2, 4, 6} {
		if value <= step*unit {
			return step * unit
		}
	}
	return 10 * unit
}

// decimal has as many places as it needs, up to six.
func decimal(value float64) string { return humanize.Commaf(math.Round(value*1e6) / 1e6) }

func bars(title string, report api.UsageReport, value func(api.Consumed) float64) barPlot {
	var top float64
	for _, bucket := range report.Buckets {
		top = max(top, value(bucket.Consumed))
	}
	top = roundUp(top)
	layout := map[api.Bucket]string{api.BucketDay: "Jan 2", api.BucketHour: "Jan 2, 15:04"}[report.Bucket]
	number, slot := func(f float64) string { return fmt.Sprintf("%.2f", f) }, plotSize/float64(len(report.Buckets))
	plot := barPlot{Title: title, Top: decimal(top), Middle: decimal(top / 2), Left: report.From.UTC().Format(layout)}
	for i, bucket := range report.Buckets {
		plot.Right = bucket.Start.UTC().Format(layout)
		if amount := value(bucket.Consumed); amount > 0 {
			height := max(1, plotSize*amount/top)
			plot.Bars = append(plot.Bars, bar{
				X: number((float64(i) + 0.15) * slot), Y: number(plotSize - height), Width: number(0.7 * slot), Height: number(height),
				Label: plot.Right + ": " + decimal(amount),
			})
		}
	}
	return plot
}
