package cli

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

const (
	completionWait = 2 * time.Second
	maxCompletions = 500
)

// A lister asks the server for what a shell may offer. One that fails offers nothing.
type lister func(context.Context, *client.Client) []string

// addCompletions has a shell offer the server's sandboxes, shapes and images to each verb beneath cmd that takes one.
func addCompletions(cmd *cobra.Command) {
	if words := strings.Fields(cmd.Use); len(words) > 1 && strings.Trim(words[1], "[].") == "SANDBOX" {
		cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 && !strings.HasSuffix(words[1], "...") {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return offer(liveNames, cobra.ShellCompDirectiveNoFileComp)(cmd, args, typed)
		}
	}
	// Each fails where the verb has no such flag. A --rootfs may also be a file.
	_ = cmd.RegisterFlagCompletionFunc("shape", offer(shapeNames, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("rootfs", offer(rootfsNames, cobra.ShellCompDirectiveDefault))
	for _, verb := range cmd.Commands() {
		addCompletions(verb)
	}
}

// offer starts no daemon, and no ssh, which might ask for a password.
func offer(list lister, directive cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		c, err := client.FromEnv()
		if err != nil || strings.HasPrefix(os.Getenv("MAYFLY_URL"), "ssh://") {
			return nil, directive
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionWait)
		defer cancel()
		for _, name := range list(ctx, c) {
			if strings.HasPrefix(name, typed) { // shells turn to files only when nothing is offered
				names = append(names, printable(name))
			}
		}
		return names, directive
	}
}

func liveNames(ctx context.Context, c *client.Client) (names []string) {
	live, _ := c.List(ctx, client.ListOptions{Statuses: slices.DeleteFunc(api.Statuses(), api.Status.Ended), Limit: maxCompletions})
	for _, sb := range live {
		names = append(names, sb.Name)
	}
	return names
}

func shapeNames(ctx context.Context, c *client.Client) (names []string) {
	shapes, _ := c.Shapes(ctx)
	for _, shape := range shapes {
		names = append(names, shape.ID)
	}
	return names
}

func rootfsNames(ctx context.Context, c *client.Client) (names []string) {
	catalog, _ := c.Rootfs(ctx)
	for _, entry := range catalog.Entries {
		names = append(names, entry.Name)
	}
	templates, _ := c.Templates(ctx)
	for _, template := range templates {
		if template.Status == api.TemplateReady {
			names = append(names, template.Name)
		}
	}
	images, _ := c.Images(ctx)
	for _, image := range images {
		names = append(names, image.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
