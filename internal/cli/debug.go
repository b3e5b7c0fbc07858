package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/eval"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
)

func (a *app) debugCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "debug RESULTS LINE [-- COMMAND [ARG...]]", Short: "Open a shell in a VM that holds one sample", Args: arguments(2, -1),
		Long: `Open a shell, or run COMMAND, in a VM that holds the sample on a line of RESULTS.
It has the run's image and setup, and no network. There, .judge/rerun runs the
tests. The VM is destroyed when you leave.`,
		Example:     "  mayfly eval debug samples.jsonl_results.jsonl 12\n  mayfly eval debug samples.jsonl_results.jsonl 12 -- .judge/rerun",
		Annotations: map[string]string{runsCommand: "true"},
	}
	problemsPath := cmd.Flags().String("problems", "", "the `file` of problems (default: the one that the run read)")
	var (
		request api.JudgeRequest
		result  eval.Result
	)
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		line, err := strconv.Atoi(args[1])
		if err != nil || line < 1 {
			return usageError(cmd, fmt.Errorf("LINE must be a number from 1, not %q", args[1]))
		}
		if result, err = resultAt(args[0], line); err == nil {
			request, err = a.requestOf(cmd.Context(), args[0], *problemsPath, result)
		}
		return err
	}
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
		if request.Rootfs, err = a.fetchRootfs(ctx, c, request.Rootfs); err != nil {
			return err
		}
		held, err := c.DebugProgram(ctx, request)
		if a.status.clear(); err != nil {
			return err
		}
		defer discard(ctx, c, held.Sandbox.ID)
		if len(args) > 2 {
			return attach(ctx, c, held.Sandbox.ID, api.ExecRequest{Cmd: args[2], Args: args[3:], Cwd: held.Dir, User: "0"}, new(format))
		}
		warn("%s, line %d: %.200s\nIts files are in %s, and %s runs its tests. Leaving destroys the VM.", result.Task, result.Line, result.Text, held.Dir, held.Rerun)
		return shell(ctx, c, held.Sandbox.ID, api.ProcessRequest{Cwd: held.Dir, User: "0"})
	})
	return cmd
}

func resultAt(path string, line int) (result eval.Result, _ error) {
	errFound := errors.New("found")
	err := eval.ReadResults(path, func(r eval.Result) error {
		if result = r; r.Line == line {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return result, nil
	}
	return result, cmp.Or(err, fmt.Errorf("%s has no result on line %d; its last is on line %d", path, line, result.Line))
}

// requestOf makes the program of a result again, as its run did.
func (a *app) requestOf(ctx context.Context, resultsPath, problemsPath string, result eval.Result) (api.JudgeRequest, error) {
	const remedy = "name the problems with --problems"
	manifest, err := eval.ReadManifest(resultsPath)
	switch {
	case err != nil && problemsPath == "":
		return api.JudgeRequest{}, fmt.Errorf("the run's manifest cannot be read (%w); %s", err, remedy)
	case err != nil:
		manifest = new(eval.Manifest)
	case problemsPath == "" && manifest.Problems.Path == records.Stdin:
		return api.JudgeRequest{}, errors.New("the run read its problems from stdin; " + remedy)
	}
	problems, err := a.readProblems(ctx, cmp.Or(problemsPath, manifest.Problems.Path))
	if err != nil {
		return api.JudgeRequest{}, fmt.Errorf("%w; %s", err, remedy)
	}
	if sum := manifest.Problems.SHA256; sum != "" && sum != problems.SHA256 {
		warn("these problems are not the ones that the run read")
	}
	return manifest.Options.Request(problems, result.Row)
}
