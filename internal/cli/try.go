package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/try"
)

// failureLines is how much of a failed test's output follows the table.
const failureLines = 15

func (a *app) tryCommand() *cobra.Command {
	trial := try.Trial{Dir: "."}
	cmd := &cobra.Command{
		Use: "try [flags] -- COMMAND [ARG...]", Short: "Test the working tree, or patches to it, in a microVM", Args: arguments(1, -1),
		Long: `Test the working tree, or patches to it, in a microVM.

The current directory is copied in, without .git and what git ignores, such as .env.
--setup runs with the network open, and its result is kept while it and the lockfiles
stay the same. COMMAND then runs with no network but what --egress allows: once, or
in a fork for each --patch. Your files do not change, unless you give --apply.

The status is 0 if the test passed, or passed with any patch; 1 if not; and 125 if
the setup or Mayfly failed.`,
		Example: `  mayfly try --setup 'pip install -r requirements.txt' -- pytest
  mayfly try --patch a.diff --patch b.diff --apply -- make test`,
		Annotations: map[string]string{runsCommand: "true"},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&trial.Setup, "setup", "", "a shell `command` that installs what the test needs")
	flags.StringArrayVar(&trial.Patches, "patch", nil, "try this `file` from git diff, or - for stdin (repeatable)")
	apply := flags.Bool("apply", false, "apply the first patch that passes to the working tree")
	flags.StringArrayVar(&trial.Egress, "egress", nil, "let the test reach what this `rule` allows (repeatable; default: nothing)")
	flags.StringArrayVar(&trial.SetupEgress, "setup-egress", nil, "let the setup reach only what this `rule` allows (repeatable)")
	flags.StringArrayVar(&trial.Lockfiles, "lockfile", nil, "run the setup again when a file that matches this `pattern` changes (repeatable)")
	flags.BoolVar(&trial.NoCache, "no-cache", false, "run the setup even if nothing has changed")
	flags.IntVarP(&trial.Jobs, "jobs", "j", try.DefaultJobs, "`number` of patches to test at once, if there is room")
	flags.StringVar(&trial.Base.Rootfs, "rootfs", "", rootfsUsage+" (default "+api.DefaultRootfs+")")
	flags.StringVar(&trial.Base.Shape, "shape", "", "`shape` (size) of the VM; see 'mayfly sandbox shapes' (default "+api.DefaultShape+")")
	flags.IntVar(&trial.Base.DiskMiB, "disk-mib", 0, diskMiBUsage)
	flags.StringVarP(&trial.Workdir, "workdir", "w", try.DefaultWorkdir, "the `directory` in the sandbox that gets the tree")
	addEnv(cmd, &trial.Base.Envs)
	addTimeout(cmd, &trial.TimeoutMS, api.MaxExecTimeout, "fail a test after this `duration` (default 1h)")
	addDuration(cmd, "setup-timeout", &trial.SetupTimeoutMS, api.MaxExecTimeout, "fail the setup after this `duration` (default 1h)")
	format := addOutput(cmd)
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		switch trial.Command = args; {
		case *apply && len(trial.Patches) == 0:
			return usageError(cmd, errors.New("--apply needs a --patch"))
		case cmd.ArgsLenAtDash() != 0 && len(trial.Patches) > 0: // as after --patch *.diff
			return usageError(cmd, errors.New("put --patch before each file, and -- before the command"))
		}
		return trial.Check()
	}
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) (err error) {
		if trial.Base.Rootfs, err = a.fetchRootfs(ctx, c, trial.Base.Rootfs); err != nil {
			return err
		}
		trial.Create = func(ctx context.Context, request api.CreateRequest) (api.Sandbox, error) {
			return a.create(ctx, c, request)
		}
		trial.Discard = func(id string) { discard(ctx, c, id) }
		trial.Note, trial.SetupOutput = func(text string) { warn("%s", text) }, os.Stderr
		if len(trial.Patches) <= 1 && !format.json {
			trial.Stdout, trial.Stderr = os.Stdout, os.Stderr
		}
		survivePipe()
		report, err := trial.Run(ctx, c)
		if err != nil {
			return err
		}
		if *apply {
			err = report.ApplyFirst(ctx)
		}
		if err = errors.Join(err, printTrial(report, format, trial.Stdout == nil)); err == nil && !report.Passed {
			if report.Incomplete() {
				return errors.New("a sandbox was lost before its test ended")
			}
			return exitStatus(exitFailure)
		}
		return err
	})
	return cmd
}

func printTrial(report *try.Report, format *format, withOutput bool) error {
	if format.json {
		return format.print(report, nil)
	}
	if one := report.Results[0]; one.Patch == "" {
		warn("%s", strings.TrimSuffix("the test "+strings.Replace(string(one.Outcome), "lost", "was lost", 1)+": "+one.Detail, ": "))
		return nil
	}
	for _, result := range report.Results {
		if lines := strings.Split(strings.TrimRight(result.Output, "\n"), "\n"); withOutput && !report.Passed && result.Output != "" {
			fmt.Fprint(os.Stderr, section(printable(result.Patch), withoutColour(strings.Join(lines[max(0, len(lines)-failureLines):], "\n"))))
		}
	}
	err := format.print(report, func(t *table) {
		t.row("PATCH", "RESULT", "TIME", "FILES", "DETAIL")
		for _, result := range report.Results {
			t.row(result.Patch, result.Outcome, (time.Duration(result.ExecMS) * time.Millisecond).Round(100*time.Millisecond), len(result.Files), result.Detail)
		}
	})
	if report.Applied != "" {
		warn("applied %s", report.Applied)
	}
	return err
}
