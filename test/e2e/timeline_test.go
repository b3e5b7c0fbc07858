//go:build linux

package e2e

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func TestTimeline(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	_, ann := newAccount(t, srv, api.AccountRequest{ID: "ann"})
	b := createOn(t, ann, api.CreateRequest{Egress: []string{"@none"}})
	b.exec(script("sleep 0.3; exit 3"))
	b.exec(api.ExecRequest{Cmd: "sleep", Args: []string{"99"}, TimeoutMS: 100})
	b.exec(api.ExecRequest{Cmd: "no-such"})
	must(ann.Client.Upload(ctx, b.ID, "/root/a", strings.NewReader("12345"), client.CreateOptions{}))(t)
	file := must(ann.Client.Download(ctx, b.ID, "/root/a"))(t)
	must(io.ReadAll(file))(t)
	check(t, file.Close())
	must(ann.Client.WaitProcess(ctx, b.ID, b.background("exit 4").id, false))(t)
	lines := func() (text string) {
		for _, e := range wholeFeed(t, func(part client.Part) (api.Feed[api.Event], error) { return ann.Client.Timeline(ctx, b.ID, part) }) {
			text += strings.TrimSpace(fmt.Sprint(cmp.Or(string(e.Status), string(e.Kind)), " ", e.Subject, " ", e.Result(func(n int64) string { return fmt.Sprint(n, " B") }))) + "\n"
			if e.ExitCode != nil && *e.ExitCode == 3 && *e.DurationMS < 300 {
				t.Errorf("it took %v ms", *e.DurationMS)
			}
		}
		return text
	}
	eventually(t, "the process's end", func() bool { return strings.Contains(lines(), "exit 4' exit 4") })
	b.exec(script(": </dev/tcp/" + ipA + "/5432"))
	eventually(t, "the denial", func() bool { return strings.Contains(lines(), "denied") })
	child := b.fork(api.ForkRequest{StartPaused: true})[0]
	grandchild := child.fork(api.ForkRequest{StartPaused: true})[0]
	b.pause()
	b.destroy()
	if got, want := lines(), `creating
running
command bash -c 'sleep 0.3; exit 3' exit 3
command sleep 99 timed out
command no-such ENOENT
upload /root/a 5 B
download /root/a 5 B
process sh -c 'exit 4' exit 4
command bash -c ': </dev/tcp/203.0.113.10/5432' exit 1
denied 203.0.113.10:5432 (tcp) no rule allows it
pausing
paused
destroying
destroyed
`; got != want {
		t.Errorf("the timeline is:\n%s", got)
	}
	contains(t, "the CLI's", newCLI(t, "sandbox", "timeline", b.ID).env("MAYFLY_API_KEY="+ann.Key).run().ok(t), "exit 3", "203.0.113.10:5432")

	var family []string
	for _, one := range must(ann.Client.ForkTree(ctx, child.ID))(t).Sandboxes {
		family = append(family, one.ForkedFrom+">"+one.ID)
	}
	equal(t, "the tree of forks", strings.Join(family, " "), fmt.Sprintf(">%s %[1]s>%s %[2]s>%s", b.ID, child.ID, grandchild.ID))
	metrics := must(ann.Client.Metrics(ctx, api.Period{}))(t)
	equal(t, "the account's metrics", fmt.Sprint(metrics.Current[api.StatusPaused], metrics.Window.Spawned, metrics.Window.Destroyed, metrics.Window.LifetimeSeconds),
		fmt.Sprint(2, 3, 1, b.refresh().RunningSeconds))
}
