// Package try tests a working tree, and patches to it, in sandboxes. Nothing of the
// tree's or the patches' runs on the user's machine, and no file comes back.
package try

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/treesync"
)

// Defaults for a Trial.
const (
	DefaultJobs    = 8
	DefaultWorkdir = "/workspace"
)

const (
	// orphanSeconds is how long a sandbox outlasts a client that was killed.
	orphanSeconds = 60
	// keptOutput is how much of the end of a test's output is in its result.
	keptOutput = 64 << 10
)

// Trial is one run.
type Trial struct {
	// Dir is copied to Workdir, where Setup, for sh, and then Command run.
	Dir, Workdir string
	Setup        string
	Command      []string
	// Patches are files, or - for stdin.
	Patches []string
	// Base gives the image, size and variables.
	Base                api.CreateRequest
	Egress, SetupEgress []string
	// Lockfiles has more patterns for the files that the setup depends on.
	Lockfiles                 []string
	NoCache                   bool
	Jobs                      int
	TimeoutMS, SetupTimeoutMS int64

	Create  func(context.Context, api.CreateRequest) (api.Sandbox, error)
	Discard func(id string)
	Note    func(string)
	// Stdout and Stderr, if set, get the test's as it runs.
	SetupOutput, Stdout, Stderr io.Writer

	client *client.Client
	files  treesync.Listing
}

// Outcome is how a test ended.
type Outcome string

// The outcomes.
const (
	Passed   Outcome = "passed"
	Failed   Outcome = "failed"
	TimedOut Outcome = "timed out"
	// Rejected is for a patch that does not apply.
	Rejected Outcome = "rejected"
	// Lost is for a test whose sandbox ended or stopped answering.
	Lost Outcome = "lost"
)

// Result is that of one patch, or of the tree as it is.
type Result struct {
	Patch   string   `json:"patch,omitempty"`
	Outcome Outcome  `json:"outcome"`
	Detail  string   `json:"detail,omitempty"`
	Files   []string `json:"files,omitempty"`
	// ExitCode is nil if the command did not exit by itself.
	ExitCode *int    `json:"exit_code"`
	ExecMS   float64 `json:"exec_ms"`
	Output   string  `json:"output"`

	patch *patch
}

// Report has the results in the order of the patches.
type Report struct {
	Passed      bool      `json:"passed"`
	SetupCached bool      `json:"setup_cached"`
	Results     []*Result `json:"results"`
	Applied     string    `json:"applied,omitempty"`

	dir string
}

// Incomplete reports whether some test got no verdict.
func (r *Report) Incomplete() bool {
	return slices.ContainsFunc(r.Results, func(one *Result) bool { return one.Outcome == Lost })
}

// Check refuses what could only fail later.
func (t *Trial) Check() error {
	for _, pattern := range t.Lockfiles {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("--lockfile %q: %w", pattern, err)
		}
	}
	switch t.Workdir = path.Clean(t.Workdir); {
	case len(t.Patches) > api.MaxTriedPatches:
		return fmt.Errorf("there are %d patches; the limit is %d", len(t.Patches), api.MaxTriedPatches)
	case t.Jobs < 1:
		return errors.New("--jobs must be 1 or more")
	case !path.IsAbs(t.Workdir) || t.Workdir == "/":
		return errors.New("--workdir must be an absolute path, and not /")
	}
	return nil
}

// Run fails only if there is no verdict. A test that fails is in the report.
func (t *Trial) Run(ctx context.Context, c *client.Client) (_ *Report, err error) {
	if t.client = c; len(t.Egress) == 0 {
		t.Egress = []string{"@none"}
	}
	if t.files, err = treesync.List(t.Dir); err != nil {
		return nil, err
	}
	report := &Report{dir: t.Dir}
	for _, name := range t.Patches {
		p, err := t.loadPatch(ctx, name)
		if err != nil {
			return nil, err
		}
		defer p.remove()
		result := &Result{Patch: name, Files: p.paths, patch: p}
		if report.Results = append(report.Results, result); p.rejection != "" {
			result.Outcome, result.Detail = Rejected, p.rejection
		} else if i := slices.IndexFunc(p.paths, t.isLockfile); i >= 0 && t.Setup != "" {
			t.Note(fmt.Sprintf("%s changes %s, but is tested with what the setup installed before it", name, p.paths[i]))
		}
	}
	if len(t.Patches) == 0 {
		report.Results = []*Result{{}}
	}
	pending := slices.DeleteFunc(slices.Clone(report.Results), func(r *Result) bool { return r.Outcome != "" })
	if len(pending) == 0 {
		return report, nil
	}

	id, cached, err := t.prepare(ctx)
	if err != nil {
		return nil, err
	}
	defer t.Discard(id)
	if report.SetupCached = cached; len(pending) == 1 {
		err = t.test(ctx, id, pending[0])
	} else {
		err = t.testInForks(ctx, id, pending)
	}
	report.Passed = slices.ContainsFunc(pending, func(r *Result) bool { return r.Outcome == Passed })
	return report, err
}

