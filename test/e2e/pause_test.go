//go:build linux

package e2e

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
)

// aboutTheHost is what QEMU says as it starts on a KVM that has few cores, or lacks a CPU flag.
var aboutTheHost = regexp.MustCompile(`.*warning: (.* exceeds the recommended cpus|host doesn't support requested feature).*\n?`)

func TestPauseCyclesAndAForkChain(t *testing.T) {
	t.Parallel()
	shapes := map[string]string{api.DefaultShape: "1"}
	if !sliced() {
		shapes["s-2vcpu-2gb"] = "2"
	}
	for shape, cpus := range shapes {
		t.Run(shape, func(t *testing.T) {
			t.Parallel()
			w := newWitness(createOn(t, srv, api.CreateRequest{Shape: shape, Envs: map[string]string{"KEPT": "yes"}}))
			equal(t, "vCPUs", w.sh("nproc"), cpus)
			for range times(6, 20) {
				w.pause()
				w.resume()
				w.testify()
			}
			for depth := range times(3, 10) {
				if depth%3 == 1 {
					w.pause()
				}
				child := w.forks(api.ForkRequest{})[0]
				equal(t, "its parent", child.ForkedFrom, w.ID)
				if w.isTrue() == api.StatusRunning {
					w.testify()
				}
				w.destroy()
				w = child
				w.testify()
			}
			equal(t, "env and the kernel's errors", w.sh("echo $KEPT; "+kernelErrors), "yes")
			equal(t, "the monitor's errors", aboutTheHost.ReplaceAllString(w.logs().VMM, ""), "")
		})
	}
}

func TestPauseWritesOnlyWhatWasDirtied(t *testing.T) {
	b := newBox(t)
	written := func() int64 {
		b.pause()
		s, err := snapshot.Read(b.savedDir(b.ID))
		check(t, err)
		b.resume()
		return s.Sizes["diff"] >> 20
	}
	light := written()
	sum := b.sh("head -c 1M /dev/urandom >/dev/shm/1; for i in {1..64}; do echo /dev/shm/1; done | xargs cat >/dev/shm/64; cksum /dev/shm/64")
	heavy, again := written(), written()
	if light > 24 || heavy < 64 || heavy > 64+32 || again > 24 {
		t.Errorf("MiB written: %d at first, %d after dirtying 64, and %d the next time", light, heavy, again)
	}
	equal(t, "the memory", b.sh("cksum /dev/shm/64"), sum)
}

func TestPauseAndResumeAnswers(t *testing.T) {
	b := newBox(t)
	post := func(verb string, status int, says ...string) {
		t.Helper()
		got := send(t, srv, "POST", b.path(verb), "")
		equal(t, verb+" "+got.body, got.status, status)
		contains(t, verb, got.body, says...)
	}
	post("/resume", http.StatusConflict, "is running, not paused")
	post("/pause", http.StatusAccepted, `"status":"paused"`, `"paused_at"`, `"mem_mib"`)
	post("/pause", http.StatusConflict, "paused already")
	_, err := srv.Client.Exec(t.Context(), b.ID, script("true"))
	contains(t, "exec", refused(t, err, api.ReasonConflict).Message, "paused", "resume it")
	_, err = srv.Client.Resize(t.Context(), b.ID, 20480)
	refused(t, err, api.ReasonConflict)
	who, err := srv.Client.Whoami(t.Context())
	check(t, err)
	equal(t, "paused", who.Stats.Paused, 1)
	post("/resume", http.StatusAccepted, `"status":"running"`, `"last_resumed_at"`)
	equal(t, "spawn_ms", b.refresh().SpawnMS, b.SpawnMS)
	b.pause()
	b.destroy()
	for _, verb := range []string{"/pause", "/resume", "/fork", "/snapshots"} {
		post(verb, http.StatusConflict, "destroyed")
	}
	equal(t, "its history", history(t, srv, b.ID), "creating,running,pausing,paused,resuming,running,pausing,paused,destroying,destroyed")
}

func TestPauseWithAStreamInFlight(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	for round := range 3 {
		flood := b.start(script("exec yes"))
		flood.out.await(t, "y\n")
		b.pause()
		<-flood.done
		contains(t, "the stream's end", refused(t, flood.err, api.ReasonConflict).Message, "was paused")
		b.resume()
		equal(t, fmt.Sprint("round ", round), b.sh("pkill -c -x yes"), "1")
	}
}

// counted is an endless body.
type counted struct{ bytes atomic.Int64 }

func (c *counted) Read(p []byte) (int, error) {
	c.bytes.Add(int64(len(p)))
	return len(p), nil
}

func TestPauseInTheMiddleOfTransfers(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.sh("mkdir /up; echo old >/up/file; truncate -s 5G /big")
	for range times(2, 10) {
		body, ended := new(counted), make(chan error, 2)
		go func() {
			_, err := srv.Client.Upload(t.Context(), b.ID, "/up/file", body, client.CreateOptions{})
			ended <- err
		}()
		download, err := srv.Client.Download(t.Context(), b.ID, "/big")
		check(t, err)
		go func() {
			_, err := io.Copy(io.Discard, download)
			ended <- err
		}()
		eventually(t, "the upload", func() bool { return body.bytes.Load() > 16<<20 })
		b.pause()
		if first, second := <-ended, <-ended; first == nil || second == nil {
			t.Fatalf("the transfers ended with %v and %v", first, second)
		}
		check(t, download.Close())
		b.resume()
		eventually(t, "the partial file to go", func() bool { return b.sh("ls -A /up; cat /up/file") == "file\nold" })
	}

	// A fork leaves the original's transfer whole, and its copies able to take new ones.
	content := make([]byte, 24<<20)
	_, _ = rand.Read(content)
	reader, writer := io.Pipe()
	uploaded := make(chan error)
	go func() {
		_, err := srv.Client.Upload(t.Context(), b.ID, "/up/file", reader, client.CreateOptions{})
		uploaded <- err
	}()
	_, err := writer.Write(content[:4<<20])
	check(t, err)
	forked := make(chan struct{})
	go func() {
		_, _ = writer.Write(content[4<<20:])
		<-forked
		_ = writer.Close()
	}()
	child := b.fork(api.ForkRequest{})[0]
	close(forked)
	check(t, <-uploaded)
	equal(t, "the original's file", b.sh("sha256sum </up/file"), fmt.Sprintf("%x  -", sha256.Sum256(content)))
	_, err = srv.Client.Upload(t.Context(), child.ID, "/up/new", bytes.NewReader(content[:99]), client.CreateOptions{})
	check(t, err)
	eventually(t, "the copy's files", func() bool { return child.sh("ls -A /up; cat /up/file; wc -c </up/new") == "file\nnew\nold\n99" })
}

