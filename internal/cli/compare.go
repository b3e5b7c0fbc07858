package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/internal/eval"
	"github.com/mayfly-vm/mayfly/internal/eval/score"
)

const significance = 0.05

func compareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "compare A B", Short: "Compare two files of results, task by task", Args: arguments(2, 2),
		Long: `Compare two files of results on the tasks that both have, with a paired test,
and list the tasks that changed.`,
	}
	explain(cmd, `A and B are files that 'mayfly eval', or the HumanEval harness, wrote. The paired
test says whether chance could explain the difference. No server is needed.`,
		"mayfly eval compare old.jsonl_results.jsonl new.jsonl_results.jsonl -k 10")
	k := cmd.Flags().IntP("k", "k", 1, "the k of pass@k")
	format := addFormat(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *k < 1 {
			return usageError(cmd, errors.New("k must be 1 or more"))
		}
		var runs [2]score.Tally
		for i, path := range args {
			err := eval.ReadResults(path, func(r eval.Result) error {
				runs[i].Add(r.Task, r.Outcome)
				return nil
			})
			if err != nil {
				return err
			}
			if n := runs[i].SystemErrors; n > 0 {
				warn("%s has %s with no verdict, left out here", path, counted(n, "sample"))
			}
		}
		a, _ := eval.ReadManifest(args[0])
		if b, _ := eval.ReadManifest(args[1]); a != nil && b != nil {
			for _, what := range a.Differences(b) {
				warn("the runs differ in %s", what)
			}
		}
		c, err := score.Compare(&runs[0], &runs[1], *k)
		if err != nil {
			return err
		}
		return format.print(c, func(t *table) { tabulateComparison(t, c, args) })
	}
	return cmd
}

func tabulateComparison(t *table, c score.Comparison, paths []string) {
	worse := 0
	if len(c.Changed) > 0 {
		t.row("TASK", "A", "B", "CHANGE")
		for _, change := range c.Changed {
			passes := func(task score.Task) string { return fmt.Sprintf("%d/%d", task.Passed, task.Judged) }
			if t.row(change.A.ID, passes(change.A), passes(change.B), fmt.Sprintf("%+.3f", change.Difference)); change.Difference < 0 {
				worse++
			}
		}
		t.row()
	}
	t.row("A", fmt.Sprintf("pass@%d %.6f  %s", c.K, c.A, paths[0]))
	t.row("B", fmt.Sprintf("pass@%d %.6f  %s", c.K, c.B, paths[1]))
	t.row("B - A", fmt.Sprintf("%+.6f  (95%%: %+.3f to %+.3f)", c.Difference, c.Interval[0], c.Interval[1]))
	tasks := fmt.Sprintf("%d: %d better in B, %d worse", c.Tasks, len(c.Changed)-worse, worse)
	if c.OnlyInA+c.OnlyInB > 0 {
		tasks += fmt.Sprintf("; %d of A's and %d of B's are not judged in both, and are left out", c.OnlyInA, c.OnlyInB)
	}
	t.row("tasks", tasks)
	conclusion := "chance could explain the difference"
	switch {
	case c.PValue < significance && c.Difference > 0:
		conclusion = "B is better"
	case c.PValue < significance:
		conclusion = "B is worse"
	case len(c.Changed) == 0:
		conclusion = "no task changed"
	}
	t.row("paired test", fmt.Sprintf("p = %.2g: %s", c.PValue, conclusion))
}
