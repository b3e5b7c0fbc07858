package cli

import (
	"bytes"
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
	"github.com/mayfly-vm/mayfly/internal/eval/problem"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
	"github.com/mayfly-vm/mayfly/internal/language"
	"github.com/mayfly-vm/mayfly/internal/tarball"
	"github.com/mayfly-vm/mayfly/internal/version"
)

// evaluation is one run of `mayfly eval`.
type evaluation struct {
	*app
	scoreboard
	options           eval.Options
	problemsPath, out string
	jobs              int
	fresh             bool

	manifest eval.Manifest
	samples  *eval.Samples
	journal  *eval.Journal
	// keep is false for results that go to a device or a pipe, with no files beside them.
	keep bool
}

func (a *app) evalCommand() *cobra.Command {
	e := &evaluation{app: a}
	cmd := &cobra.Command{
		Use:   "eval SAMPLES --problems FILE",
		Short: "Score model output in microVMs",
		Long: `Score model output in microVMs, and print pass@k.

SAMPLES is JSONL, a JSON array or a directory of those, gzipped or not; - is stdin.
A sample has task_id, and completion or solution. bigcode's generations work too.

Problems may be HumanEval's, MBPP's, EvalPlus's or MultiPL-E's, programs judged on
stdin and stdout, or general tasks with a test command. The manual has the formats,
at /docs/scoring.md on any server.

Each sample's verdict goes to SAMPLES_results.jsonl. An interrupted run continues
when it is started again. The exit status is 1 if a sample could not be judged.`,
		Example: `  mayfly eval samples.jsonl --problems humaneval -k 1,10
  mayfly eval samples.jsonl --problems mbpp --isolation process --extract
  mayfly eval all.jsonl --problems tasks.jsonl --group-by model --report all.html`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return usageError(cmd, errors.New("give one file of samples, the problems after --problems, and values of k as -k 1,10; or one of compare, report and debug"))
			}
			return arguments(1, 1)(cmd, args)
		},
		// Otherwise its verbs would be all that a shell offers.
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}
	cmd.AddCommand(compareCommand(), reportCommand(), a.debugCommand())
	flags, o := cmd.Flags(), &e.options
	flags.StringVar(&e.problemsPath, "problems", "", "the `file` or directory of problems, or one of humaneval, mbpp and mbpp-sanitized")
	flags.StringVar(&o.Isolation, "isolation", api.IsolationVM, "the `kind`: vm, a fresh VM for each sample; or process, a fresh process in a shared VM, which is quicker")
	_ = cmd.RegisterFlagCompletionFunc("isolation", cobra.FixedCompletions([]string{api.IsolationVM, api.IsolationProcess}, cobra.ShellCompDirectiveNoFileComp))
	flags.StringVar(&o.Rootfs, "rootfs", "", rootfsUsage+" (default: one that has the language)")
	flags.StringVar(&o.Shape, "shape", "", "`shape` (size) of the VMs; see 'mayfly sandbox shapes' (default "+api.DefaultShape+")")
	flags.StringVar(&o.Setup, "setup", "", "a shell `command` to run once, as root and with a network, such as 'pip install numpy'")
	flags.StringArrayVar(&o.SetupEgress, "setup-egress", nil, "let a setup reach only what this `rule` allows (repeatable)")
	flags.StringSliceVar(&o.Preload, "preload", nil, "Python `modules` to import once, ahead of all samples, such as numpy,pandas")
	addTimeout(cmd, &o.TimeLimitMS, api.MaxJudgeTimeLimit, "each sample's time limit, a `duration` at the host's speed (default: the format's; 3s for HumanEval and MBPP)")
	flags.Int64Var(&o.Seed, "seed", 0, "the `number` from which each Python sample's random seed is derived")
	flags.BoolVar(&o.Extract, "extract", false, "take the code out of Markdown fences")
	flags.BoolVar(&o.AllTests, "all-tests", false, "run a sample's other tests after one has failed")
	flags.BoolVar(&o.RepeatIdentical, "repeat-identical", false, "run every sample, even those that are the same program")
	flags.BoolVar(&e.fresh, "fresh", false, "start over, rather than continue an interrupted run")
	flags.IntVarP(&e.jobs, "jobs", "j", 0, "`number` of samples to run at once (default: as many as the server takes)")
	flags.StringVar(&e.out, "out", "", "the results `file` (default SAMPLES_results.jsonl)")
	flags.StringVar(&e.reportPath, "report", "", "also write an HTML report to this `file`")
	e.addFlags(cmd)
	// Everything that can be checked is, before a daemon or a VM is started.
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := e.checkFlags(args[0]); err != nil {
			return usageError(cmd, err)
		}
		if err := e.load(cmd.Context(), args[0]); err != nil {
			return err
		}
		defer e.samples.Close()
		err := a.connected(e.run)(cmd, args)
		e.journal.Close(err != nil && e.keep)
		return err
	}
	return cmd
}