func TestHooks(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.sh(`hook() { mkdir -p ${1%/*}; printf '#!/bin/sh\n%s\n' "$2" >$1; chmod +x $1; }
		hook /etc/createos/pre-pause.d/10-note 'echo pre $(hostname) >>/hooks'
		hook /etc/createos/pre-pause.d/20-fail 'echo complaint >&2; exit 3'
		hook /etc/mayfly/post-resume.d/note 'echo post $(hostname) $WHO >>/hooks'
		echo 'echo not executable >>/hooks' >/etc/mayfly/post-resume.d/readme`)
	b.pause()
	b.resume()
	equal(t, "after a resume", b.sh("cat /hooks; rm /hooks"), fmt.Sprintf("pre %s\npost %[1]s", b.Name))
	contains(t, "the console", b.logs().Console, "complaint\n", "20-fail: ended with status 3", "readme: skipped")

	child := b.fork(api.ForkRequest{Envs: map[string]string{"WHO": "child"}})[0]
	equal(t, "the copy", child.sh("cat /hooks"), fmt.Sprintf("pre %s\npost %s child", b.Name, child.Name))
	equal(t, "the original", b.sh("cat /hooks"), fmt.Sprintf("pre %s\npost %[1]s", b.Name))

	b.sh(`printf '#!/bin/sh\nsleep 999\n' >/etc/createos/pre-pause.d/20-fail`)
	b.pause()
	b.resume()
	equal(t, "what is left of a hook that hangs", b.sh("pgrep -c sleep || true"), "0")
	contains(t, "the console", b.logs().Console, "20-fail: killed")
}

func TestAGuestThatDiesAsItIsSavedIsNotTheServersFault(t *testing.T) {
	t.Parallel()
	for name, save := range map[string]func(box) error{
		"pause": func(b box) error { return errorOf(b.server.Client.Pause(t.Context(), b.ID)) },
		"fork":  func(b box) error { return errorOf(b.server.Client.Fork(t.Context(), b.ID, api.ForkRequest{})) },
	} {
		b := newBox(t)
		b.sh(`mkdir -p /etc/mayfly/pre-pause.d; cd /etc/mayfly/pre-pause.d; printf '#!/bin/sh\necho b >/proc/sysrq-trigger\n' >reboot; chmod +x reboot`)
		contains(t, name, refused(t, save(b), api.ReasonGuestUnreachable).Message, "has failed")
		b.await(api.StatusFailed)
	}
}

func TestASandboxPausesAndDeletesItself(t *testing.T) {
	t.Parallel()
	const curl = "curl -sS -w '%{http_code}' -X POST http://127.0.0.1:1029/self/"
	b := newBox(t)
	contains(t, "bad requests", b.sh(curl+"nap; "+curl+"pause?reason="+strings.Repeat("x", api.MaxSelfReasonBytes+1)), "404", "128 bytes\n400")
	b.sh("(" + curl + "pause?reason=all%20done%1b >/answer 2>&1) &")
	contains(t, "reason", b.await(api.StatusPaused).StatusReason, `"all done\x1b"`)
	child := b.fork(api.ForkRequest{})[0]
	b.resume()
	eventually(t, "the answer", func() bool { return b.sh("cat /answer") == `{"status":"accepted","action":"pause"}`+"\n202" })

	_, _ = srv.Client.Exec(t.Context(), b.ID, api.ExecRequest{Cmd: "sh", Args: []string{"-c", "echo park >/run/self"}, User: "nobody"})
	b.await(api.StatusPaused)
	b.resume()
	// A pause that gets in first does not cancel it.
	_, _ = srv.Client.Exec(t.Context(), b.ID, script("echo retire finished >/run/self"))
	if _, err := srv.Client.Pause(t.Context(), b.ID); err == nil {
		b.resume()
	}
	contains(t, "reason", b.await(api.StatusDestroyed).StatusReason, "asked", "finished")

	equal(t, "the copy's history", history(t, srv, child.ID), "forking,running")
	_, _ = srv.Client.Exec(t.Context(), child.ID, script(curl+"delete"))
	child.await(api.StatusDestroyed)
}

// A resume must not depend on anything that a sandbox's user can break.
func TestAWreckedSandboxStillResumesAndForks(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.sh("cp /bin/busybox /dev/shm/; rm /etc/hosts /etc/hostname; mkfifo /etc/hosts; fallocate -l 99G /fill; rm -rf /usr/bin /run; true")
	b.pause()
	b.resume()
	child := b.fork(api.ForkRequest{})[0]
	equal(t, "its name", child.exec(api.ExecRequest{Cmd: "/dev/shm/busybox", Args: []string{"hostname"}}).Stdout, child.Name+"\n")
}
