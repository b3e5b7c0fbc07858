package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/internal/eval"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
	"github.com/mayfly-vm/mayfly/internal/eval/report"
	"github.com/mayfly-vm/mayfly/internal/eval/score"
)

// scoreboard takes results, and shows them as tables and as a page.
type scoreboard struct {
	ks         []int
	reportPath string
	format     *format

	summary eval.Summary
	report  report.Report
}

func (s *scoreboard) addFlags(cmd *cobra.Command) {
	cmd.Flags().IntSliceVarP(&s.ks, "k", "k", []int{1, 10, 100}, "the `values` of k for pass@k, with commas between")
	cmd.Flags().StringSliceVar(&s.summary.GroupBy, "group-by", nil, "also score each value of these `fields` of the samples, such as model")
	s.format = addFormat(cmd)
}

func (s *scoreboard) check() error {
	slices.Sort(s.ks)
	if s.ks = slices.Compact(s.ks); len(s.ks) == 0 || s.ks[0] < 1 {
		return errors.New("each k must be 1 or more")
	}
	return nil
}

func (s *scoreboard) checkReportPath(others ...string) (err error) {
	if slices.ContainsFunc(others, func(other string) bool { return filepath.Clean(other) == filepath.Clean(s.reportPath) }) || s.reportPath == "-" {
		err = errors.New("it needs a file of its own")
	}
	if s.reportPath != "" {
		if err = cmp.Or(err, checkWritable(s.reportPath, others...), checkIsPage(s.reportPath)); err != nil {
			return fmt.Errorf("cannot write the report to %s: %w", s.reportPath, err)
		}
	}
	return nil
}

// checkIsPage refuses a file that exists, and is not HTML.
func checkIsPage(name string) error {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil // there is nothing to lose
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	var first [1]byte
	if _, err := file.Read(first[:]); err != nil || first[0] != '<' {
		return errors.New("it would replace a file that is not a report")
	}
	return nil
}

func (s *scoreboard) add(result eval.Result) {
	if s.summary.Add(result); s.reportPath != "" {
		s.report.Add(result, s.summary.GroupBy)
	}
}

func (s *scoreboard) writeReport(resultsPath string, manifest *eval.Manifest) error {
	if s.reportPath == "" {
		return nil
	}
	return replaceFile(s.reportPath, 0o666, func(w io.Writer) error {
		return s.report.Write(w, filepath.Base(records.Name(resultsPath)), &s.summary, s.ks, manifest)
	})
}

func withInterval(s score.Score, k int) string {
	return fmt.Sprintf("%.6f  (95%%: %.3f to %.3f)", s.PassAtK[k], s.Intervals[k][0], s.Intervals[k][1])
}

// tabulate takes zero for an unknown number of problems.
func (s *scoreboard) tabulate(t *table, all eval.Scores, problems int) {
	if len(all.Groups) > 0 {
		s.tabulateGroups(t, all.Groups)
		t.row()
	}
	for _, k := range s.ks {
		name := fmt.Sprint("pass@", k)
		switch why, omitted := all.OmittedK[k]; {
		case omitted:
			t.row(name, "left out: "+why)
		case all.Base != nil:
			t.row(name, withInterval(all.Score, k)+" on the base and plus tests")
			t.row("", withInterval(*all.Base, k)+" on the base tests")
		default:
			t.row(name, withInterval(all.Score, k))
		}
	}
	counts := fmt.Sprintf("%d: %d passed, %d failed, %d timed out", all.Samples, all.Passed, all.Failed, all.TimedOut)
	if all.OutOfMemory > 0 {
		counts += fmt.Sprintf(", %d out of memory", all.OutOfMemory)
	}
	if all.SystemErrors > 0 {
		counts += fmt.Sprintf(", %d not judged", all.SystemErrors)
	}
	t.row("samples", counts)
	if all.Tasks < problems {
		t.row("tasks", fmt.Sprintf("only %d of the %d problems have samples; the scores are for those", all.Tasks, problems))
	} else {
		t.row("tasks", all.Tasks)
	}
	if all.UnjudgedTasks > 0 {
		t.row("", fmt.Sprintf("%d of them with no judged sample, and so not in the scores", all.UnjudgedTasks))
	}
}

func (s *scoreboard) tabulateGroups(t *table, groups []eval.Scores) {
	ks := slices.DeleteFunc(slices.Clone(s.ks), func(k int) bool {
		return !slices.ContainsFunc(groups, func(g eval.Scores) bool { return g.OmittedK[k] == "" })
	})
	withBase := slices.ContainsFunc(groups, func(g eval.Scores) bool { return g.Base != nil })
	heading := []any{strings.ToUpper(strings.Join(s.summary.GroupBy, ", ")), "TASKS", "SAMPLES", "PASSED"}
	for _, k := range ks {
		if heading = append(heading, fmt.Sprint("PASS@", k)); withBase {
			heading = append(heading, "ON BASE TESTS")
		}
	}
	t.row(heading...)
	for _, g := range groups {
		cells := []any{g.Name, g.Tasks, g.Samples, g.Passed}
		for _, k := range ks {
			both := []any{"-", "-"}
			if g.OmittedK[k] == "" {
				both = []any{withInterval(g.Score, k), fmt.Sprintf("%.6f", cmp.Or(g.Base, &g.Score).PassAtK[k])}
			}
			if cells = append(cells, both[0]); withBase {
				cells = append(cells, both[1])
			}
		}
		t.row(cells...)
	}
}

func reportCommand() *cobra.Command {
	s := new(scoreboard)
	cmd := &cobra.Command{
		Use: "report RESULTS", Short: "Score a file of results again, and write its HTML report", Args: arguments(1, 1),
		Example: "  mayfly eval report samples.jsonl_results.jsonl --group-by model -k 1,5",
	}
	explain(cmd, `RESULTS is a file that 'mayfly eval', or the HumanEval harness, wrote. No sample
is run again, and no server is needed.`)
	cmd.Flags().StringVar(&s.reportPath, "out", "", "the HTML `file` (default: RESULTS, ending in .html)")
	s.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s.reportPath = cmp.Or(s.reportPath, strings.TrimSuffix(filepath.Clean(records.Name(args[0])), ".jsonl")+".html")
		if err := s.check(); err != nil {
			return usageError(cmd, err)
		}
		err := eval.ReadResults(args[0], func(result eval.Result) error {
			s.add(result)
			return s.summary.Expect(result.Row)
		})
		if err := cmp.Or(err, s.summary.Check(), s.checkReportPath(args[0])); err != nil {
			return err
		}
		manifest, _ := eval.ReadManifest(args[0]) // another harness's results have none
		if err := s.writeReport(args[0], manifest); err != nil {
			return err
		}
		scores := s.summary.Scores(s.ks)
		return s.format.print(struct {
			eval.Scores
			ReportFile string `json:"report_file"`
		}{scores, s.reportPath}, func(t *table) {
			s.tabulate(t, scores, cmp.Or(manifest, new(eval.Manifest)).Problems.Count)
			t.row("report", s.reportPath)
		})
	}
	return cmd
}
