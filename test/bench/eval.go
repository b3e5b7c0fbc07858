//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const evalRounds = 3

type evalResult struct {
	samples                int
	slowdown               float64
	vm, process, reference series
	beside                 pair
}

// evalRun is what one `mayfly eval` reports.
type evalRun struct {
	Samples, Passed, Programs int
	Slowdown, Seconds         float64
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// humanEval returns the problems' path, or nothing if they cannot be measured, which is reported with the results.
func (r *results) humanEval() (problems string) {
	if problems, r.evalSkipped = testbed.DataFile("humaneval/HumanEval.jsonl.gz"); *skipEval {
		problems, r.evalSkipped = "", errors.New("-skip-eval")
	}
	return problems
}

// runEval scores samples that must all pass. watch, if set, is called with the command's process id until that ends.
func runEval(ctx context.Context, s *testbed.Server, samples, problems, isolation string, watch func(pid int)) (run evalRun, _ error) {
	var out strings.Builder
	cmd := exec.CommandContext(ctx, testbed.Binary(), "eval", samples, "--problems", problems, "-k", "1", "--isolation", isolation, "--json")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "MAYFLY_URL="+s.URL, "MAYFLY_API_KEY="+s.Key), &out, os.Stderr
	if err := cmd.Start(); err != nil {
		return run, err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for watch != nil && len(done) == 0 {
		watch(cmd.Process.Pid)
		time.Sleep(100 * time.Millisecond)
	}
	if err := errors.Join(<-done, json.Unmarshal([]byte(out.String()), &run)); err != nil {
		return run, err
	}
	if run.Passed != run.Samples {
		return run, fmt.Errorf("only %d of %d samples passed", run.Passed, run.Samples)
	}
	return run, nil
}

// The limit is raised, since this harness counts time on the wall.
const referenceScript = `import sys, time
from human_eval.evaluation import evaluate_functional_correctness as evaluate
began = time.monotonic()
assert evaluate("/samples.jsonl", [1], int(sys.argv[1]), 300, "/problems.jsonl.gz") == {"pass@1": 1}
print(time.monotonic() - began)`

func writeCanonical(s *testbed.Server, problems string) (path string, _ error) {
	lines, err := testbed.CanonicalSamples(problems)
	path = filepath.Join(s.Dir, "canonical.jsonl")
	return path, errors.Join(err, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
}

// measureEval scores HumanEval's own solutions with the command line, and with its own harness in one guest.
func (r *results) measureEval(ctx context.Context, s *testbed.Server) error {
	problems := r.humanEval()
	if problems == "" {
		return nil
	}
	samples, err := writeCanonical(s, problems)
	if err := errors.Join(err, s.Start()); err != nil {
		return err
	}
	guest, err := referenceGuest(ctx, s, map[string]string{"/samples.jsonl": samples, "/problems.jsonl.gz": problems})
	if err != nil {
		return err
	}
	e := &r.eval
	for range evalRounds {
		for i, into := range []*series{&e.vm, &e.process} {
			run, err := runEval(ctx, s, samples, problems, []string{api.IsolationVM, api.IsolationProcess}[i], nil)
			if err != nil {
				return err
			}
			*into, e.samples, e.slowdown = append(*into, seconds(run.Seconds)), run.Samples, run.Slowdown
		}
		answer, err := s.Client.Exec(ctx, guest.ID, api.ExecRequest{
			Cmd: "python3", Args: []string{"-c", referenceScript, fmt.Sprint(guest.VCPU)}, Env: map[string]string{"PYTHONPATH": testbed.ReferenceDir},
		})
		words := append([]string{""}, strings.Fields(answer.Result.Stdout)...)
		took, parseErr := strconv.ParseFloat(words[len(words)-1], 64)
		if err := cmp.Or(err, parseErr); err != nil {
			return fmt.Errorf("human-eval: %w: %s", err, answer.Result.Stderr)
		}
		e.reference = append(e.reference, seconds(took))
	}
	_, err = s.Client.Destroy(ctx, guest.ID)
	return cmp.Or(err, s.Stop())
}

// referenceGuest has as many of the host's cores as a shape can.
func referenceGuest(ctx context.Context, s *testbed.Server, files map[string]string) (api.Sandbox, error) {
	shape := api.DefaultShape
	for _, cores := range []int{2, 4, 8} {
		if cores <= runtime.NumCPU() {
			shape = fmt.Sprintf("s-%[1]dvcpu-%[1]dgb", cores)
		}
	}
	guest, err := s.Client.Create(ctx, api.CreateRequest{Shape: shape, Egress: []string{api.EgressNone}})
	if err == nil {
		err = testbed.InstallReference(ctx, s, guest.ID)
	}
	for to, from := range files {
		text, readErr := os.ReadFile(from)
		if err = cmp.Or(err, readErr); err == nil {
			_, err = s.Client.Upload(ctx, guest.ID, to, strings.NewReader(string(text)), client.CreateOptions{})
		}
	}
	return guest, err
}