func (e *evaluation) checkFlags(samplesPath string) error {
	o := e.options
	switch _, err := language.Check(api.JudgeRequest{Setup: o.Setup, Preload: o.Preload}); {
	case err != nil:
		return err
	case samplesPath == records.Stdin && e.problemsPath == "":
		return errNoProblems
	case samplesPath == records.Stdin && e.problemsPath == records.Stdin:
		return errors.New("only one of the samples and the problems can come from stdin")
	case e.out == "-":
		return errors.New("--out must name a file, since the score goes to stdout")
	case e.jobs < 0:
		return errors.New("--jobs must be 1 or more")
	case o.Isolation != api.IsolationVM && o.Isolation != api.IsolationProcess:
		return fmt.Errorf("--isolation must be vm or process, not %q", o.Isolation)
	}
	return e.check()
}

var errNoProblems = errors.New("--problems is required: it names the file of tasks and their tests, or humaneval or mbpp")

// readProblems takes a path, or the name of a public set.
func (a *app) readProblems(ctx context.Context, name string) (*problem.Set, error) {
	defer a.status.clear()
	path, err := problem.Locate(ctx, name, a.status.show)
	if err != nil {
		return nil, err
	}
	return problem.Read(path)
}

func describeInput(path, sum string, count int) eval.Input {
	if absolute, err := filepath.Abs(path); err == nil && path != records.Stdin && !problem.IsPublic(path) {
		path = absolute
	}
	return eval.Input{Path: path, SHA256: sum, Count: count}
}

func (e *evaluation) load(ctx context.Context, samplesPath string) error {
	e.out = cmp.Or(e.out, eval.ResultsPath(samplesPath))
	if _, err := os.Stat(samplesPath); err != nil && samplesPath != records.Stdin {
		return err
	}
	if err := checkWritable(e.out, samplesPath, e.problemsPath); err != nil {
		return fmt.Errorf("cannot write the results to %s: %w; choose another file with --out", e.out, err)
	}
	if eval.HoldsInputs(e.out) {
		return fmt.Errorf("%s holds samples or problems, which the results would replace; choose another file with --out", e.out)
	}
	if err := e.checkReportPath(samplesPath, e.problemsPath, e.out); err != nil {
		return err
	}
	// MultiPL-E's files of completions have their problems in them.
	problemsPath := cmp.Or(e.problemsPath, samplesPath)
	problems, err := e.readProblems(ctx, problemsPath)
	if err != nil && e.problemsPath == "" {
		return errNoProblems
	} else if err != nil {
		return err
	}
	info, err := os.Stat(e.out)
	e.keep = (err != nil || info.Mode().IsRegular()) && !isStdStream(e.out)
	journal := e.out + ".journal"
	if !e.keep {
		journal = filepath.Join(os.TempDir(), tarball.TempName())
	}
	if e.samples, err = eval.Load(samplesPath, problems, e.options, filepath.Dir(journal), e.summary.Expect); err != nil {
		return err
	}
	if err = e.summary.Check(); err == nil {
		e.journal, err = eval.OpenJournal(journal, e.fresh)
	}
	if err != nil {
		e.samples.Close()
		return err
	}
	e.manifest = eval.Manifest{
		Format: eval.ManifestFormat, Mayfly: version.Version, Options: e.options,
		Samples: describeInput(samplesPath, e.samples.SHA256, e.samples.Len()), Problems: describeInput(problemsPath, problems.SHA256, len(problems.All)),
	}
	e.manifest.Problems.Formats = problems.Formats()
	e.warnOfInputs(problems)
	return nil
}

