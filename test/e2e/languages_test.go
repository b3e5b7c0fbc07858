//go:build linux && images

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

func TestImagesEvalLanguages(t *testing.T) {
	t.Parallel()
	s := imageServer(t)
	for _, name := range []string{"js", "rs", "go_test.go"} {
		scoresLanguage(t, s, name)
	}
}

func TestImagesPreloadedModulesAreReseeded(t *testing.T) {
	t.Parallel()
	s := imageServer(t)
	problems := writeSamples(t, `{"task_id": 1, "test_list": ["raise Exception(numpy.random.rand(), pandas.Series(range(99999)).sample(1).item())"]}`)
	var samples []string
	for i := range 3 {
		samples = append(samples, encode(object{"task_id": 1, "completion": fmt.Sprint("import sys; numpy, pandas = sys.modules['numpy'], sys.modules['pandas'] #", i)}))
	}
	draws := map[string]int{}
	for _, isolation := range isolations {
		_, rows := scoreOn(t, s, problems, samples, "--rootfs", api.DevboxRootfs, "--preload", "numpy,pandas", "--shape", "s-2vcpu-2gb", "--isolation", isolation)
		for _, row := range rows {
			contains(t, "a draw", row.Result, "failed: (0.")
			draws[row.Result]++
		}
	}
	equal(t, fmt.Sprint("each sample has its own, the same in both runs: ", draws), len(draws), 3)
	problems = writeSamples(t, `{"task_id": 1, "test_list": ["assert numpy.linalg.norm([3, 4]) == 5"]}`)
	_, rows := scoreOn(t, s, problems, []string{`{"task_id": 1, "completion": "import numpy"}`}, "--rootfs", api.DevboxRootfs)
	equal(t, "numpy, with calls disabled and no preload", rows[0].Result, "passed")
}

func TestImagesEvalPlusAgrees(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	check(t, testbed.InstallReference(t.Context(), srv, b.ID))
	// What generates samples, and other benchmarks, need packages that play no part here.
	const evaluate = `import json, sys, unittest.mock
sys.modules["evalplus.codegen"] = sys.modules["datasets"] = unittest.mock.Mock()
from evalplus.evaluate import evaluate
evaluate(sys.argv[1], sys.argv[2] + ".jsonl", parallel=1, min_time_limit=20)
with open(sys.argv[2] + "_eval_results.json") as results, open(sys.argv[2] + ".statuses", "w") as out:
    for row in (row for task, rows in sorted(json.load(results)["eval"].items()) for row in rows):
        print(row["task_id"], row["base_status"], row["plus_status"], file=out)`
	for _, set := range []string{"HumanEval", "Mbpp"} {
		problems, samples, statuses := evalPlusFiles(set)
		b.put("/problems.jsonl", []byte(strings.Join(problems, "\n")))
		b.put("/"+set+".jsonl", []byte(strings.Join(samples, "\n")))
		b.ok(api.ExecRequest{Cmd: "python3", Args: []string{"-c", evaluate, strings.ToLower(set), "/" + set}, Env: map[string]string{
			"PYTHONPATH": testbed.ReferenceDir, strings.ToUpper(set) + "_OVERRIDE_PATH": "/problems.jsonl",
		}})
		theirs := map[string][]string{}
		for line := range strings.Lines(b.sh("cat /" + set + ".statuses")) {
			task, status, _ := strings.Cut(strings.TrimSpace(line), " ")
			theirs[task] = append(theirs[task], status)
		}
		for i, sample := range samples {
			task := fmt.Sprint(decode[resultRow](t, sample).TaskID)
			equal(t, sample, theirs[task][0], statuses[i])
			theirs[task] = theirs[task][1:]
		}
	}
}
