package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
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
		build  recipe
	)
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command in a fresh microVM, and destroy it afterwards",
		Long: `Run a command in a fresh microVM, and destroy it afterwards.

Stdin, stdout, stderr, signals and the exit status are the command's. The status
is 124 after a timeout, 125 if Mayfly failed, 126 if the command could not be run
and 127 if it was not found. With --json, the output and the status are printed
as one object at the end.

With -f the image is built from a Dockerfile first, unless nothing has changed
since the last run. COMMAND then defaults to its ENTRYPOINT and CMD.`,
		Example: "  mayfly run -- uname -a\n  mayfly run --timeout 10s -- python3 - <script.py\n  mayfly run -f Dockerfile -- make test",
	}
	cmd.Flags().SetInterspersed(false)
	addCreateFlags(cmd, &create)
	addExecFlags(cmd, &exec)
	build.addFlags(cmd, "build the image from this `Dockerfile`")
	cmd.Flags().StringVar(&build.dir, "context", "", "with -f: the `directory` that COPY reads (default: the Dockerfile's)")
	cmd.Flags().StringArrayVar(&build.Egress, "build-egress", nil, "with -f: let the build's steps reach only what this `rule` allows (repeatable; default: those of --egress)")
	format := addOutput(cmd)
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		switch forBuild := []string{"file", "context", "build-arg", "build-egress", "target", "no-cache", "pull"}; {
		case build.file == "" && slices.ContainsFunc(forBuild, cmd.Flags().Changed):
			return usageError(cmd, errors.New("a flag for a build needs -f, and the name of a Dockerfile"))
		case build.file == "":
			return arguments(1, -1)(cmd, args)
		case create.Rootfs != "" || create.SnapshotID != "":
			return usageError(cmd, errors.New("give only one of -f, --rootfs and --snapshot"))
		}
		if build.Shape = create.Shape; build.Egress == nil {
			build.Egress = create.Egress
		}
		return build.load()
	}
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		if build.file != "" {
			template, err := a.buildOnce(ctx, c, &build)
			if err != nil {
				return err
			}
			if create.Rootfs = template.Name; len(args) == 0 {
				args = template.Command
			}
			if len(args) == 0 {
				return usageError(cmd, errors.New("the image has no ENTRYPOINT or CMD, so give a command"))
			}
		}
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
func (a *app) create(ctx context.Context, c *client.Client, request api.CreateRequest) (_ api.Sandbox, err error) {
	defer a.status.clear()
	if request.Rootfs, request.RegistryAuth, err = a.findRootfs(ctx, c, request.Rootfs); err != nil {
		return api.Sandbox{}, err
	}
	patient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(cleanupWait, cancel) })()
	c.OnWait = func(status string) {
		if a.status.show(status); ctx.Err() != nil {
			cancel()
		}
	}
	sb, err := c.Create(patient, request)
	if err != nil {
		return sb, err
	}
	if len(request.Disks) > 0 {
		err = a.awaitMounts(ctx, c, sb.ID, func(api.AttachedDisk) bool { return true })
	}
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		discard(ctx, c, sb.ID)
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
