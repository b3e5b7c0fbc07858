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

// completeSandboxes has a shell offer names to each verb beneath cmd whose first argument is a sandbox.
func completeSandboxes(cmd *cobra.Command) *cobra.Command {
	if words := strings.Fields(cmd.Use); len(words) > 1 && strings.Trim(words[1], "[].") == "SANDBOX" {
		cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 && !strings.HasSuffix(words[1], "...") {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return liveNames(cmd.Context()), cobra.ShellCompDirectiveNoFileComp
		}
	}
	for _, verb := range cmd.Commands() {
		completeSandboxes(verb)
	}
	return cmd
}

// liveNames starts no daemon, and no ssh, which might ask for a password.
func liveNames(ctx context.Context) (names []string) {
	c, err := client.FromEnv()
	if err != nil || strings.HasPrefix(os.Getenv("MAYFLY_URL"), "ssh://") {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, completionWait)
	defer cancel()
	live, _ := c.List(ctx, client.ListOptions{Statuses: slices.DeleteFunc(api.Statuses(), api.Status.Ended), Limit: maxCompletions})
	for _, sb := range live {
		names = append(names, printable(sb.Name))
	}
	return names
}
