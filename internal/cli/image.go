package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func (a *app) imageCommand() *cobra.Command {
	pull := a.fetchCommand("pull IMAGE", "Pull an image now, or ask its registry for a newer one, and print its name", pullImage)
	explain(pull, `IMAGE is a name such as python:3.13. Your Docker credentials for that registry are
sent to the server, which does not keep them.`,
		"mayfly image pull python:3.13-slim")
	load := a.fetchCommand("load FILE", "Load an image that 'docker save' wrote, and print the name to give --rootfs", a.loadArchive)
	explain(load, "FILE holds one image, and may be gzipped; - is stdin.", "docker save app | mayfly image load -")
	remove := &cobra.Command{Use: "rm IMAGE...", Short: "Remove images, and print their names", Args: arguments(1, -1)}
	explain(remove, `Sandboxes, snapshots and templates that were made from one are not affected. IMAGE
is a name from 'mayfly image list'.`,
		"mayfly image rm python:3.13-slim")
	remove.RunE = removeEach(a, remove, nameOfImage, func(ctx context.Context, c *client.Client, name string) (api.Image, error) {
		return api.Image{Name: name}, c.DeleteImage(ctx, name)
	})
	cmd := group("image", "Pull, load, list and remove container images", append(a.ImageCommands, a.listImagesCommand(), pull, load, remove)...)
	cmd.Long = cmd.Short + ".\n\n--rootfs pulls or loads one when it needs to. For a Dockerfile, see 'mayfly template'."
	return cmd
}

func nameOfImage(image api.Image) string { return image.Name }

func (a *app) fetchCommand(use, short string, fetch func(context.Context, *client.Client, string) (api.Image, error)) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: arguments(1, 1)}
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		image, err := fetch(ctx, c, args[0])
		if a.status.clear(); err != nil {
			return err
		}
		return format.print(image, func(t *table) { t.row(image.Name) })
	})
	return cmd
}

func (a *app) listImagesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the images that have been pulled or loaded, newest first", Args: arguments(0, 0)}
	explain(cmd, "For the built-in ones, see 'mayfly sandbox rootfs'.", "mayfly image list")
	quiet := cmd.Flags().BoolP("quiet", "q", false, "print only names")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		found, err := c.Images(ctx)
		if err != nil {
			return err
		}
		if *quiet {
			return printIDs(format, found, nameOfImage)
		}
		return format.print(found, func(t *table) {
			t.row("NAME", "IMAGE ID", "SIZE", "PULLED")
			for _, image := range found {
				t.row(image.Name, shortDigest(image.Digest), size(image.SizeBytes), localTime(&image.PulledAt))
			}
		})
	})
	return cmd
}

// shortDigest is as `docker images` shows it.
func shortDigest(digest string) string {
	const start, length = len("sha256:"), 12
	return digest[min(start, len(digest)):min(start+length, len(digest))]
}
