package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func (a *app) codeCommand() *cobra.Command {
	var request api.CodeRequest
	cmd := &cobra.Command{
		Use: "code SANDBOX [CODE]", Short: "Run Python in a sandbox's interpreter, which keeps its variables", Args: arguments(1, 2),
		Long: `Run Python in a sandbox's interpreter, whose variables last between calls and across
a fork. With no CODE it is read from stdin. The last expression's value is printed.
An exception gives status 1. Ctrl-C interrupts the code, and the variables stay.`,
		Example:     "  mayfly sandbox code work 'x = 6'\n  mayfly sandbox code work 'x * 7'",
		Annotations: map[string]string{runsCommand: "true"},
	}
	addTimeout(cmd, &request.TimeoutMS, api.MaxExecTimeout, "interrupt the code after this `duration` (default 1h)")
	figures := cmd.Flags().String("figures", "", "save plots as PNG files in this `directory`")
	reset := cmd.Flags().Bool("reset", false, "kill the interpreter first; with no CODE, do only that")
	interrupt := cmd.Flags().Bool("interrupt", false, "interrupt whatever code is running first; with no CODE, do only that")
	format := addOutput(cmd)
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, args []string) (err error) {
		if *reset {
			err = c.ResetCode(ctx, id)
		} else if *interrupt {
			_, err = c.InterruptCode(ctx, id)
		}
		if err != nil || (len(args) == 0 && (*reset || *interrupt)) {
			return err
		}
		if len(args) > 0 && args[0] != "-" {
			request.Code = args[0]
		} else if err := whileRunning(ctx, func() error {
			code, err := io.ReadAll(io.LimitReader(os.Stdin, api.MaxCodeBytes+1))
			request.Code = string(code)
			return err
		}); err != nil {
			return err
		}
		if *figures != "" {
			if err := os.MkdirAll(*figures, 0o777); err != nil {
				return err
			}
		}
		result, err := runCode(ctx, c, id, request)
		if err == nil {
			err = showCode(result, *figures, format)
		}
		return cmp.Or(context.Cause(ctx), err)
	})
	return cmd
}

// lastOutputWait is how long interrupted code has to answer with what it had printed.
const lastOutputWait = 3 * time.Second

func runCode(ctx context.Context, c *client.Client, id string, request api.CodeRequest) (api.CodeResult, error) {
	call, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer context.AfterFunc(ctx, func() {
		time.AfterFunc(lastOutputWait, hangUp)
		_, _ = c.InterruptCode(call, id) // hanging up interrupts it too
	})()
	return c.RunCode(call, id, request)
}

func showCode(result api.CodeResult, figures string, format *format) (err error) {
	if format.json {
		err = format.print(result, nil)
	} else {
		printCode(result, figures != "")
	}
	for i := 0; figures != "" && i < len(result.Figures); i++ {
		name := filepath.Join(figures, fmt.Sprintf("figure-%d-%d.png", result.ExecutionCount, i+1))
		if err = errors.Join(err, replaceName(name, result.Figures[i].PNG)); err == nil {
			warn("saved %s", name)
		}
	}
	switch {
	case err != nil:
		return err
	case result.TimedOut:
		warn("timed out; --timeout sets the limit")
		return exitStatus(exitTimedOut)
	case result.Error != nil:
		return exitStatus(exitFailure)
	}
	return nil
}

// replaceName never writes through a link, which a sync could have put there.
func replaceName(name string, data []byte) error {
	_ = os.Remove(name)
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

func printCode(result api.CodeResult, figuresSaved bool) {
	if died := result.Error != nil && result.Error.Name == api.InterpreterDied; result.StateLost && !died {
		warn("the interpreter had died, so this ran in a new one")
	}
	fmt.Print(result.Stdout)
	fmt.Fprint(os.Stderr, result.Stderr)
	if result.Value != nil {
		fmt.Println(printable(*result.Value))
	}
	if failure := result.Error; failure != nil && failure.Traceback != "" {
		fmt.Fprintln(os.Stderr, printable(strings.TrimRight(failure.Traceback, "\n")))
	} else if failure != nil {
		warn("%s", failure.Message)
	}
	if result.Truncated {
		warn("some of the result was over a limit, and was left out")
	}
	if len(result.Figures) > 0 && !figuresSaved {
		warn("it drew %s; --figures saves them", counted(len(result.Figures), "figure"))
	}
}
