//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/mayfly-vm/mayfly/test/testbed"
)

type evalResult struct {
	Passed           int     `json:"passed"`
	Slowdown         float64 `json:"slowdown"`
	SamplesPerSecond float64 `json:"samples_per_second"`
}

// measureEval scores HumanEval's own solutions with the command line.
func (r *results) measureEval(ctx context.Context, s *testbed.Server) error {
	var problems string
	if problems, r.evalSkipped = testbed.DataFile("humaneval/HumanEval.jsonl.gz"); *skipEval {
		r.evalSkipped = errors.New("-skip-eval")
	}
	if r.evalSkipped != nil {
		return nil //nolint:nilerr // reported with the results
	}
	lines, err := testbed.CanonicalSamples(problems)
	samples := filepath.Join(s.Dir, "canonical.jsonl")
	if err := errors.Join(err, os.WriteFile(samples, []byte(strings.Join(lines, "\n")), 0o600), s.Start()); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, testbed.Binary(), "eval", samples, "--problems", problems, "-k", "1", "--json")
	cmd.Env, cmd.Stderr = append(os.Environ(), "MAYFLY_URL="+s.URL, "MAYFLY_API_KEY="+s.Key), os.Stderr
	out, err := cmd.Output()
	if err := errors.Join(err, json.Unmarshal(out, &r.eval)); err != nil {
		return err
	}
	if r.eval.Passed != len(lines) {
		return fmt.Errorf("only %d of %d canonical solutions passed", r.eval.Passed, len(lines))
	}
	return s.Stop()
}
