package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func (a *app) snapshotCommand() *cobra.Command {
	remove := &cobra.Command{Use: "rm SNAPSHOT...", Short: "Delete snapshots, and print their ids", Args: arguments(1, -1)}
	explain(remove, "Sandboxes that were started from them are not affected.", "mayfly sandbox snapshot rm ready")
	remove.RunE = removeEach(a, remove, idOfSnapshot, func(ctx context.Context, c *client.Client, arg string) (api.Snapshot, error) {
		return c.DeleteSnapshot(ctx, arg)
	})
	cmd := group("snapshot", "Save a sandbox's state, to create others from or to roll back to",
		a.createSnapshotCommand(), a.listSnapshotsCommand(), a.getSnapshotCommand(), remove)
	cmd.Example = "  mayfly sandbox snapshot create work --name ready\n  mayfly run --snapshot ready -- make test\n  mayfly sandbox rollback work ready"
	return cmd
}

func idOfSnapshot(snap api.Snapshot) string { return snap.ID }

func (a *app) createSnapshotCommand() *cobra.Command {
	var request api.SnapshotRequest
	cmd := &cobra.Command{Use: "create SANDBOX", Short: "Take a snapshot of a running or paused sandbox, and print its id", Args: arguments(1, 1)}
	explain(cmd, `The snapshot outlives the sandbox. Give it to --snapshot to start others from it,
or to 'mayfly sandbox rollback'. Those from a full snapshot have the same shape;
those from a disk snapshot may have any.`,
		"mayfly sandbox snapshot create work --name ready", "mayfly run --snapshot ready -- make test")
	cmd.Flags().StringVar((*string)(&request.Type), "type", string(api.SnapshotFull), "its `type`: full (memory, processes and disk), or disk (files only)")
	cmd.Flags().StringVar(&request.Name, "name", "", "a `name`, to use in place of its id")
	format := addOutput(cmd)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if request.Type != api.SnapshotFull && request.Type != api.SnapshotDisk {
			return usageError(cmd, errors.New("--type must be one of full, disk"))
		}
		return nil
	}
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, _ []string) error {
		snap, err := c.CreateSnapshot(ctx, id, request)
		if err != nil {
			return err
		}
		return format.print(snap, func(t *table) { t.row(snap.ID) })
	})
	return cmd
}

func (a *app) listSnapshotsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list [SANDBOX]", Aliases: []string{"ls"}, Short: "List snapshots, or those of one sandbox, newest first", Args: arguments(0, 1)}
	explain(cmd, "", "mayfly sandbox snapshot list work")
	quiet := cmd.Flags().BoolP("quiet", "q", false, "print only ids")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
		var of string
		if len(args) > 0 {
			if of, err = resolve(ctx, c, args[0]); err != nil {
				return err
			}
		}
		found, err := c.Snapshots(ctx, of)
		if err != nil {
			return err
		}
		if *quiet {
			return printIDs(format, found, idOfSnapshot)
		}
		return format.print(found, func(t *table) {
			t.row("ID", "NAME", "TYPE", "STATUS", "SHAPE", "SIZE", "CREATED")
			for _, snap := range found {
				t.row(snap.ID, snap.Name, snap.Type, string(snap.Status)+inBucket(snap.Durable), snap.Shape, size(snap.SizeBytes), localTime(&snap.CreatedAt))
			}
		})
	})
	return cmd
}

func (a *app) getSnapshotCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "get SNAPSHOT", Aliases: []string{"show"}, Short: "Describe a snapshot", Args: arguments(1, 1)}
	explain(cmd, "", "mayfly sandbox snapshot get ready")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		snap, err := c.Snapshot(ctx, args[0])
		if err != nil {
			return err
		}
		return format.print(snap, func(t *table) {
			t.fields([][2]string{
				{"id", snap.ID}, {"name", snap.Name}, {"type", string(snap.Type)}, {"status", string(snap.Status)}, {"taken of", snap.SandboxID},
				{"shape", describeShape(snap.Shape, snap.VCPU, snap.MemMiB, snap.DiskMiB)}, {"rootfs", snap.Rootfs},
				{"size", size(snap.SizeBytes)}, {"created", localTime(&snap.CreatedAt)},
			})
		})
	})
	return cmd
}
