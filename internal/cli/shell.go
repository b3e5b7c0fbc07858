package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func (a *app) shellCommand() *cobra.Command {
	var request api.ProcessRequest
	cmd := &cobra.Command{
		Use: "shell SANDBOX [flags] [-- COMMAND [ARG...]]", Short: "Open a terminal in a sandbox", Args: commandAfterDash(1),
		Long: `Open a terminal in a sandbox, with a login shell or COMMAND. The exit status is
that program's. Leaving hangs it up; 'mayfly sandbox process shell' gives one that
stays. To leave a sandbox that has stopped answering, type ` + escapeHelp + ".",
		Example: "  mayfly sandbox shell work\n  mayfly sandbox shell work -- python3",
	}
	addProcessFlags(cmd, &request)
	overSSH := cmd.Flags().Bool("ssh", false, "use OpenSSH's ssh, as root unless --user says otherwise")
	identity := cmd.Flags().StringP("identity", "i", "", "with --ssh: the private key's `file`, for a sandbox that has keys")
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, args []string) error {
		if !*overSSH && *identity == "" {
			return shell(ctx, c, id, withCommand(request, args))
		}
		if request.Cwd != "" || request.Env != nil {
			return usageError(cmd, errors.New("--cwd and --env do not go with --ssh"))
		}
		return runSSH(id, request.User, *identity, args)
	})
	return cmd
}

func shell(ctx context.Context, c *client.Client, id string, request api.ProcessRequest) error {
	wantTerminal(&request)
	remote, err := c.Shell(ctx, id, request)
	if err != nil {
		return startFailure(err, request.Cmd)
	}
	defer remote.Close()
	err = remoteTerminal{resize: remote.Resize, write: func(typed []byte) error {
		_, err := remote.Write(typed)
		return err
	}}.drive(ctx, func(ctx context.Context) error {
		defer context.AfterFunc(ctx, func() { _ = remote.Close() })()
		_, err := io.Copy(os.Stdout, remote)
		return err
	})
	if errors.Is(err, errEscaped) {
		return signalStatus("SIGHUP")
	}
	process, getErr := c.Process(ctx, id, remote.ProcessID)
	if getErr == nil && process.LeaderExited {
		return processStatus(process.ExitCode, process.Signal, process.OOMKilled)
	}
	return fmt.Errorf("the connection was lost (%w); if the shell is still there, `mayfly sandbox process attach %s %s` goes back to it",
		cmp.Or(getErr, err, io.ErrUnexpectedEOF), id, remote.ProcessID)
}
