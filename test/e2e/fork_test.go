//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
)

// mappedMemory is the file that a sandbox's monitor maps.
func (b box) mappedMemory() os.FileInfo {
	b.t.Helper()
	pid, _, err := b.server.MonitorOf(b.ID)
	check(b.t, err)
	info, err := os.Stat(filepath.Join("/proc", fmt.Sprint(pid), "root/memory"))
	check(b.t, err)
	return info
}

func TestEightForksOfARunningSandbox(t *testing.T) {
	parent := newWitness(createOn(t, srv, api.CreateRequest{Envs: map[string]string{"A": "b"}, Labels: map[string]string{"c": "d"}}))
	// A process that is already running reads as fast as it can. What it gets just
	// after the fork must differ too, not only what new commands do.
	parent.sh(`python3 -S -c '
import os
name = os.uname()[1]
if not os.fork():
    while True:
        last = os.urandom(16).hex()
        if os.uname()[1] != name or os.path.exists("/stop"):
            open("/dev/shm/first", "w").write(os.urandom(16).hex())
            break' >/dev/null 2>&1`)
	stream := parent.start(script("until [ -e /stop ]; do sleep 0.2; done; echo whole"))
	pid, _, err := srv.MonitorOf(parent.ID)
	check(t, err)

	children := parent.forks(api.ForkRequest{Count: 8})
	equal(t, "children", len(children), 8)
	parent.hasTheTime()
	parent.sh("touch /stop")
	<-stream.done
	equal(t, "the parent's stream", fmt.Sprint(stream.out.String(), stream.err), "whole\n<nil>")
	after, _, err := srv.MonitorOf(parent.ID)
	equal(t, "the parent's monitor", fmt.Sprint(after, err), fmt.Sprint(pid, nil))
	equal(t, "the parent's history", history(t, srv, parent.ID), "creating,running")
	parent.testify()
	parent.destroy()

	eventually(t, "df to show their memory once", func() bool {
		usage, err := srv.Client.DiskUsage(t.Context())
		return err == nil && slices.ContainsFunc(usage.Items, func(u api.Usage) bool {
			return u.Kind == api.StoredShared && u.SharedWith == 8 && u.Bytes > 50<<20
		})
	})
	random := map[string]bool{}
	for _, child := range children {
		child.hasTheTime()
		for value := range strings.FieldsSeq(child.sh("od -An -N16 -tx8 /dev/urandom | tr -d ' '; until [ -s /dev/shm/first ]; do sleep 0.1; done; cat /dev/shm/first; touch /stop")) {
			random[value] = true
		}
		equal(t, "it shares memory", os.SameFile(child.mappedMemory(), children[0].mappedMemory()), true)
		equal(t, "what it inherits", fmt.Sprint(child.Status, child.Envs, child.Labels), "running[A] map[c:d]")
		child.testify()
	}
	equal(t, "distinct random values", len(random), 16)
	for _, child := range children {
		child.testify() // each has only its own lines
	}
	equal(t, "its files", children[0].sh("echo $A $(cat /etc/hostname) $(getent hosts 127.0.1.1)"), fmt.Sprintf("b %s 127.0.1.1 %[1]s", children[0].Name))
}

func TestForksThatStartPaused(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--pool-max", "0")
	parent := newWitness(createOn(t, s, api.CreateRequest{
		Envs: map[string]string{"A": "b"}, Labels: map[string]string{"c": "d"}, Lifetime: api.Lifetime{TimeoutMinutes: 30, AutoPauseAfterSeconds: 999},
	}))
	children := parent.forks(api.ForkRequest{
		Count: 3, StartPaused: true, Envs: map[string]string{"X": "y"}, Labels: map[string]string{"e": "f"}, AutoPauseAfterSeconds: new(0),
	})
	equal(t, "its history", history(t, s, children[0].ID), "forking,paused")
	equal(t, "what it has", fmt.Sprint(children[0].Labels, children[0].Lifetime), "map[c:d e:f] {30 false 0 0}")
	equal(t, "it expires after its parent", children[0].ExpiresAt.After(parent.ExpiresAt.Time), true)
	equal(t, "states on disk", len(parent.savedStates()), 1)
	parent.destroy()
	children[0].destroy()

	grandchild := children[1].forks(api.ForkRequest{Name: "named", AddEnvs: map[string]string{"Z": "z"}})[0]
	equal(t, "a paused source", children[1].isTrue(), api.StatusPaused)
	for _, w := range []*witness{children[1], children[2]} {
		w.resume()
		w.testify()
	}
	grandchild.testify()
	equal(t, "env", grandchild.sh("echo $HOSTNAME $A$X$Z"), "named yz")
	eventually(t, "the state to be collected", func() bool { return len(parent.savedStates()) == 0 })
}

func TestAForkMakesAllItsChildrenOrNone(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--pool-max", "0", "--max-sandboxes", "3")
	parent := createOn(t, s, api.CreateRequest{})
	got := send(t, s, "POST", parent.path("/fork"), `{"count":3}`)
	equal(t, "status", got.status, http.StatusServiceUnavailable)
	contains(t, "remedy", got.body, "--max-sandboxes")

	// Here the room goes while the parent is being captured.
	parent.sh(`mkdir -p /etc/mayfly/pre-pause.d; cd $_; printf '#!/bin/sh\ntouch /began; until [ -e /go ]; do sleep 0.1; done\n' >wait; chmod +x wait`)
	failed := make(chan error)
	go func() {
		_, err := s.Client.Fork(t.Context(), parent.ID, api.ForkRequest{Count: 2})
		failed <- err
	}()
	eventually(t, "the fork", func() bool { _, err := s.Client.Stat(t.Context(), parent.ID, "/began"); return err == nil })
	rival := createOn(t, s, api.CreateRequest{})
	parent.sh("touch /go")
	refused(t, <-failed, api.ReasonNoCapacity)
	who, err := s.Client.Whoami(t.Context())
	check(t, err)
	equal(t, "records", who.Stats, api.SandboxStats{Running: 2, Total: 2})
	equal(t, "VMs", len(s.Monitors()), 2)

	// A paused sandbox takes no room, and needs some to resume.
	rival.pause()
	parent.fork(api.ForkRequest{Count: 2})
	_, err = s.Client.Resume(t.Context(), rival.ID, api.ResumeRequest{})
	refused(t, err, api.ReasonNoCapacity)
	equal(t, "after the refusal", rival.isTrue(), api.StatusPaused)
}

// A command may be at any point of starting when its sandbox is frozen.
func TestForksAmongStartingCommands(t *testing.T) {
	t.Parallel()
	b, done := newBox(t), make(chan struct{})
	var commands sync.WaitGroup
	for range 3 {
		commands.Go(func() {
			for {
				if out, err := srv.Client.Exec(t.Context(), b.ID, api.ExecRequest{Cmd: "true"}); err != nil || out.Result.ExitCode != 0 {
					t.Errorf("a command: %+v, %v", out, err)
					return
				}
				select {
				case <-done:
					return
				default:
				}
			}
		})
	}
	defer commands.Wait()
	defer close(done)
	for range times(3, 30) {
		child := b.fork(api.ForkRequest{})[0]
		equal(t, "the copy", child.sh("echo works"), "works")
		child.destroy()
	}
}
