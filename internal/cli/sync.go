package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/treesync"
)

const (
	// watchPause is the least time between passes. A large tree gets more, so that watching stays cheap.
	watchPause, maxWatchPause = 300 * time.Millisecond, 3 * time.Second
	// maxNamed is how many of a pass's paths get a line each.
	maxNamed = 20
)

func (a *app) syncCommand() *cobra.Command {
	config := treesync.Config{Settle: treesync.DefaultSettle}
	cmd := &cobra.Command{
		Use: "sync SANDBOX LOCAL REMOTE", Short: "Sync a local directory with one in a sandbox, both ways", Args: arguments(3, 3),
		Long: `Sync the directory LOCAL with the sandbox's directory REMOTE, both ways: once, or
with --watch until interrupted. What .gitignore names, and .git, are left alone.
Modes and symbolic links are kept.

If both sides changed a file, yours keeps its name, and the sandbox's is kept beside
it as NAME.conflict-XXXXXXXX. What one side deletes, the other does. But if the
sandbox has lost all its files, or more than half and more than 10, they are put back.`,
		Example: "  mayfly sandbox sync work . /workspace --watch",
	}
	watch := cmd.Flags().Bool("watch", false, "keep syncing until interrupted")
	user := cmd.Flags().StringP("user", "u", "", "act in the sandbox as this `user` or user:group (default: the image's USER, or root)")
	cmd.Flags().StringArrayVar(&config.Exclude, "exclude", nil, "leave this alone too: a `pattern`, as in .gitignore (repeatable)")
	cmd.Flags().BoolVar(&config.Reset, "reset", false, "forget earlier syncs: delete nothing, and keep both versions of what differs")
	format := addOutput(cmd)
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, args []string) error {
		if args[0] == "" || args[1] == "" { // as from an unset variable
			return usageError(cmd, errors.New("LOCAL and REMOTE must not be empty"))
		}
		if strings.HasPrefix(args[1], "~") {
			return usageError(cmd, errors.New("~ is not expanded in REMOTE; write the path out, as in /root/project"))
		}
		_, missing := os.Lstat(args[0])
		cache, err := os.UserCacheDir()
		if err != nil {
			return fmt.Errorf("find a place for the sync's state: %w", err)
		}
		config.Dir, config.StateDir, config.Peer = args[0], filepath.Join(cache, "mayfly", "sync"), id+":"+path.Clean(args[1])
		config.Send = func(ctx context.Context, tree string, round io.Reader) (io.ReadCloser, error) {
			return c.SyncRound(ctx, id, args[1], *user, tree, round)
		}
		session, err := treesync.Open(config)
		if err != nil {
			return err
		}
		defer session.Close()
		printer := &syncPrinter{json: format.json}
		report, err := session.Sync(ctx)
		if missing != nil && (err == nil || os.Remove(args[0]) != nil) {
			warn("created %s", args[0])
		}
		if printer.print(report, err == nil); err == nil && *watch {
			return watchSync(ctx, c, id, session, printer)
		}
		if err == nil && len(report.Failed) > 0 {
			return exitStatus(exitFailure)
		}
		return err
	})
	return cmd
}

// watchSync waits out a pause or a restart, and ends with the sandbox.
func watchSync(ctx context.Context, c *client.Client, id string, session *treesync.Session, printer *syncPrinter) error {
	for pause, trouble := watchPause, ""; ; {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		began := time.Now()
		report, err := session.Sync(ctx)
		printer.print(report, err == nil && trouble != "")
		if pause = min(max(watchPause, 3*time.Since(began)), maxWatchPause); err == nil || ctx.Err() != nil {
			trouble = ""
			continue
		}
		if isGone(ctx, c, id) {
			return fmt.Errorf("%w; the local files stay as they are", err)
		}
		// The first failure may be only that the sandbox is ending, which the next says better.
		if pause = maxWatchPause; trouble == "" && api.ReasonOf(err) == "" {
			trouble, pause = "unsaid", watchPause
		} else if err.Error() != trouble {
			trouble = err.Error()
			warn("%s (the sync will keep trying)", trouble)
		}
	}
}

// isGone reports whether it is no use to wait for a sandbox.
func isGone(ctx context.Context, c *client.Client, id string) bool {
	sb, err := c.Get(ctx, id)
	return sb.Status.Ended() || slices.Contains([]api.Reason{api.ReasonNotFound, api.ReasonUnauthorized}, api.ReasonOf(err))
}

// syncPrinter says each thing once, for as long as it stays true.
type syncPrinter struct {
	json bool
	said []string
}

func (p *syncPrinter) print(r treesync.Report, always bool) {
	var lasting, news []string
	for _, name := range slices.Sorted(maps.Keys(r.Failed)) {
		lasting = append(lasting, fmt.Sprintf("%q was not synced: %s", name, r.Failed[name]))
	}
	for _, name := range r.Held {
		lasting = append(lasting, fmt.Sprintf("%q is left alone: only the sandbox's change to .gitignore stopped ignoring it (--reset syncs it)", name))
	}
	if r.WentBack {
		news = append(news, "the sandbox has been rolled back or booted afresh, so nothing is deleted or overwritten this time")
	}
	if r.RestoredThere > 0 {
		news = append(news, fmt.Sprintf("the sandbox had lost most of its files, so %d went back to it; if you meant to delete them, do it here", r.RestoredThere))
	}
	if r.RestoredHere > 0 {
		news = append(news, fmt.Sprintf("the local directory had been emptied, so %s came back; if you meant to delete them, do it on both sides", counted(r.RestoredHere, "file")))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Conflicts)) {
		news = append(news, fmt.Sprintf("conflict: both sides changed %q; the sandbox's version is now %q", name, r.Conflicts[name]))
	}
	if !slices.Equal(lasting, p.said) {
		news, p.said = append(news, lasting...), lasting
	}
	for _, name := range r.Deleted {
		news = append(news, fmt.Sprintf("deleted %q, as the sandbox had", name))
	}
	for _, line := range news[:min(len(news), maxNamed)] {
		warn("%s", line)
	}
	if len(news) > maxNamed {
		warn("and %d more; --json lists them", len(news)-maxNamed)
	}

	var done []string
	for i, count := range []int{r.Sent, r.Received, r.DeletedThere, r.DeletedHere} {
		if count > 0 {
			done = append(done, fmt.Sprintf([]string{"sent %s", "received %s", "deleted %s in the sandbox", "deleted %s here"}[i], counted(count, "file")))
		}
	}
	switch {
	case len(done)+len(news) == 0 && !always:
	case p.json:
		_ = json.NewEncoder(os.Stdout).Encode(r)
	case len(done) > 0:
		fmt.Println(strings.Join(done, ", "))
	case always && len(r.Failed) == 0:
		fmt.Println("up to date")
	}
}
