package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

const (
	// cleanupWait bounds what the CLI still does after it has been interrupted.
	cleanupWait = 30 * time.Second
	// orphanSeconds is how long the sandbox of a `mayfly run` that was killed outlasts it.
	orphanSeconds = 10
)

func (a *app) runCommand() *cobra.Command {
	var (
		create = api.CreateRequest{Lifetime: api.Lifetime{DestroyAfterIdleSeconds: orphanSeconds}}
		exec   api.ExecRequest
	)
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command in a fresh microVM, and destroy it afterwards",
		Long: `Run a command in a fresh microVM, and destroy it afterwards.

Stdin, stdout, stderr, signals and the exit status are the command's. The status
is 124 after a timeout, 125 if Mayfly failed, 126 if the command could not be run
and 127 if it was not found.`,
		Example: "  mayfly run -- uname -a\n  mayfly run --timeout 10s -- python3 - <script.py",
		Args:    arguments(1, -1),
	}
	cmd.Flags().SetInterspersed(false)
	addCreateFlags(cmd, &create)
	addExecFlags(cmd, &exec)
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		sb, err := a.create(ctx, c, create)
		if err != nil {
			return err
		}
		defer discard(ctx, c, sb.ID)
		exec.Cmd, exec.Args = args[0], args[1:]
		return attach(ctx, c, sb.ID, exec, format)
	})
	return cmd
}

// create makes a sandbox. An interruption stops the wait for an image at once,
// but lets a request in flight finish: the sandbox's id would be lost with it.
func (a *app) create(ctx context.Context, c *client.Client, request api.CreateRequest) (api.Sandbox, error) {
	defer a.status.clear()
	patient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(cleanupWait, cancel) })()
	c.OnWait = func(status string) {
		if a.status.show(status); ctx.Err() != nil {
			cancel()
		}
	}
	sb, err := c.Create(patient, request)
	if err == nil && ctx.Err() != nil {
		discard(ctx, c, sb.ID)
		return sb, context.Cause(ctx)
	}
	return sb, err
}

func discard(ctx context.Context, c *client.Client, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupWait)
	defer cancel()
	if _, err := c.Destroy(ctx, id); err != nil {
		warn("the sandbox may be left over (%v); remove it with: mayfly sandbox rm %s", err, id)
	}
}
