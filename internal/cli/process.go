package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func (a *app) processCommand() *cobra.Command {
	cmd := group("process", "Run background processes that last through disconnections, pauses and forks",
		a.startProcessCommand(), a.runProcessCommand(), a.processShellCommand(), a.attachCommand(), a.listProcessesCommand(), a.getProcessCommand(),
		a.inputCommand(), a.closeStdinCommand(), a.resizeProcessCommand(), a.signalCommand(), a.waitCommand(), a.stopProcessCommand())
	return explain(cmd, `Unlike a command from 'mayfly sandbox exec', such a process has no timeout, and
runs on when you leave. The last 1 MiB of its output is kept.`,
		"id=$(mayfly sandbox process start work -- python3 -m http.server)", `mayfly sandbox process attach work "$id"`)
}

func addProcessFlags(cmd *cobra.Command, request *api.ProcessRequest) {
	cmd.SetFlagErrorFunc(hintAtDash)
	addRunAs(cmd, &request.Cwd, &request.User)
	addEnv(cmd, &request.Env)
}

func withCommand(request api.ProcessRequest, argv []string) api.ProcessRequest {
	if len(argv) > 0 {
		request.Cmd, request.Args = argv[0], argv[1:]
	}
	return request
}

// startFailure gives a program that could not be run the status that a shell would.
func startFailure(err error, cmd string) error {
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Reason == api.ReasonInvalid && refusal.Errno != "" {
		return statusOf(api.Exit{Error: refusal.Message, Errno: refusal.Errno}, api.ExecRequest{Cmd: cmd})
	}
	return err
}

func processStatus(code *int, signal string, oomKilled bool) error {
	return statusOf(api.Exit{ExitCode: *cmp.Or(code, new(-1)), Signal: signal, OOMKilled: oomKilled}, api.ExecRequest{})
}

// starting completes a verb that starts a process, and then does more with it.
func (a *app) starting(cmd *cobra.Command, pty *bool, then func(context.Context, process, api.Process) error) *cobra.Command {
	var request api.ProcessRequest
	addProcessFlags(cmd, &request)
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, args []string) error {
		if request = withCommand(request, args); *pty {
			wantTerminal(&request)
		}
		started, err := c.StartProcess(ctx, id, request)
		if err != nil {
			return startFailure(err, request.Cmd)
		}
		return then(ctx, process{c, id, started.ID}, started)
	})
	return cmd
}

const ptyUsage = "give it a terminal; COMMAND then defaults to a login shell"

func (a *app) startProcessCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "start SANDBOX [flags] -- COMMAND [ARG...]", Short: "Start a background process, and print its id", Args: commandAfterDash(1)}
	explain(cmd, `It has no timeout, and lasts through pauses, forks and restarts of the server. The
last 1 MiB of its output is kept, for 'mayfly sandbox process attach'.`,
		"mayfly sandbox process start work --cwd /srv -- python3 -m http.server 8000")
	format := addOutput(cmd)
	return a.starting(cmd, cmd.Flags().Bool("pty", false, ptyUsage), func(_ context.Context, _ process, started api.Process) error {
		return format.print(started, func(t *table) { t.row(started.ID) })
	})
}

func (a *app) runProcessCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run SANDBOX [flags] -- COMMAND [ARG...]", Short: "Start a background process, give it stdin, and follow its output", Args: commandAfterDash(1),
		Long: "Start a background process, give it stdin, and follow its output until it exits.\nThe exit status is the process's." + detachHelp,
	}
	explain(cmd, "", "mayfly sandbox process run work -- make test")
	return a.starting(cmd, cmd.Flags().Bool("pty", false, ptyUsage), runProcess)
}

func (a *app) processShellCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "shell SANDBOX [flags] [-- COMMAND [ARG...]]", Short: "Open a shell that stays when you leave", Args: commandAfterDash(1),
		Long: "Open a shell that stays when you leave, which you do by typing\n" + escapeHelp + ". 'mayfly sandbox process attach' goes back to it.",
	}
	explain(cmd, "", "mayfly sandbox process shell work")
	return a.starting(cmd, new(true), runProcess)
}

// onProcess completes a verb whose first arguments are a sandbox and a process.
func (a *app) onProcess(cmd *cobra.Command, act func(ctx context.Context, p process, args []string) error) *cobra.Command {
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, args []string) error {
		return act(ctx, process{c, id, args[0]}, args[1:])
	})
	return cmd
}

