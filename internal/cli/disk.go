package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

const keysUsage = "The credentials come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, which keeps\nthem out of the process list."

func (a *app) diskCommand() *cobra.Command {
	remove := &cobra.Command{Use: "rm DISK...", Short: "Unregister disks that no sandbox has, and print their ids; their buckets stay", Args: arguments(1, -1)}
	explain(remove, "", "mayfly sandbox disk rm data")
	remove.RunE = removeEach(a, remove, func(d api.Disk) string { return d.ID }, func(ctx context.Context, c *client.Client, arg string) (api.Disk, error) {
		d, err := c.Disk(ctx, arg)
		if err != nil {
			return d, err
		}
		return d, c.DeleteDisk(ctx, d.ID)
	})
	cmd := group("disk", "Mount S3 buckets in sandboxes", a.createDiskCommand(), a.listDisksCommand(), a.showDiskCommand(),
		a.attachDiskCommand(), a.detachDiskCommand(), a.rotateDiskCommand(), remove)
	cmd.Long = cmd.Short + ".\n\nA disk is a bucket that has been registered, with its credentials. Root in a\nsandbox can read the credentials of its disks."
	cmd.Example = "  mayfly sandbox disk create data --bucket results --endpoint https://s3.us-east-1.amazonaws.com\n" +
		"  mayfly run --disk data:/mnt/data -- cp /etc/os-release /mnt/data"
	return cmd
}

// printingDisk is for a verb that gives a disk credentials, and prints its id.
func (a *app) printingDisk(cmd *cobra.Command, act func(context.Context, *client.Client, string, api.DiskCredentials) (api.Disk, error)) *cobra.Command {
	format := addOutput(cmd)
	explain(cmd, keysUsage)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		keys := api.DiskCredentials{AccessKey: os.Getenv("AWS_ACCESS_KEY_ID"), SecretKey: os.Getenv("AWS_SECRET_ACCESS_KEY")}
		if keys.AccessKey == "" || keys.SecretKey == "" {
			return errors.New("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to the bucket's credentials (sudo drops them)")
		}
		d, err := act(ctx, c, args[0], keys)
		if err != nil {
			return err
		}
		return format.print(d, func(t *table) { t.row(d.ID) })
	})
	return cmd
}

func (a *app) createDiskCommand() *cobra.Command {
	var config api.DiskConfig
	cmd := &cobra.Command{Use: "create NAME --bucket BUCKET --endpoint URL", Short: "Register an existing S3 bucket as a disk, and print its id", Args: arguments(1, 1)}
	explain(cmd, "", "mayfly sandbox disk create data --bucket results --endpoint https://s3.example.com --path-style")
	flags := cmd.Flags()
	flags.StringVar(&config.Bucket, "bucket", "", "the bucket's `name`")
	flags.StringVar(&config.Endpoint, "endpoint", "", "its server's `URL`")
	flags.StringVar(&config.Region, "region", "", "its `region` (default us-east-1)")
	flags.BoolVar(&config.UsePathStyle, "path-style", false, "put the bucket in the URL's path, not its host; most servers other than Amazon's need this")
	_, _ = cmd.MarkFlagRequired("bucket"), cmd.MarkFlagRequired("endpoint") // they were just defined
	return a.printingDisk(cmd, func(ctx context.Context, c *client.Client, name string, keys api.DiskCredentials) (api.Disk, error) {
		return c.CreateDisk(ctx, api.DiskRequest{Name: name, Kind: api.DiskKindS3, Config: config, Credentials: keys})
	})
}

func (a *app) rotateDiskCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rotate DISK", Short: "Replace a disk's credentials, in the sandboxes that have it too", Args: arguments(1, 1)}
	explain(cmd, "", "mayfly sandbox disk rotate data")
	return a.printingDisk(cmd, func(ctx context.Context, c *client.Client, disk string, keys api.DiskCredentials) (api.Disk, error) {
		return c.RotateDisk(ctx, disk, keys)
	})
}

func (a *app) listDisksCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list [SANDBOX]", Aliases: []string{"ls"}, Short: "List disks, newest first, or a sandbox's mounts", Args: arguments(0, 1)}
	explain(cmd, "", "mayfly sandbox disk list", "mayfly sandbox disk list work")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		if len(args) > 0 {
			id, err := resolve(ctx, c, args[0])
			if err != nil {
				return err
			}
			return printMounts(ctx, c, format, id)
		}
		found, err := c.Disks(ctx)
		if err != nil {
			return err
		}
		return format.print(found, func(t *table) {
			t.row("ID", "NAME", "BUCKET", "ENDPOINT", "CREATED")
			for _, d := range found {
				t.row(d.ID, d.Name, d.Config.Bucket, d.Config.Endpoint, localTime(&d.CreatedAt))
			}
		})
	})
	return cmd
}

