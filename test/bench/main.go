//go:build linux

// Command bench measures Mayfly against its targets. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/internal/dirs"
	"github.com/mayfly-vm/mayfly/internal/operator"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

var (
	rounds      = flag.Int("rounds", 20, "times to measure each create, pause and resume, and their baselines")
	boots       = flag.Int("boots", 5, "times to measure a cold boot")
	forks       = flag.Int("forks", 5, "times to measure each fork")
	only        = flag.String("only", "", "run only the steps whose names contain this, or any of its parts between |")
	skipEval    = flag.Bool("skip-eval", false, "leave out the scoring of HumanEval")
	allDistinct = flag.Bool("all-distinct", false, "in the measure of memory, make every sample another program")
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

// add times f, after a quiet moment.
func (s *series) add(f func() error) error {
	time.Sleep(quiet)
	return s.addNow(f)
}

func (s *series) addNow(f func() error) error {
	began := time.Now()
	err := f()
	*s = append(*s, time.Since(began))
	return err
}

func (s series) quantile(q float64) time.Duration {
	if len(s) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)-1)+0.5)]
}

func (s series) over(other series) float64 {
	return float64(s.quantile(0.5)) / float64(other.quantile(0.5))
}

type results struct {
	vmm                              string
	pooled, pooledResult, runc, cold series
	floor                            floorResult
	burst                            pair
	idle                             idleResult
	transfer                         transferResult
	workloads                        []workload
	eval                             evalResult
	judge                            judgeResult
	evalSkipped                      error
	small, large                     cycleResult
	fork                             []forkResult
	template                         templateResult
	reflink                          reflinkResult
	network                          networkResult
	sync                             syncResult
	history                          []reading
	cluster                          clusterResult
}

func run(ctx context.Context) (err error) {
	server, err := testbed.NewServer(nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	choice, err := operator.ChooseMonitors(ctx, testbed.VMM(), server.DataDir(), dirs.Cache())
	if err != nil {
		return err
	}
	r := &results{vmm: choice.Why, evalSkipped: errors.New("-only")}
	for _, step := range []struct {
		name    string
		measure func(context.Context, *testbed.Server) error
	}{
		{"create from the pool, and runc", r.measurePooled},
		{"floor: create with an empty pool", r.measureUnpooled},
		{"floor: exec", r.measureExec},
		{"floor: saved states", r.measureSaved},
		{"floor: files", r.measureFiles},
		{"floor: a burst of creates", r.measureBurst},
		{"floor: scoring", r.measureEvalFloor},
		{"containers, in runc and gVisor", r.measureContainers},
		{"idle sandboxes", r.measureIdle},
		{"create from a template", r.measureTemplate},
		{"eval, and human-eval in a guest", r.measureEval},
		{"the judge, with eight clients", r.measureJudge},
		{"memory, for few samples and for many", r.measureMemory},
		{"cold boot", r.measureColdBoot},
		{"pause and resume, and a plain save and load", r.measureCycles},
		{"fork", r.measureForks},
		{"fork on reflinks", r.measureReflinks},
		{"network", r.measureNetwork},
		{"sync, and tar through exec", r.measureSync},
		{"lists and the console, on a long history", r.measureHistory},
		{"cluster", r.measureCluster},
	} {
		if !slices.ContainsFunc(strings.Split(*only, "|"), func(part string) bool { return strings.Contains(step.name, part) }) {
			continue
		}
		fmt.Fprintln(os.Stderr, "bench:", step.name)
		before := *r
		if err := step.measure(ctx, server); err != nil {
			// The steps before it may have taken an hour.
			return errors.Join(fmt.Errorf("%s: %w", step.name, err), before.print())
		}
	}
	return r.print()
}
