//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/prometheus/procfs"

	"github.com/mayfly-vm/mayfly/api"
)

// One port sends without end, and the other neither sends, reads nor closes.
const stubborn = `
import socket, subprocess, threading
floods, holds = socket.create_server(("127.0.0.1", 7001)), socket.create_server(("127.0.0.1", 7002))
print("listening", flush=True)
while True:
    subprocess.Popen(["cat", "/dev/zero"], stdout=floods.accept()[0])
`

func TestSlowAndVanishedClients(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--pool-max", "0")
	b := createOn(t, s, api.CreateRequest{})
	b.spawn(api.ProcessRequest{Cmd: "python3", Args: []string{"-c", stubborn}}).until(0, "listening")
	resident := func() int {
		proc, err := procfs.NewProc(s.PID())
		check(t, err)
		status, err := proc.NewStatus()
		check(t, err)
		return int(status.RssAnon >> 20)
	}
	before := resident()

	// None of these clients ever reads.
	const amount = 64 << 20
	loud := b.background(fmt.Sprint("read go; head -c ", amount, " /dev/zero; echo done"))
	follower, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
	check(t, err)
	defer follower.Close()
	fmt.Fprintf(follower, "GET %s HTTP/1.1\r\nHost: x\r\n%s: %s\r\n\r\n", loud.route("/connect"), api.KeyHeader, s.Key)
	_, err = follower.Read(make([]byte, 1))
	check(t, err)
	const flood = "?cmd=cat&arg=/dev/zero"
	socket, _, err := websocket.Dial(t.Context(), s.URL+b.path("/shell-ws"+flood+"&token="+s.Key), nil) //nolint:bodyclose // the library has
	check(t, err)
	stalled := []*net.TCPConn{b.upgrade("/shell"+flood, ""), b.upgrade("/tunnel/7001", "")}
	loud.say("\n")

	// These write until nothing more is taken.
	deaf := []*net.TCPConn{b.upgrade("/tunnel/7002", ""), b.upgrade("/shell?cmd=sh&arg=-c&arg=stty+raw+-echo%3Bexec+sleep+1001", "\x00\xff\xff\xff\xff")}
	eventually(t, "a raw terminal", func() bool { return b.sh("pgrep -cf '^sleep 1001' || true") == "1" })
	for _, conn := range deaf {
		sent := 0
		for n := 1; n > 0 && sent < amount; sent += n {
			check(t, conn.SetWriteDeadline(time.Now().Add(time.Second)))
			n, _ = conn.Write(make([]byte, 1<<20))
		}
		equal(t, "the server took it all", sent >= amount, false)
	}

	ended, err := s.Client.WaitProcess(t.Context(), b.ID, loud.id, false)
	check(t, err)
	equal(t, "the process that nobody listens to", *ended.ExitCode, 0)
	eventually(t, "the floods to be held up", func() bool {
		const written = "for p in $(pgrep -x cat); do grep wchar /proc/$p/io; done"
		return b.sh(`a=$(`+written+`); sleep 1; [ "$a" != "$(`+written+`)" ] || pgrep -cx cat`) == "3"
	})
	// The race detector's own memory is most of this.
	if grown := resident() - before; grown > 48 {
		t.Errorf("the server grew by %d MiB", grown)
	} else {
		t.Logf("the server grew by %d MiB", grown)
	}
	rest, err := io.ReadAll(io.LimitReader(stalled[1], 1<<20))
	check(t, err)
	equal(t, "a slow client is still served", len(rest), 1<<20)

	all, err := s.Client.Processes(t.Context(), b.ID)
	check(t, err)
	shell := managed{b, all[slices.IndexFunc(all, func(p api.Process) bool { return p.Cmd == "cat" })].ID}
	contains(t, "stopping a stalled shell", send(t, s, "DELETE", shell.route(""), "").body, `"tree_exited":true`)

	_ = socket.CloseNow()
	for _, conn := range append(stalled, deaf...) {
		check(t, conn.Close())
	}
	eventually(t, "what they ran to end", func() bool { return b.sh("pgrep -cf '^(cat|sleep) ' || true") == "0" })
	eventually(t, "the idle tunnel to close", func() bool { return b.sh("busybox netstat -tnp | grep -c ':7002.* 1/' || true") == "0" })
}
