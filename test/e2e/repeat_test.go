//go:build linux

package e2e

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
)

func TestARepeatedCreateOrForkMakesNothingMore(t *testing.T) {
	t.Parallel()
	s := clientServer(t)
	request := api.CreateRequest{Name: "once", Envs: map[string]string{"A": "1"}, IdempotencyKey: "key 1"}
	refusedFirst := request
	refusedFirst.Egress = []string{"@nothing"}
	_, err := s.Client.Create(t.Context(), refusedFirst)
	refused(t, err, api.ReasonInvalid) // which leaves the key unused

	var (
		all  [4]api.Sandbox
		errs [4]error
		wg   sync.WaitGroup
	)
	for i := range all {
		wg.Go(func() { all[i], errs[i] = s.Client.Create(t.Context(), request) })
	}
	wg.Wait()
	for i, sb := range all {
		check(t, errs[i])
		equal(t, "one of four at once", sb.ID+" "+string(sb.Status), all[0].ID+" running")
	}
	source := all[0].ID

	fork := api.ForkRequest{Count: 2, StartPaused: true, IdempotencyKey: "key 2"}
	children, err := s.Client.Fork(t.Context(), source, fork)
	check(t, err)
	s.Kill()
	check(t, s.Start("--pool-max", "0"))
	again, err := s.Client.Fork(t.Context(), source, fork)
	check(t, err)
	equal(t, "the children, after a crash", encode(again), encode(children))

	other := request
	other.Envs = map[string]string{"A": "2"}
	_, err = s.Client.Create(t.Context(), other)
	contains(t, "another request", refused(t, err, api.ReasonConflict).Message, "Idempotency-Key", source)
	_, err = s.Client.Fork(t.Context(), children[0].ID, fork)
	refused(t, err, api.ReasonConflict)
	for _, key := range []string{strings.Repeat("k", api.MaxIdempotencyKeyBytes+1), "clé"} {
		_, err = s.Client.Create(t.Context(), api.CreateRequest{IdempotencyKey: key})
		contains(t, "a bad key", refused(t, err, api.ReasonInvalid).Message, "255 printable")
	}

	_, err = s.Client.Destroy(t.Context(), source)
	check(t, err)
	late, err := s.Client.Create(t.Context(), request)
	check(t, err)
	equal(t, "a late repeat", late.ID+" "+string(late.Status), source+" destroyed")
	who, err := s.Client.Whoami(t.Context())
	check(t, err)
	equal(t, "sandboxes ever", who.Stats.Total, 3)
}

// A create that the daemon's death cut short has made nothing that its caller could use.
func TestARepeatAfterACrashGivesOneSandbox(t *testing.T) {
	t.Parallel()
	s := clientServer(t)
	check(t, os.WriteFile(s.CrashFile(), []byte("2"), 0o600))
	request := api.CreateRequest{Name: "once", IdempotencyKey: "key"}
	if _, err := s.Client.Create(t.Context(), request); err == nil {
		t.Fatal("the daemon outlived its crash point")
	}
	s.Kill()
	contains(t, "where it died", readFile(t, s.CrashFile()), "after a commit")
	check(t, os.Remove(s.CrashFile()))
	check(t, s.Start("--pool-max", "0"))
	equal(t, "its name", createOn(t, s, request).sh("hostname"), "once")
	who, err := s.Client.Whoami(t.Context())
	check(t, err)
	equal(t, "sandboxes", who.Stats, api.SandboxStats{Running: 1, Total: 2})
}
