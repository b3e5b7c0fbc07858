//go:build linux

// Command bench measures Mayfly against its targets. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/prometheus/procfs"

	"github.com/mayfly-vm/mayfly/test/testbed"
)

var (
	rounds   = flag.Int("rounds", 20, "times to measure each create, and runc")
	boots    = flag.Int("boots", 5, "times to measure a cold boot")
	skipEval = flag.Bool("skip-eval", false, "leave out the scoring of HumanEval")
)

func main() {
	flag.Parse()
	err := testbed.Isolate()
	if err == nil {
		err = run(context.Background())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// series is repeated measurements of one thing.
type series []time.Duration

func (s series) quantile(q float64) time.Duration {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)-1)+0.5)]
}

func (s series) over(other series) float64 {
	return float64(s.quantile(0.5)) / float64(other.quantile(0.5))
}

type results struct {
	vmm                                        string
	pooled, pooledResult, runc, unpooled, cold series
	eval                                       *evalResult
	evalSkipped                                error
}

func run(ctx context.Context) (err error) {
	server, err := testbed.NewServer(nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	r := new(results)
	for _, step := range []struct {
		name    string
		measure func(context.Context, *testbed.Server) error
	}{
		{"create from the pool, and runc", r.measurePooled},
		{"create with an empty pool", r.measureUnpooled},
		{"eval", r.measureEval},
		{"cold boot", r.measureColdBoot},
	} {
		fmt.Fprintln(os.Stderr, "bench:", step.name)
		if err := step.measure(ctx, server); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return r.print()
}

func (r *results) print() error {
	model := "unknown CPU"
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, _ := proc.CPUInfo(); len(cpus) > 0 {
			model = cpus[0].ModelName
		}
	}
	fmt.Printf("\n%d cores of %s; %s\n\n", runtime.NumCPU(), model, r.vmm)
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(out, "\tmedian\tp90\truns")
	row := func(name string, s series) {
		ms := func(q float64) float64 { return s.quantile(q).Seconds() * 1000 }
		fmt.Fprintf(out, "%s\t%.1f ms\t%.1f ms\t%d\n", name, ms(0.5), ms(0.9), len(s))
	}
	row("create from the pool", r.pooled)
	row("create from the pool, to the first result", r.pooledResult)
	row("create with an empty pool, to the first result", r.unpooled)
	row("cold boot, to the first result", r.cold)
	row("runc run true", r.runc)

	fmt.Fprintln(out, "\t\t\t\n\tfigure\ttarget\t")
	target := func(name string, figure float64, target string, met bool) {
		fmt.Fprintf(out, "%s\t%.2f\t%s\t%s\n", name, figure, target, map[bool]string{true: "met", false: "MISSED"}[met])
	}
	target("pool create / runc", r.pooled.over(r.runc), "≤ 0.5", r.pooled.over(r.runc) <= 0.5)
	target("cold boot / empty-pool create", r.cold.over(r.unpooled), "≥ 8", r.cold.over(r.unpooled) >= 8)
	if e := r.eval; e != nil {
		target(fmt.Sprintf("eval samples a second (%d, slowdown %.1f)", e.Passed, e.Slowdown), e.SamplesPerSecond, "≥ 3", e.SamplesPerSecond >= 3)
	}
	err := out.Flush()
	if r.eval == nil {
		fmt.Println("SKIPPED eval:", r.evalSkipped)
	}
	return err
}
