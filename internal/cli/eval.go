package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/eval"
)

// evaluation is one run of `mayfly eval`.
type evaluation struct {
	eval.Options
	problemsPath, out, isolation string
	ks                           []int
	format                       *format

	problems eval.Problems
	samples  []eval.Sample
}

// evalReport is what `mayfly eval --json` prints.
type evalReport struct {
	eval.Score
	Problems         int     `json:"problems"`
	Slowdown         float64 `json:"slowdown"`
	TimeLimitMS      int64   `json:"time_limit_ms"`
	Jobs             int     `json:"jobs"`
	Seconds          float64 `json:"seconds"`
	SamplesPerSecond float64 `json:"samples_per_second"`
	ResultsFile      string  `json:"results_file"`
}

func (a *app) evalCommand() *cobra.Command {
	e := new(evaluation)
	cmd := &cobra.Command{
		Use:   "eval SAMPLES --problems FILE",
		Short: "Score model output, each sample in a fresh microVM",
		Long: `Score model output, each sample in a fresh microVM, and print pass@k.

Both files are JSONL in HumanEval's format, and may be gzipped. A sample has
task_id and completion; a problem has task_id, prompt, test and entry_point.`,
		Example: "  mayfly eval samples.jsonl --problems HumanEval.jsonl.gz -k 1,10",
		Args:    arguments(1, 1),
	}
	flags := cmd.Flags()
	flags.StringVar(&e.problemsPath, "problems", "", "the `file` of problems (required)")
	flags.IntSliceVarP(&e.ks, "k", "k", []int{1, 10, 100}, "the values of k for pass@k")
	flags.StringVar(&e.isolation, "isolation", "vm", "vm gives each sample its own")
	flags.StringVar(&e.Rootfs, "rootfs", api.DefaultRootfs, rootfsUsage+"; it needs python3")
	flags.IntVarP(&e.Jobs, "jobs", "j", 0, "samples to run at once (default: as many as the server takes)")
	flags.StringVar(&e.out, "out", "", "the results `file` (default SAMPLES_results.jsonl)")
	addTimeout(cmd, &e.TimeLimitMS, api.MaxJudgeTimeLimit, "each sample's time limit, a `duration` at the host's speed (default 3s)")
	e.format = addFormat(cmd)
	// Everything that can be checked is, before a daemon or a VM is started.
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if err := e.checkFlags(); err != nil {
			return usageError(cmd, err)
		}
		return e.load(args[0])
	}
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) (err error) {
		if e.Rootfs, err = a.fetchRootfs(ctx, c, e.Rootfs); err != nil {
			return err
		}
		return e.run(ctx, c, a.status)
	})
	return cmd
}

func (e *evaluation) checkFlags() error {
	slices.Sort(e.ks)
	switch e.ks = slices.Compact(e.ks); {
	case e.problemsPath == "":
		return errors.New("--problems is required: it names the file of tasks and their tests")
	case len(e.ks) == 0 || e.ks[0] < 1:
		return errors.New("each k must be 1 or more")
	case e.out == "-":
		return errors.New("--out must name a file, since the score goes to stdout")
	case e.Jobs < 0:
		return errors.New("--jobs must be 1 or more")
	case e.isolation != "vm":
		return fmt.Errorf("this version of Mayfly does not support --isolation %s; use vm", e.isolation)
	}
	return nil
}

func (e *evaluation) load(samplesPath string) (err error) {
	if e.problems, err = eval.ReadProblems(e.problemsPath); err != nil {
		return err
	}
	if e.samples, err = eval.ReadSamples(samplesPath, e.problems); err != nil {
		return err
	}
	e.out = cmp.Or(e.out, eval.ResultsPath(samplesPath))
	if err := checkWritable(e.out, samplesPath, e.problemsPath); err != nil {
		return fmt.Errorf("cannot write the results to %s: %w; choose another file with --out", e.out, err)
	}
	return nil
}