func printMounts(ctx context.Context, c *client.Client, format *format, id string) error {
	mounts, err := c.AttachedDisks(ctx, id)
	if err != nil {
		return err
	}
	return format.print(mounts, func(t *table) {
		t.row("PATH", "DISK", "SUB-PATH", "STATUS", "ERROR")
		for _, m := range mounts {
			t.row(m.MountPath, m.Name, m.SubPath, m.MountStatus, m.MountError)
		}
	})
}

func (a *app) showDiskCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show DISK", Aliases: []string{"get"}, Short: "Describe a disk", Args: arguments(1, 1)}
	explain(cmd, "", "mayfly sandbox disk show data")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		d, err := c.Disk(ctx, args[0])
		if err != nil {
			return err
		}
		return format.print(d, func(t *table) {
			t.fields([][2]string{
				{"id", d.ID}, {"name", d.Name}, {"bucket", d.Config.Bucket}, {"endpoint", d.Config.Endpoint}, {"region", d.Config.Region},
				{"path style", fmt.Sprint(d.Config.UsePathStyle)}, {"created", localTime(&d.CreatedAt)},
			})
		})
	})
	return cmd
}

func (a *app) attachDiskCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "attach SANDBOX DISK PATH", Short: "Mount a disk in a running sandbox, and print the sandbox's id", Args: arguments(3, 3)}
	explain(cmd, `PATH is absolute, and is made if need be. The sandbox's egress rules must allow
the bucket's endpoint.`,
		"mayfly sandbox disk attach work data /mnt/data --sub-path run-1")
	subPath := cmd.Flags().String("sub-path", "", "mount only this `prefix` of the bucket")
	format := addOutput(cmd)
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, args []string) error {
		attached, err := c.AttachDisk(ctx, id, api.DiskMount{DiskID: args[0], MountPath: args[1], SubPath: *subPath})
		if err == nil {
			err = a.awaitMounts(ctx, c, id, func(m api.AttachedDisk) bool { return m.MountPath == path.Clean(args[1]) })
		}
		if err != nil {
			return err
		}
		attached.MountStatus, attached.MountError = api.MountMounted, ""
		return format.print(attached, func(t *table) { t.row(id) })
	})
	return cmd
}

// awaitMounts returns once the chosen mounts of a running sandbox are made, or one has failed.
func (a *app) awaitMounts(ctx context.Context, c *client.Client, id string, chosen func(api.AttachedDisk) bool) error {
	defer a.status.clear()
	for {
		mounts, err := c.AttachedDisks(ctx, id)
		i := slices.IndexFunc(mounts, func(m api.AttachedDisk) bool { return chosen(m) && m.MountStatus != api.MountMounted })
		if i < 0 {
			return err
		}
		if m := mounts[i]; m.MountStatus == api.MountError {
			return fmt.Errorf("disk %s is not mounted at %s: %s", m.Name, m.MountPath, printable(m.MountError))
		}
		a.status.show("waiting for the mount at " + mounts[i].MountPath)
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (a *app) detachDiskCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "detach SANDBOX DISK [PATH]", Short: "Upload a disk's open files, and unmount it", Args: arguments(2, 3)}
	explain(cmd, "PATH is needed only if the disk is mounted at several. It prints the sandbox's id.", "mayfly sandbox disk detach work data")
	return a.changing(cmd, func(ctx context.Context, c *client.Client, id string, args []string) (api.Sandbox, error) {
		if err := c.DetachDisk(ctx, id, args[0], strings.Join(args[1:], "")); err != nil {
			return api.Sandbox{}, err
		}
		return c.Get(ctx, id)
	})
}

func addDisks(cmd *cobra.Command, into *[]api.DiskMount) {
	cmd.Flags().Func("disk", "mount a bucket from 'mayfly sandbox disk', as `DISK:/PATH`, or DISK/PREFIX:/PATH for a part of it (repeatable)", func(text string) error {
		source, at, found := strings.Cut(text, ":/")
		disk, subPath, _ := strings.Cut(source, "/")
		if !found || disk == "" {
			return errors.New("give it as DISK:/PATH, such as data:/mnt/data")
		}
		*into = append(*into, api.DiskMount{DiskID: disk, MountPath: "/" + at, SubPath: subPath})
		return nil
	})
}
