//go:build linux

package e2e

import (
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
)

// atTerminal is a program at a real terminal.
type atTerminal struct {
	*cli
	master *os.File
	screen *watched
	seen   int
}

func (c *cli) atTerminal() *atTerminal {
	c.t.Helper()
	c.Stdout, c.Stderr = nil, nil
	master, err := pty.StartWithSize(c.env("TERM=xterm").Cmd, &pty.Winsize{Rows: 30, Cols: 100})
	check(c.t, err)
	c.t.Cleanup(func() { _ = master.Close() })
	a := &atTerminal{cli: c, master: master, screen: new(watched)}
	go func() { _, _ = io.Copy(a.screen, master) }()
	return a
}

// types presses keys, and waits for new text on the screen.
func (a *atTerminal) types(keys, shown string) {
	a.t.Helper()
	_, err := a.master.WriteString(keys)
	check(a.t, err)
	defer func() {
		if a.t.Failed() {
			a.t.Logf("the screen: %q", a.screen.String()[a.seen:])
		}
	}()
	eventually(a.t, shown+" on the screen", func() bool {
		at := strings.Index(a.screen.String()[a.seen:], shown)
		if at >= 0 {
			a.seen += at + len(shown)
		}
		return at >= 0
	})
}

// works puts a shell through a full-screen editor, a resize and Ctrl-C, and has it exit.
func (a *atTerminal) works(file string) {
	a.t.Helper()
	a.types("", "# ")
	a.types("echo $TERM $(stty size)\r", "xterm 30 100")
	a.types("busybox vi "+file+"\r", "\x1b[30;1H") // its status line is the last row
	a.types("", "1/1")
	a.types("iwritten in vi\x1b", "[Modified]")
	check(a.t, pty.Setsize(a.master, &pty.Winsize{Rows: 40, Cols: 120}))
	a.types("", "\x1b[40;1H")
	a.types(":wq\r", "# ")
	a.types("echo $(cat "+file+") at $(stty size)\r", "written in vi at 40 120")
	a.types("sh -c 'echo going $((1+1)); exec sleep 1000'\r", "going 2")
	a.types("\x03", "# ")
	a.types("echo status $?\r", "status 130")
	a.types("exit 7\r", "")
	equal(a.t, "its exit status", a.wait().status, 7)
	modes, err := unix.IoctlGetTermios(int(a.master.Fd()), unix.TCGETS)
	check(a.t, err)
	equal(a.t, "the terminal is as it was", modes.Lflag&(unix.ECHO|unix.ICANON), unix.ECHO|unix.ICANON)
}

func TestShellAtARealTerminal(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	newCLI(t, "sandbox", "shell", b.Name).atTerminal().works("/a")

	left := newCLI(t, "sandbox", "shell", b.Name, "--", "sh", "-c", "echo up; exec sleep 1001").atTerminal()
	left.types("", "up")
	left.types("\r~.", "")
	equal(t, "after the escape", left.wait().status, 129)
	eventually(t, "the hangup", func() bool { return b.sh("pgrep -cf '^sleep 1001' || true") == "0" })

	kept := newCLI(t, "sandbox", "process", "shell", b.Name).atTerminal()
	kept.types("x=kept; echo set $x\r", "set kept")
	kept.types("~.", b.ID+" pty_")
	kept.types("", "\n")
	again := newCLI(t, "sandbox", "process", "attach", b.Name, regexp.MustCompile(`pty_[\w-]+`).FindString(kept.screen.String())).atTerminal()
	again.types("", "set kept")
	again.types("echo still $x; exit 3\r", "still kept")
	equal(t, "the statuses", [2]int{kept.wait().status, again.wait().status}, [2]int{0, 3})

	piped := newCLI(t, "sandbox", "shell", b.Name, "--", "sh").stdin(strings.NewReader("echo $((6*7))\n")).run()
	contains(t, "with no terminal", piped.ok(t), "42")
	mayfly(t, "sandbox", "shell", b.Name, "--", "nope").failed(t, 127, "command not found")
}

// upgrade talks as CreateOS's CLI does, but does not wait for the answer.
func (b box) upgrade(route, early string) *net.TCPConn {
	b.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(b.server.URL, "http://"))
	check(b.t, err)
	b.t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, "POST "+b.path(route)+" HTTP/1.1\r\nHost: x\r\n"+api.KeyHeader+": "+b.server.Key+
		"\r\nConnection: Upgrade\r\nUpgrade: tcp-tunnel\r\nContent-Length: 0\r\n\r\n"+early)
	check(b.t, err)
	return conn.(*net.TCPConn)
}