// testInForks pauses the source, so that it takes no memory and is saved only once.
func (t *Trial) testInForks(ctx context.Context, source string, all []*Result) error {
	longest := time.Duration(len(all)) * (cmp.Or(time.Duration(t.TimeoutMS)*time.Millisecond, api.DefaultExecTimeout) + time.Minute)
	if _, err := t.client.Edit(ctx, source, api.EditRequest{DestroyAfterIdleSeconds: new(min(int(longest.Seconds()), api.MaxIdleSeconds))}); err != nil {
		return err
	}
	if _, err := t.client.Pause(ctx, source); err != nil {
		return err
	}
	t.Note(fmt.Sprintf("testing %d patches", len(all)))
	var running atomic.Int32
	jobs, ctx := errgroup.WithContext(ctx)
	jobs.SetLimit(t.Jobs)
	for _, result := range all {
		jobs.Go(func() error {
			id, err := t.fork(ctx, source, &running)
			if err != nil {
				return err
			}
			defer running.Add(-1)
			defer t.Discard(id)
			return t.test(ctx, id, result)
		})
	}
	return jobs.Wait()
}

// fork waits for room for as long as another fork is there to make some.
func (t *Trial) fork(ctx context.Context, source string, running *atomic.Int32) (string, error) {
	for ctx.Err() == nil {
		alone := running.Add(1) == 1
		// Once it is asked for, its id must not be lost.
		children, err := t.client.Fork(context.WithoutCancel(ctx), source, api.ForkRequest{DestroyAfterIdleSeconds: new(orphanSeconds)})
		if err == nil {
			return children[0].ID, nil
		}
		if running.Add(-1); alone || api.ReasonOf(err) != api.ReasonNoCapacity {
			return "", err
		}
		time.Sleep(time.Second)
	}
	return "", context.Cause(ctx)
}

func (t *Trial) test(ctx context.Context, id string, result *Result) error {
	if p := result.patch; p != nil {
		if err := t.change(ctx, id, p.dir, p.gone, p.kept, atPresent); err != nil {
			return fmt.Errorf("send %s: %w", result.Patch, err)
		}
	}
	output, began := new(tail), time.Now()
	exit, err := t.exec(ctx, id, api.ExecRequest{Cmd: t.Command[0], Args: t.Command[1:], TimeoutMS: t.TimeoutMS},
		io.MultiWriter(output, cmp.Or(t.Stdout, io.Discard)), io.MultiWriter(output, cmp.Or(t.Stderr, io.Discard)))
	result.ExecMS, result.Output = api.Millis(time.Since(began)), output.String()
	if reason := api.ReasonOf(err); reason == api.ReasonGuestUnreachable || reason == api.ReasonConflict {
		result.Outcome, result.Detail = Lost, err.Error()
		return nil // one patch that wrecks its sandbox must not cost the others
	}
	if result.Outcome, result.Detail = Failed, failureOf(exit); exit.TimedOut {
		result.Outcome, result.Detail = TimedOut, "--timeout sets the limit"
	} else if result.Detail == "" {
		result.Outcome = Passed
	}
	if exit.Error == "" && exit.ExitCode >= 0 {
		result.ExitCode = &exit.ExitCode
	}
	return err
}

func (t *Trial) exec(ctx context.Context, id string, request api.ExecRequest, stdout, stderr io.Writer) (api.Exit, error) {
	request.Cwd = t.Workdir
	command, err := t.client.Start(ctx, id, request)
	if err != nil {
		return api.Exit{}, err
	}
	return command.Wait(stdout, stderr)
}

// failureOf is empty for a success.
func failureOf(exit api.Exit) string {
	switch {
	case exit.Errno == "ENOENT" && strings.Contains(strings.SplitN(exit.Error, ": ", 2)[0], " "):
		return exit.Error + "; for a shell's command line, use sh -c"
	case exit.Error != "":
		return exit.Error
	case exit.TimedOut:
		return "it timed out"
	case exit.ExitCode == 0:
		return ""
	case exit.OOMKilled:
		return "out of memory; a larger --shape has more"
	}
	return cmp.Or(exit.Signal, fmt.Sprint("exit status ", exit.ExitCode))
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-keptOutput):]
	return len(p), nil
}

func (t *tail) String() string { return strings.ToValidUTF8(string(t.data), "\uFFFD") }
