//go:build linux

package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// witnessProgram counts in memory, and for each count appends a byte to a file that
// it never syncs and passes one through a TCP connection. To whoever connects it
// says its token, the three counts, and how often it has been asked.
const witnessProgram = `
import os, select, socket, sys
server = socket.create_server(("127.0.0.1", 7000))
near = socket.create_connection(("127.0.0.1", 7000))
far, _ = server.accept()
file = open("/root/ticks", "wb", buffering=0)
ticks = passed = asked = 0
if os.fork():
    sys.exit()
while True:
    ticks += 1
    file.write(b"x")
    near.send(b"x")
    passed += len(far.recv(9))
    if select.select([server], [], [], 0.25)[0]:
        asked += 1
        with server.accept()[0] as client:
            client.send(f"{sys.argv[1]} {ticks} {os.path.getsize('/root/ticks')} {passed} {asked}\n".encode())
`

// kernelErrors leaves out the one of every boot.
const kernelErrors = "dmesg --level=emerg,alert,crit,err | sed '/PCI: Fatal/d'"

// witness is a sandbox that runs that program, and what it must have kept.
type witness struct {
	box
	token        string
	ticks, asked int
	lines        string // of /root/lines
}

func newWitness(b box) *witness {
	b.t.Helper()
	w := &witness{box: b, token: rand.Text()}
	if result := b.exec(api.ExecRequest{Cmd: "python3", Args: []string{"-S", "-c", witnessProgram, w.token}}); result.ExitCode != 0 {
		b.t.Fatalf("the witness: %+v", result)
	}
	return w
}

// testify fails unless the sandbox has kept everything. It adds an unsynced line.
func (w *witness) testify() {
	w.t.Helper()
	line := rand.Text()[:6]
	said := w.sh(`read -r reply </dev/tcp/127.0.0.1/7000; echo ` + line + ` >>/root/lines; echo $reply $HOSTNAME; echo $(</root/lines)`)
	var (
		token, name                   string
		ticks, written, passed, asked int
	)
	first, lines, _ := strings.Cut(said, "\n")
	_, err := fmt.Sscan(first, &token, &ticks, &written, &passed, &asked, &name)
	w.lines = strings.TrimSpace(w.lines + " " + line)
	if err != nil || token != w.token || ticks <= w.ticks || written != ticks || passed != ticks || asked != w.asked+1 || name != w.Name || lines != w.lines {
		w.t.Fatalf("%s said %q; want the token %s, over %d ticks thrice, %d askings and the lines %q", w.Name, said, w.token, w.ticks, w.asked+1, w.lines)
	}
	w.ticks, w.asked = ticks, asked
}

// as returns the witness that a copy of w's present state must be.
func (w *witness) as(sb api.Sandbox) *witness {
	copied := *w
	copied.Sandbox = sb
	return &copied
}

func (w *witness) forks(request api.ForkRequest) (children []*witness) {
	w.t.Helper()
	for _, child := range w.fork(request) {
		children = append(children, w.as(child.Sandbox))
	}
	return children
}

func (b box) pause() {
	b.t.Helper()
	sb, err := b.server.Client.Pause(b.t.Context(), b.ID)
	check(b.t, err)
	equal(b.t, "status after a pause", sb.Status, api.StatusPaused)
	b.isTrue()
}

func (b box) resume() {
	b.t.Helper()
	sb, err := b.server.Client.Resume(b.t.Context(), b.ID, api.ResumeRequest{})
	check(b.t, err)
	equal(b.t, "status after a resume", sb.Status, api.StatusRunning)
}

func (b box) fork(request api.ForkRequest) (children []box) {
	b.t.Helper()
	forked, err := b.server.Client.Fork(b.t.Context(), b.ID, request)
	check(b.t, err)
	for _, sb := range forked {
		children = append(children, b.adopt(sb))
	}
	return children
}

func (b box) snapshot(request api.SnapshotRequest) api.Snapshot {
	b.t.Helper()
	snap, err := b.server.Client.CreateSnapshot(b.t.Context(), b.ID, request)
	check(b.t, err)
	return snap
}

func (b box) destroy() {
	b.t.Helper()
	_, err := b.server.Client.Destroy(b.t.Context(), b.ID)
	check(b.t, err)
}

func (b box) logs() api.Logs {
	b.t.Helper()
	logs, err := b.server.Client.Logs(b.t.Context(), b.ID)
	check(b.t, err)
	return logs
}

// isTrue checks a settled status against the machine, and returns it.
func (b box) isTrue() api.Status {
	b.t.Helper()
	status := b.refresh().Status
	_, _, err := b.server.MonitorOf(b.ID)
	if hasVM := err == nil; hasVM != (status == api.StatusRunning) {
		b.t.Fatalf("%s is %s, and has a VM: %v", b.Name, status, hasVM)
	}
	return status
}

func (b box) await(status api.Status) api.Sandbox {
	b.t.Helper()
	eventually(b.t, b.Name+" to be "+string(status), func() bool { return b.refresh().Status == status })
	return b.refresh()
}

// hasTheTime must be given a sandbox's very first command since its restore.
func (b box) hasTheTime() {
	b.t.Helper()
	before := time.Now()
	guest := time.Unix(0, int64(number(b.t, strings.TrimSpace(b.exec(api.ExecRequest{Cmd: "date", Args: []string{"+%s.%N"}}).Stdout))*1e9))
	if guest.Before(before.Add(-time.Second)) || guest.After(time.Now().Add(time.Second)) {
		b.t.Errorf("%s says %v at %v", b.Name, guest, before)
	}
}

// savedDir is the directory of a paused sandbox or a snapshot.
func (b box) savedDir(id string) string {
	b.t.Helper()
	usage, err := b.server.Client.DiskUsage(b.t.Context())
	check(b.t, err)
	for _, item := range usage.Items {
		if item.ID == id && (item.Kind == api.StoredPaused || item.Kind == api.StoredSnapshot) {
			return filepath.Join(b.server.DataDir(), item.Dir)
		}
	}
	b.t.Fatalf("%s is not among %+v", id, usage.Items)
	return ""
}

// savedStates lists what is in the directory of snapshots besides the bases.
func (b box) savedStates() (names []string) {
	b.t.Helper()
	entries, err := os.ReadDir(filepath.Join(b.server.DataDir(), "snapshots"))
	check(b.t, err)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "base-") {
			names = append(names, entry.Name())
		}
	}
	return names
}