// warnOfInputs says what is allowed, but probably not meant.
func (e *evaluation) warnOfInputs(problems *problem.Set) {
	if i := slices.IndexFunc(problems.All, func(p *problem.Problem) bool { return p.Doubt != "" }); i >= 0 {
		warn("task %.80q %s", problems.All[i].ID, problems.All[i].Doubt)
	}
	if n := e.samples.Unindented; n > 0 {
		warn("in %d of %s the completion's first line is not indented, though it continues a function; if its spaces were stripped when it was saved, restore them", n, counted(e.samples.Len(), "sample"))
	}
	if e.samples.Fenced > 0 && !e.options.Extract {
		warn("Markdown fences in %d of %s will be scored as they are, as the reference harness would; --extract takes the code out", e.samples.Fenced, counted(e.samples.Len(), "sample"))
	}
	if old, _ := eval.ReadManifest(e.out); old != nil && !bytes.Equal(records.Encode(old.Options), records.Encode(e.options)) {
		warn("%s has the results of a run with other options, and will be replaced; to keep both, use --out", e.out)
	}
	if n := e.samples.Overreached; n > 0 {
		warn("in %s, files that the task's solution_file and editable do not name are left out", counted(n, "sample"))
	}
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

func (e *evaluation) run(ctx context.Context, c *client.Client, _ []string) error {
	var (
		began time.Time
		bar   *progress
	)
	run := &eval.Run{
		Client: c, Samples: e.samples, Journal: e.journal, Jobs: e.jobs,
		FindRootfs: func(ctx context.Context, rootfs string) (string, error) { return e.fetchRootfs(ctx, c, rootfs) },
		OnStart: func() {
			e.status.clear()
			began, bar = time.Now(), newProgress(os.Stderr, e.samples.Len())
			c.OnWait = bar.waiting
		},
		OnVerdict: func(outcome api.Outcome, samples int, reused bool) {
			if bar.add(samples, outcome == api.OutcomePassed, reused); reused {
				e.manifest.Reused += samples
			}
		},
	}
	runErr := run.Do(ctx)
	if bar == nil {
		return runErr
	}
	seconds := time.Since(began).Seconds()
	bar.finish()
	e.manifest.Environments, e.manifest.Finished = run.Environments, time.Now().UTC().Truncate(time.Second)
	// What was judged is kept, but never in place of a whole run's results.
	partial := e.out + ".partial"
	if runErr != nil && e.keep {
		if err := e.write(run, partial, runErr); err != nil {
			return errors.Join(runErr, err)
		}
		warn("the run did not finish; the %d verdicts so far are in %s, and the same command will go on from there", bar.done.Load(), partial)
	}
	if runErr != nil && run.Cost != nil {
		warn("it cost %s", inCredits(run.Cost))
	}
	if runErr != nil {
		return runErr
	}
	if err := e.write(run, e.out, nil); err != nil {
		return err
	}
	_, _ = os.Remove(partial), os.Remove(eval.ManifestPath(partial))
	if n := e.journal.Earlier(); n > 0 && e.manifest.Reused == 0 {
		warn("an interrupted run had left %s, but for other samples, options or images", counted(n, "verdict"))
	}
	if first := e.summary.FirstMissingModule; first != nil {
		warn("%s needed a module that the image lacks (line %d %.100s); --setup 'pip install …' adds one", counted(e.summary.MissingModules, "sample"), first.Line, first.Text)
	}
	return errors.Join(e.writeReport(e.out, &e.manifest), e.print(seconds, run.Cost), e.unjudged())
}

func (e *evaluation) write(run *eval.Run, name string, cause error) error {
	err := replaceFile(name, 0o666, func(w io.Writer) error { return run.WriteResults(w, cause, e.add) })
	if err != nil || !e.keep {
		return err
	}
	return replaceFile(eval.ManifestPath(name), 0o666, func(w io.Writer) error { return writeJSON(w, e.manifest) })
}

func (e *evaluation) unjudged() error {
	first := e.summary.FirstError
	if first == nil {
		return nil
	}
	return fmt.Errorf("%s could not be judged, and the score leaves those out; the same command tries them again. On line %d of the results: %s",
		counted(e.summary.All.SystemErrors, "sample"), first.Line, first.Text)
}

// evalReport is what `mayfly eval --json` prints.
type evalReport struct {
	eval.Scores
	Problems         int          `json:"problems"`
	Programs         int          `json:"programs"`
	Reused           int          `json:"reused"`
	Fenced           int          `json:"fenced"`
	Isolation        string       `json:"isolation"`
	Slowdown         float64      `json:"slowdown"`
	TimeLimitMS      int64        `json:"time_limit_ms"`
	Jobs             int          `json:"jobs"`
	Seconds          float64      `json:"seconds"`
	SamplesPerSecond float64      `json:"samples_per_second"`
	Cost             *api.Credits `json:"cost_microcredits,omitempty"`
	ResultsFile      string       `json:"results_file"`
	ManifestFile     string       `json:"manifest_file,omitempty"`
	ReportFile       string       `json:"report_file,omitempty"`
}

func (e *evaluation) print(seconds float64, cost *api.Credits) error {
	m := e.manifest
	first := append(slices.Clip(m.Environments), eval.Environment{})[0]
	r := evalReport{
		Scores: e.summary.Scores(e.ks), Problems: m.Problems.Count, Programs: e.samples.Programs(), Reused: m.Reused, Fenced: e.samples.Fenced,
		Isolation: first.Isolation, Slowdown: first.Slowdown, TimeLimitMS: first.TimeLimitMS, Jobs: first.Jobs,
		Seconds: math.Round(seconds*100) / 100, SamplesPerSecond: math.Round(float64(e.samples.Len()-m.Reused)/max(seconds, 0.001)*100) / 100,
		Cost: cost, ResultsFile: e.out, ReportFile: e.reportPath,
	}
	if e.keep {
		r.ManifestFile = eval.ManifestPath(e.out)
	}
	return e.format.print(r, func(t *table) {
		e.tabulate(t, r.Scores, r.Problems)
		if r.Programs < r.Samples {
			t.row("programs", fmt.Sprintf("%d; identical samples were run once", r.Programs))
		}
		if r.Reused > 0 {
			t.row("continued", fmt.Sprintf("%s had been judged by an earlier run", counted(r.Reused, "sample")))
		}
		if len(m.Environments) > 0 {
			t.row("slowdown", fmt.Sprintf("%.1f× (CPU time is divided by this before it counts towards the limit)", r.Slowdown))
		}
		t.row("time", fmt.Sprintf("%.1f s, %.1f samples a second", r.Seconds, r.SamplesPerSecond))
		t.fields([][2]string{{"cost", inCredits(r.Cost)}, {"results", r.ResultsFile}, {"manifest", r.ManifestFile}, {"report", r.ReportFile}})
	})
}