func (a *app) attachCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "attach SANDBOX PROCESS", Short: "Replay a process's output, and follow it", Args: arguments(2, 2),
		Long:        "Replay a process's output, and follow it until it exits. The exit status is the\nprocess's. One that has a terminal also gets what you type." + detachHelp,
		Annotations: map[string]string{runsCommand: "true"},
	}
	explain(cmd, "", "mayfly sandbox process attach work \"$id\"")
	after := cmd.Flags().Uint64("after", 0, "skip the output up to the piece with this `number`, which --json shows as seq")
	format := addOutput(cmd)
	return a.onProcess(cmd, func(ctx context.Context, p process, _ []string) error {
		view, err := p.client.Process(ctx, p.sandbox, p.id)
		if err != nil {
			return err
		}
		return p.attach(ctx, view.Kind == api.KindTerminal && !view.LeaderExited && stdinIsTerminal(), int64(*after), format.json)
	})
}

func describeState(p api.Process) string {
	state := string(p.State)
	if p.ExitCode != nil {
		state += fmt.Sprint(" with ", *p.ExitCode)
	} else if p.Signal != "" {
		state += " by " + p.Signal
	}
	if p.LeaderExited && !p.TreeExited {
		state += "; children run on"
	}
	return state
}

func commandLine(cmd string, args []string) string {
	return strings.Join(append([]string{cmd}, args...), " ")
}

func (a *app) listProcessesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list SANDBOX", Aliases: []string{"ls"}, Short: "List a sandbox's background processes and shells, oldest first", Args: arguments(1, 1)}
	explain(cmd, `These are the ones that Mayfly manages. To see every process, run ps in it.`,
		"mayfly sandbox process list work --all")
	all := cmd.Flags().BoolP("all", "a", false, "include those that have ended")
	format := addOutput(cmd)
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, _ []string) error {
		found, err := c.Processes(ctx, id)
		if err != nil {
			return err
		}
		count := len(found)
		if found = slices.DeleteFunc(found, func(p api.Process) bool { return p.TreeExited && !*all }); len(found) < count && !format.json {
			defer warn("--all shows %d more that ended", count-len(found))
		}
		return format.print(found, func(t *table) {
			t.row("ID", "PID", "STATE", "STARTED", "COMMAND")
			for _, p := range found {
				t.row(p.ID, p.PID, describeState(p), localTime(&p.CreatedAt), fmt.Sprintf("%.100s", commandLine(p.Cmd, p.Args)))
			}
		})
	})
	return cmd
}

func printProcess(format *format, p api.Process) error {
	foreground := cmp.Or(p.Foreground, new(api.Foreground))
	return format.print(p, func(t *table) {
		t.fields([][2]string{
			{"id", p.ID}, {"state", describeState(p)}, {"pid", fmt.Sprint(p.PID)}, {"command", commandLine(p.Cmd, p.Args)}, {"directory", p.Cwd},
			{"foreground", commandLine(foreground.Cmd, foreground.Args)}, {"started", localTime(&p.CreatedAt)}, {"exited", localTime(p.FinishedAt)},
			{"output", fmt.Sprintf("%s, seq %d to %d", size(p.Output.Bytes), p.Output.OldestSeq, p.Output.NewestSeq)},
		})
	})
}

// describing completes a verb that ends by printing a process.
func (a *app) describing(cmd *cobra.Command, act func(context.Context, process) (api.Process, error)) *cobra.Command {
	format := addOutput(cmd)
	return a.onProcess(cmd, func(ctx context.Context, p process, _ []string) error {
		view, err := act(ctx, p)
		if err != nil {
			return err
		}
		return printProcess(format, view)
	})
}

func (a *app) getProcessCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "get SANDBOX PROCESS", Short: "Describe a background process", Args: arguments(2, 2)}
	explain(cmd, "", "mayfly sandbox process get work \"$id\"")
	return a.describing(cmd, func(ctx context.Context, p process) (api.Process, error) {
		return p.client.Process(ctx, p.sandbox, p.id)
	})
}

func (a *app) stopProcessCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "stop SANDBOX PROCESS", Short: "End a process and all that it started", Args: arguments(2, 2)}
	explain(cmd, "They get SIGTERM, and after --grace SIGKILL.", "mayfly sandbox process stop work \"$id\" --grace 10s")
	grace := api.DefaultStopGrace
	cmd.Flags().Func("grace", "the `duration` between SIGTERM and SIGKILL (default 1s)", func(text string) (err error) {
		if grace, err = parseDuration(text); err != nil || grace < 0 || grace > api.MaxStopGrace {
			return errors.New("give a duration from 0 to 60s")
		}
		return nil
	})
	return a.describing(cmd, func(ctx context.Context, p process) (api.Process, error) {
		return p.client.StopProcess(ctx, p.sandbox, p.id, grace)
	})
}