func checkWritable(name string, inputs ...string) error {
	if info, err := os.Stat(name); err == nil {
		for _, input := range inputs {
			if other, err := os.Stat(input); err == nil && os.SameFile(info, other) {
				return errors.New("it is one of the inputs")
			}
		}
		if info.IsDir() {
			return errors.New("it is a directory")
		}
		if !info.Mode().IsRegular() {
			return nil
		}
	}
	probe, err := os.CreateTemp(filepath.Dir(name), ".mayfly-")
	if err != nil {
		return errors.Unwrap(err)
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

func (e *evaluation) run(ctx context.Context, c *client.Client, status *statusLine) error {
	var (
		began time.Time
		bar   *progress
	)
	e.OnStart = func(api.JudgeStart) {
		status.clear()
		began, bar = time.Now(), newProgress(os.Stderr, len(e.samples))
	}
	e.OnVerdict = func(verdict api.Verdict) { bar.add(verdict.Outcome == api.OutcomePassed) }
	start, verdicts, runErr := eval.Run(ctx, c, e.samples, e.Options)
	if verdicts == nil {
		return runErr
	}
	seconds := time.Since(began).Seconds()
	bar.finish()
	if runErr != nil {
		// What was judged is kept, but never in place of a whole run's results.
		partial := e.out + ".partial"
		if err := e.write(partial, verdicts); err != nil {
			return errors.Join(runErr, err)
		}
		warn("the run did not finish; the %d verdicts so far are in %s", bar.done.Load(), partial)
		return runErr
	}
	report := evalReport{
		Score: eval.Summarize(e.samples, verdicts, e.ks), Problems: len(e.problems),
		Slowdown: start.Slowdown, TimeLimitMS: start.TimeLimitMS, Jobs: start.Jobs,
		Seconds: math.Round(seconds*100) / 100, SamplesPerSecond: math.Round(float64(len(e.samples))/seconds*100) / 100, ResultsFile: e.out,
	}
	err := errors.Join(e.write(e.out, verdicts), e.format.print(report, func(t *table) { report.tabulate(t, e.ks) }))
	if at := slices.IndexFunc(verdicts, func(v api.Verdict) bool { return v.Outcome == api.OutcomeSystemError }); at >= 0 {
		err = errors.Join(err, fmt.Errorf("%d samples could not be judged and are left out of the score; the first, on line %d: %s",
			report.SystemErrors, e.samples[at].Line(), verdicts[at].Detail))
	}
	return err
}

func (e *evaluation) write(name string, verdicts []api.Verdict) error {
	return replaceFile(name, 0o666, func(w io.Writer) error { return eval.WriteResults(w, e.samples, verdicts) })
}

func (r evalReport) tabulate(t *table, ks []int) {
	for _, k := range ks {
		if value, ok := r.PassAtK[k]; ok {
			t.row(fmt.Sprintf("pass@%d", k), fmt.Sprintf("%.6f", value))
		} else {
			t.row(fmt.Sprintf("pass@%d", k), "left out: "+r.OmittedK[k])
		}
	}
	counts := fmt.Sprintf("%d: %d passed, %d failed, %d timed out", r.Samples, r.Passed, r.Failed, r.TimedOut)
	if r.OutOfMemory > 0 {
		counts += fmt.Sprintf(", %d out of memory", r.OutOfMemory)
	}
	if r.SystemErrors > 0 {
		counts += fmt.Sprintf(", %d not judged", r.SystemErrors)
	}
	t.row("samples", counts)
	if r.Tasks < r.Problems {
		t.row("tasks", fmt.Sprintf("only %d of the %d problems have samples; the scores are for those", r.Tasks, r.Problems))
	} else {
		t.row("tasks", r.Tasks)
	}
	t.row("slowdown", fmt.Sprintf("%.1f× (CPU time is divided by this before it counts towards the %v limit)", r.Slowdown, time.Duration(r.TimeLimitMS)*time.Millisecond))
	t.row("time", fmt.Sprintf("%.1f s, %.1f samples a second", r.Seconds, r.SamplesPerSecond))
	t.row("results", r.ResultsFile)
}
