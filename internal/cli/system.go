package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func (a *app) systemCommand() *cobra.Command {
	return group("system", "Examine what the server stores; for operators", a.dfCommand(), a.verifyCommand())
}

func (a *app) dfCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "df", Short: "Show what takes the space in the server's data directory", Args: arguments(0, 0)}
	explain(cmd, `It lists each item, largest first, and then the sum for each kind. A base is the
snapshot of a booted image, from which sandboxes start. ALSO USED BY counts the
other items that need its memory. In a cluster it covers every host, and the free
space is their sum.`,
		"mayfly system df")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		usage, err := c.DiskUsage(ctx)
		if err != nil {
			return err
		}
		return format.print(usage, func(t *table) {
			counts, sizes := map[api.StoredKind]int{}, map[api.StoredKind]int64{}
			head := []any{"KIND", "SIZE", "ALSO USED BY", "NAME", "ID", "HOST"}
			inCluster := slices.ContainsFunc(usage.Items, func(item api.Usage) bool { return item.Host != "" })
			if !inCluster {
				head = head[:5]
			}
			t.row(head...)
			for _, item := range usage.Items {
				counts[item.Kind]++
				sizes[item.Kind] += item.Bytes
				t.row([]any{item.Kind, size(item.Bytes), item.SharedWith, item.Name, item.ID, item.Host}[:len(head)]...)
			}
			t.row()
			t.row("KIND", "SIZE", "COUNT")
			for _, kind := range slices.Sorted(maps.Keys(counts)) {
				t.row(kind, size(sizes[kind]), counts[kind])
			}
			if usage.Reflinks {
				t.row("in all", size(usage.TotalBytes), "at most: blocks that reflinks share count in each item")
			} else {
				t.row("in all", size(usage.TotalBytes))
			}
			if inCluster {
				t.row("free", size(usage.FreeBytes), "on all hosts together: any one may have much less")
			} else {
				t.row("free", size(usage.FreeBytes))
			}
		})
	})
	return cmd
}

func (a *app) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "verify", Short: "Read every snapshot and image, and report those that have been altered", Args: arguments(0, 0),
		Long: `Read every snapshot, paused sandbox and image, and compare it with its checksums.
It changes nothing. The exit status is 1 if any has been altered.`,
		Example: "  mayfly system verify",
	}
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		result, err := c.Verify(ctx)
		if err != nil {
			return err
		}
		err = format.print(result, func(t *table) {
			if len(result.Problems) == 0 {
				t.row(fmt.Sprintf("%d checked, and all are whole", result.Checked))
				return
			}
			t.row("KIND", "NAME", "ID", "DIRECTORY", "PROBLEM")
			for _, p := range result.Problems {
				t.row(p.Kind, p.Name, p.ID, p.Dir, p.Problem)
			}
		})
		if err == nil && len(result.Problems) > 0 {
			err = fmt.Errorf("%d of %d are not whole; put each back from a backup. If only its memory is damaged, --cold-boot on a resume or a create keeps its files. "+
				"One of the kind base is made again if you stop the server and delete its directory", len(result.Problems), result.Checked)
		}
		return err
	})
	return cmd
}