func (a *app) inputCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "input SANDBOX PROCESS [LINE]", Short: "Write a line, or else all of stdin, to a process's input", Args: arguments(2, 3)}
	explain(cmd, `A newline is added to LINE. The input stays open, until
'mayfly sandbox process close-stdin'.`,
		"mayfly sandbox process input work \"$id\" yes", "mayfly sandbox process input work \"$id\" <data.csv")
	return a.onProcess(cmd, func(ctx context.Context, p process, args []string) error {
		if len(args) > 0 {
			return p.feed(ctx, strings.NewReader(args[0]+"\n"))
		}
		return whileRunning(ctx, func() error { return p.feed(ctx, os.Stdin) })
	})
}

func (a *app) closeStdinCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "close-stdin SANDBOX PROCESS", Short: "Close a process's input, so that it reads end of file", Args: arguments(2, 2)}
	explain(cmd, "This is only for a process that has no terminal.", "mayfly sandbox process close-stdin work \"$id\"")
	return a.onProcess(cmd, func(ctx context.Context, p process, _ []string) error {
		return p.client.CloseProcessStdin(ctx, p.sandbox, p.id)
	})
}

func (a *app) resizeProcessCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "resize SANDBOX PROCESS ROWS COLUMNS", Short: "Resize a process's terminal", Args: arguments(4, 4)}
	explain(cmd, "", "mayfly sandbox process resize work \"$id\" 50 120")
	return a.onProcess(cmd, func(ctx context.Context, p process, args []string) error {
		rows, rowsErr := strconv.ParseUint(args[0], 10, 16)
		cols, colsErr := strconv.ParseUint(args[1], 10, 16)
		if rowsErr != nil || colsErr != nil || rows*cols == 0 {
			return errors.New("ROWS and COLUMNS must be between 1 and 65535")
		}
		return p.client.ResizeProcess(ctx, p.sandbox, p.id, api.TerminalSize{Rows: int(rows), Cols: int(cols)})
	})
}

func (a *app) signalCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "signal SANDBOX PROCESS SIGNAL", Short: "Send a signal, such as INT, to a process's group", Args: arguments(3, 3)}
	explain(cmd, "SIGNAL is one of "+strings.Join(sendable, ", ")+",\nor its number. In a terminal it goes to the foreground job.",
		"mayfly sandbox process signal work \"$id\" INT")
	return a.onProcess(cmd, func(ctx context.Context, p process, args []string) error {
		name := strings.TrimPrefix(strings.ToUpper(args[0]), "SIG")
		if number, err := strconv.Atoi(name); err == nil && number >= 1 && number <= len(guestSignals) {
			name = guestSignals[number-1]
		}
		if !slices.Contains(sendable, name) {
			return fmt.Errorf("cannot send %q; choose one of: %s", args[0], strings.Join(sendable, ", "))
		}
		return p.client.SignalProcess(ctx, p.sandbox, p.id, "SIG"+name)
	})
}

func (a *app) waitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "wait SANDBOX PROCESS", Short: "Wait for a process, and exit with its status", Args: arguments(2, 2),
		Annotations: map[string]string{runsCommand: "true"},
	}
	explain(cmd, "", "mayfly sandbox process wait work \"$id\" --timeout 10m")
	var millis int64
	addTimeout(cmd, &millis, api.MaxExecTimeout, "give up after this `duration`, with status 124, and leave it running")
	tree := cmd.Flags().Bool("tree", false, "wait for all that it started too")
	format := addOutput(cmd)
	return a.onProcess(cmd, func(ctx context.Context, p process, _ []string) error {
		if millis > 0 {
			var cancel func()
			ctx, cancel = context.WithTimeout(ctx, time.Duration(millis)*time.Millisecond)
			defer cancel()
		}
		ended, err := p.client.WaitProcess(ctx, p.sandbox, p.id, *tree)
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			warn("%s is still running", p.id)
			return exitStatus(exitTimedOut)
		}
		if err == nil && format.json {
			err = format.print(ended, nil)
		}
		if err != nil {
			return err
		}
		return processStatus(ended.ExitCode, ended.Signal, ended.OOMKilled)
	})
}
