//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const jobToken = "floor"

// measureEvalFloor has bare QEMU restore the judge's snapshot for each of HumanEval's own solutions.
func (r *results) measureEvalFloor(ctx context.Context, s *testbed.Server) error {
	problems := r.humanEval()
	if problems == "" {
		return nil
	}
	samples, err := writeCanonical(s, problems)
	jobs, jobsErr := canonicalJobs(problems)
	if err := errors.Join(err, jobsErr); err != nil {
		return err
	}
	return besideFloor(ctx, s, func(bare *bareQEMU) error {
		for range min(*rounds, evalRounds) {
			run, err := runEval(ctx, s, samples, problems, api.IsolationVM, nil)
			if err != nil {
				return err
			}
			r.eval.beside.ours = append(r.eval.beside.ours, seconds(run.Seconds))
			equipped, err := findSnapshot(s, "base-*", func(base *snapshot.Snapshot) bool { return base.Preload != "" && base.VMM == bare.base.VMM })
			if err != nil {
				return err
			}
			err = bare.withMany(equipped, len(jobs), func(all []*bareVM) error {
				return r.eval.beside.floor.add(func() error {
					return each(len(jobs), runtime.NumCPU(), func(i int) error { return all[i].judge(ctx, jobs[i]) })
				})
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// canonicalJobs returns what the judge would send its Python runner for each problem.
func canonicalJobs(path string) (jobs [][]byte, _ error) {
	problems, err := testbed.HumanEval(path)
	if err != nil {
		return nil, err
	}
	for _, p := range problems {
		source := p["prompt"] + p["canonical_solution"] + "\n" + p["test"] + "\ncheck(" + p["entry_point"] + ")"
		job, err := json.Marshal(map[string]any{"kind": "tests", "token": jobToken, "seed": 0, "restrict": true, "source": source, "cases": []string{}, "fail_fast": true})
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// judge restores it for one job, which must pass. It does not wait for QEMU to be gone.
func (v *bareVM) judge(ctx context.Context, job []byte) error {
	if err := v.restore(ctx); err != nil {
		return err
	}
	var answer bytes.Buffer
	step := &protocol.Step{Dir: protocol.TrialDir, Until: jobToken + "!", MaxAnswer: 1 << 20}
	_, err := v.agent.Call(ctx, protocol.Request{Op: protocol.OpStep, Step: step}, protocol.Streams{In: bytes.NewReader(job), Out: &answer, Budget: testbed.Patience})
	if err == nil && !bytes.Contains(answer.Bytes(), []byte(jobToken+"\x00"+api.OutcomePassed)) {
		err = fmt.Errorf("a solution did not pass: %q", answer.Bytes())
	}
	return errors.Join(err, v.process.Process.Kill())
}