func TestShellRoutes(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	const frames = "\x01\x00\x00\x00\x04\x00\x0b\x01\x00" + "\x00\x00\x00\x00\x12stty size; exit 9\n"
	shown, err := io.ReadAll(b.upgrade("/shell", frames))
	check(t, err)
	contains(t, "the upgrade", string(shown), "HTTP/1.1 101 Switching Protocols\r\n", "11 256\r\n")

	url := "ws" + strings.TrimPrefix(srv.URL, "http") + b.path("/shell-ws?cmd=sh&token=")
	_, response, _ := websocket.Dial(t.Context(), url+"wrong", nil) //nolint:bodyclose // the library has
	equal(t, "with a wrong token", response.StatusCode, http.StatusUnauthorized)
	socket, _, err := websocket.Dial(t.Context(), url+srv.Key, nil) //nolint:bodyclose // the same
	check(t, err)
	check(t, socket.Write(t.Context(), websocket.MessageBinary, []byte(frames[:12])))
	check(t, socket.Write(t.Context(), websocket.MessageBinary, []byte(frames[12:])))
	for shown = nil; err == nil; {
		var message []byte
		_, message, err = socket.Read(t.Context())
		shown = append(shown, message...)
	}
	contains(t, "the WebSocket", string(shown)+err.Error(), "11 256\r\n", "StatusNormalClosure", `{\"exit_code\":9}`)

	equal(t, "a token elsewhere", send(t, srv, "GET", b.path("?token="+srv.Key), "", api.KeyHeader, "").status, http.StatusUnauthorized)
	contains(t, "no upgrade", send(t, srv, "POST", b.path("/shell"), "").body, "Upgrade: tcp-tunnel")
}

// One port answers only at the end of its input. The other stops sending first, and goes on reading.
const halfCloser = `
import hashlib, socket
counts, greets = socket.create_server(("127.0.0.1", 7001)), socket.create_server(("127.0.0.1", 7002))
print("listening", flush=True)
c = counts.accept()[0]
c.sendall(c.makefile("rb").read()[::-1])
c.close()
c = greets.accept()[0]
c.sendall(b"hello")
c.shutdown(socket.SHUT_WR)
print("heard", c.makefile().read(), flush=True)
`

func TestTunnelsHalfClose(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	server := b.spawn(api.ProcessRequest{Cmd: "python3", Args: []string{"-c", halfCloser}})
	server.until(0, "listening")
	through := func(port string) (*cli, *net.TCPConn) {
		tunnel := newCLI(t, "sandbox", "tunnel", b.Name, "--remote", port, "--local", "0").start()
		t.Cleanup(func() { tunnel.wait() })
		tunnel.stdout.await(t, "\n")
		conn, err := net.Dial("tcp", strings.TrimSpace(tunnel.stdout.String()))
		check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return tunnel, conn.(*net.TCPConn)
	}
	_, conn := through("7001")
	_, _ = io.WriteString(conn, strings.Repeat("ab", 1<<20))
	check(t, conn.CloseWrite())
	reversed, err := io.ReadAll(conn)
	check(t, err)
	equal(t, "the answer", string(reversed), strings.Repeat("ba", 1<<20))

	_, conn = through("7002")
	greeting, err := io.ReadAll(conn)
	check(t, err)
	time.Sleep(6 * time.Second) // the server looks every 5 s whether its client has gone
	_, _ = conn.Write(greeting)
	check(t, conn.CloseWrite())
	server.until(0, "heard hello")

	tunnel, conn := through("7003")
	if _, err := io.ReadAll(conn); err == nil {
		t.Error("a connection to nothing ended cleanly")
	}
	tunnel.stderr.await(t, "nothing in the sandbox answers on port 7003")
	_, err = srv.Client.Tunnel(t.Context(), b.ID, 1024)
	refused(t, err, api.ReasonForbidden)
	b.destroy()
	if conn, err := net.Dial("tcp", strings.TrimSpace(tunnel.stdout.String())); err == nil {
		defer conn.Close()
	}
	tunnel.wait().failed(t, 1, "destroyed")
}
