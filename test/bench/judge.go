//go:build linux

package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const (
	judgeClients, judgeBatch = 8, 8
	judgeMinutes             = 5
	fewSamples               = 1000
	// distinctPrograms bounds how many of the many samples have to be run, unless -all-distinct is given.
	manySamples, distinctPrograms = 100_000, 5000
)

type judgeResult struct {
	// rates has the verdicts a second in each minute.
	rates   []float64
	batches series
	memory  []memoryResult
}

// memoryResult has the most anonymous memory that each process held, in MiB.
type memoryResult struct {
	evalRun
	client, server float64
}

func anonymousMiB(pid int) float64 {
	proc, _ := procfs.NewProc(pid)
	status, _ := proc.NewStatus() // it may have ended
	return float64(status.RssAnon) / (1 << 20)
}

// measureJudge has clients call the judge without pause, as training loops do. Every other program is wrong.
func (r *results) measureJudge(ctx context.Context, s *testbed.Server) error {
	if err := s.Start(); err != nil {
		return err
	}
	if _, err := s.Client.PrepareJudge(ctx, api.JudgeRequest{}); err != nil {
		return err
	}
	var (
		verdicts [judgeMinutes + 1]atomic.Int64
		batches  [judgeClients]series
	)
	began := time.Now()
	clients, clientCtx := errgroup.WithContext(ctx)
	for i := range judgeClients {
		clients.Go(func() (err error) {
			for err == nil && time.Since(began) < judgeMinutes*time.Minute {
				err = batches[i].addNow(func() error {
					return callJudge(clientCtx, s, func() { verdicts[min(time.Since(began)/time.Minute, judgeMinutes)].Add(1) })
				})
			}
			return err
		})
	}
	if err := clients.Wait(); err != nil {
		return err
	}
	for minute := range judgeMinutes {
		r.judge.rates = append(r.judge.rates, float64(verdicts[minute].Load())/60)
	}
	for _, took := range batches {
		r.judge.batches = append(r.judge.batches, took...)
	}
	return s.Stop()
}

func callJudge(ctx context.Context, s *testbed.Server, count func()) error {
	request := api.JudgeRequest{Isolation: api.IsolationProcess}
	for i := range judgeBatch {
		request.Programs = append(request.Programs, api.Program{
			Code:  fmt.Sprintf("def f(n): return sum(i * i for i in range(n)) + %d", i%2),
			Cases: &api.Cases{{Test: "assert f(0) == 0"}, {Test: "assert f(3) == 5"}, {Test: "assert f(1000) == 332833500"}},
		})
	}
	stream, err := s.Client.Judge(ctx, request)
	if err != nil {
		return err
	}
	defer stream.Close()
	for {
		verdict, err := stream.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if verdict.Outcome != []api.Outcome{api.OutcomePassed, api.OutcomeFailed}[verdict.Index%2] || verdict.Attempts != 1 {
			return fmt.Errorf("a wrong verdict: %+v", verdict)
		}
		count()
	}
}

// measureMemory scores files of two sizes, whose samples have about 1 KiB each.
func (r *results) measureMemory(ctx context.Context, s *testbed.Server) error {
	samples, problems := filepath.Join(s.Dir, "many.jsonl"), filepath.Join(s.Dir, "problem.jsonl")
	defer os.Remove(samples)
	defer os.Remove(samples + "_results.jsonl")
	const problem = `{"task_id": 1, "prompt": "def f():\n", "entry_point": "f", "test": "def check(f): assert f() == 1"}`
	if err := cmp.Or(os.WriteFile(problems, []byte(problem), 0o600), s.Start()); err != nil {
		return err
	}
	for _, count := range []int{fewSamples, manySamples} {
		var m memoryResult
		err := writeManySamples(samples, count)
		if err == nil {
			m.evalRun, err = runEval(ctx, s, samples, problems, api.IsolationProcess, func(pid int) {
				m.client, m.server = max(m.client, anonymousMiB(pid)), max(m.server, anonymousMiB(s.PID()))
			})
		}
		if err != nil {
			return err
		}
		r.judge.memory = append(r.judge.memory, m)
	}
	return s.Stop()
}

func writeManySamples(path string, count int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	for i, lines := 0, json.NewEncoder(out); i < count && err == nil; i++ {
		variant := i
		if !*allDistinct {
			variant %= distinctPrograms
		}
		err = lines.Encode(map[string]any{"task_id": 1, "n": i, "completion": fmt.Sprint("    return 1 # ", variant, strings.Repeat(" so", 330))})
	}
	return errors.Join(err, out.Flush(), file.Close())
}
