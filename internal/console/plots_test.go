package console

import (
	"fmt"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

func TestAPlotHasAGapWhereASandboxWasPaused(t *testing.T) {
	began := time.Now().Add(-time.Hour)
	var points []api.LoadPoint
	for _, reading := range [][2]int{{10, 100}, {20, 50}, {60, 25}} {
		points = append(points, api.LoadPoint{At: api.Time{Time: began.Add(time.Duration(reading[0]) * time.Second)}, Load: api.Load{CPUPct: float64(reading[1])}})
	}
	got := loadPlots(api.Sandbox{Status: api.StatusPaused}, points)[0]
	want := linePlot{
		Title: "CPU", Left: "1 min earlier", Right: "59 minutes ago",
		Line: "M0.00 0.00 16.67 0.00 33.33 50.00M83.33 75.00 100.00 75.00",
		Area: "M0.00 100L0.00 0.00 16.67 0.00 33.33 50.00V100ZM83.33 100L83.33 75.00 100.00 75.00V100Z",
	}
	if got != want {
		t.Errorf("the plot is %+v", got)
	}
}

func TestBarsAreToScale(t *testing.T) {
	day := api.Time{Time: time.Date(2027, 1, 30, 0, 0, 0, 0, time.UTC)}
	report := api.UsageReport{From: day, Bucket: api.BucketDay}
	for i, cost := range []api.Credits{3 * api.Credit, 0, 1, api.Credit} {
		report.Buckets = append(report.Buckets, api.UsageBucket{Start: api.Time{Time: day.AddDate(0, 0, i)}, Consumed: api.Consumed{Cost: cost}})
	}
	const want = "{Cost, in credits 4 2 Jan 30 Feb 2 [{3.75 25.00 17.50 75.00 Jan 30: 3} {53.75 99.00 17.50 1.00 Feb 1: 0.000001} {78.75 75.00 17.50 25.00 Feb 2: 1}]}"
	if got := fmt.Sprint(usagePlots(report, true)[0]); got != want {
		t.Errorf("the plot is %s", got)
	}
}

func TestAnAxisHasNoStrayZeros(t *testing.T) {
	plot := usagePlots(api.UsageReport{Buckets: []api.UsageBucket{{Consumed: api.Consumed{RunningSeconds: 25}}}}, false)[0]
	if plot.Top != "0.6" || plot.Middle != "0.3" {
		t.Errorf("the axis has %s and %s", plot.Top, plot.Middle)
	}
}
