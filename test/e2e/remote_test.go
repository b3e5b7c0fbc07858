//go:build linux

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// farMachine is a real sshd, with users and groups that only it sees, in front of a data directory.
type farMachine struct {
	t    *testing.T
	port int
	dir  string
	path string // on which ssh has the settings for it
	log  watched
}

func newFarMachine(t *testing.T, s *testbed.Server) *farMachine {
	free := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	m, dir, unpacked := &farMachine{t: t, port: free.Addr().(*net.TCPAddr).Port}, installedFor(t, s), tool("sshd")
	m.dir, m.path = dir, "PATH="+dir+"/near:"+os.Getenv("PATH")
	config := fmt.Sprintf(`ListenAddress 127.0.0.1:%d
HostKey %[2]s/key
AuthorizedKeysFile %[2]s/key.pub
PidFile none
StrictModes no
PasswordAuthentication no
KbdInteractiveAuthentication no
`, m.port, dir)
	for option, program := range map[string]string{"SshdSessionPath": "sshd-session", "SshdAuthPath": "sshd-auth"} { // from OpenSSH 9.8 and 10
		if path := unpacked + "/usr/lib/openssh/" + program; errorOf(os.Stat(path)) == nil {
			config += fmt.Sprintf("%s %q\n", option, path)
		}
	}
	config += fmt.Sprintf("Match User !lost,*\nSetEnv PATH=%s:/usr/sbin:/usr/bin MAYFLY_DATA_DIR=%[1]s/data MAYFLY_CACHE_DIR=%s MAYFLY_VMM=%s\nMatch User lost\nSetEnv PATH=/nowhere\n",
		dir, os.Getenv("MAYFLY_CACHE_DIR"), testbed.VMM())
	check(t, errors.Join(free.Close(), os.Mkdir(dir+"/near", 0o755), os.Symlink(s.DataDir(), dir+"/data"), os.MkdirAll("/run/sshd", 0o755),
		testbed.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", dir+"/key"),
		testbed.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "a passphrase", "-f", dir+"/locked")))
	for name, text := range map[string]string{
		"sshd_config": config,
		"key.pub":     readFile(t, dir+"/key.pub") + readFile(t, dir+"/locked.pub"),
		"passwd": fmt.Sprintf("root:*:0:0::/:/bin/sh\nsshd:*:60000:60000::/:/bin/false\nann:*:60001:60001::/:%s/chatty\n", dir) +
			"bob:*:60002:60002::/:/bin/sh\nlost:*:60003:60003::/:/bin/sh\n",
		"group":    fmt.Sprintf("root:x:0:\nmayfly:x:%d:ann\n", sharedGroup),
		"chatty":   "#!/bin/sh\nprintf 'Welcome, with no end of line'\nexec /bin/sh \"$@\"\n",
		"near/ssh": "#!/bin/sh\necho $$ >" + dir + "/pid\nexec /usr/bin/ssh -F " + dir + "/config \"$@\"\n",
		// Settings that suit a login must not get in the way.
		"config": fmt.Sprintf(`Host far locked
HostName 127.0.0.1
Port %d
RequestTTY force
RemoteCommand top
Host locked
IdentityFile %[2]s/locked
Host !locked *
IdentityFile %[2]s/key
Host *
IdentityAgent none
UserKnownHostsFile %[2]s/known
StrictHostKeyChecking accept-new
`, m.port, dir),
	} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755))
	}
	sshd := exec.Command("unshare", "--mount", "sh", "-ec", `for f in passwd group; do mount --bind $0/$f /etc/$f; done; exec "$1/usr/sbin/sshd" -Def $0/sshd_config`, dir, unpacked)
	sshd.Env, sshd.Stderr = append(os.Environ(), "LD_LIBRARY_PATH="+unpacked+"/usr/lib/x86_64-linux-gnu:"+unpacked+"/lib/x86_64-linux-gnu"), &m.log
	sshd.WaitDelay = testbed.Patience
	check(t, sshd.Start())
	t.Cleanup(func() {
		check(t, testbed.Command(testbed.Binary(), "stop", "--data-dir", s.DataDir()))
		_ = sshd.Process.Signal(syscall.SIGTERM)
		if err := sshd.Wait(); errors.Is(err, exec.ErrWaitDelay) || t.Failed() {
			t.Errorf("sshd: %v: %s", err, m.log.String())
		}
	})
	m.log.await(t, "Server listening")
	return m
}

func (m *farMachine) at(url string, args ...string) *cli {
	return newCLI(m.t, args...).env(m.path, "MAYFLY_URL="+url, "MAYFLY_API_KEY=")
}

func (m *farMachine) logins() int { return strings.Count(m.log.String(), "Accepted publickey") }

func TestAnotherMachineBySSH(t *testing.T) {
	s := idleServer(t)
	m := newFarMachine(t, s)
	ann := func(args ...string) *cli { return m.at("ssh://ann@far", args...) }

	equal(t, "root starts the daemon", m.at(fmt.Sprint("ssh://root@127.0.0.1:", m.port), "run", "sh", "-c", "echo out; echo err >&2; exit 3").run(), outcome{"out\n", "err\n", 3})
	m.at("ssh://bob@far", "whoami").run().failed(t, 1, "sudo usermod -aG mayfly bob")
	m.at("ssh://lost@far", "whoami").run().failed(t, 1, "mayfly is not installed there")
	m.at("ssh://stranger@far", "whoami").run().failed(t, 1, "Permission denied", "check that ssh itself can log in")
	m.at("ssh://127.0.0.1:1", "whoami").run().failed(t, 1, "Connection refused")
	ann("whoami").env("PATH=/nonexistent").run().failed(t, 1, "ssh is not on PATH")

	logins := m.logins()
	scores := ann("eval", "../../examples/eval/samples.jsonl", "--problems", ourProblems, "--isolation", "process", "--out", t.TempDir()+"/results.jsonl")
	contains(t, "the scores", scores.run().ok(t), "12: 6 passed, 5 failed, 1 timed out")
	equal(t, "logins for that", m.logins()-logins, 1)

	id := ann("sandbox", "create").run().ok(t)
	data := randomBytes(6_000_000)
	equal(t, "a stream both ways", ann("sandbox", "exec", id, "--", "cat").stdin(bytes.NewReader(data)).run(), outcome{stdout: string(data)})
	ann("sandbox", "shell", id).atTerminal().works("/a")

	// Ctrl-C reaches ssh too, which must stay to carry the signal.
	typed := m.at("ssh://ann@locked", "sandbox", "exec", id, "--", "bash", "-c", "trap 'echo caught; exit 5' INT; echo up; while :; do sleep 0.2; done").atTerminal()
	typed.types("", "passphrase")
	typed.types("a passphrase\r", "up")
	typed.types("\x03", "caught")
	equal(t, "its status", typed.wait().status, 5)
	asked := m.at("ssh://ann@locked", "whoami").atTerminal()
	asked.types("", "passphrase")
	asked.types("\x03", "")
	equal(t, "Ctrl-C at a prompt is a success", asked.wait().status == 0, false)
	equal(t, "the terminal echoes again", must(unix.IoctlGetTermios(int(asked.master.Fd()), unix.TCGETS))(t).Lflag&unix.ECHO, unix.ECHO)

	t.Setenv("PATH", strings.TrimPrefix(m.path, "PATH="))
	c := must(client.New("ssh://ann@far", ""))(t)
	defer c.Close()
	logins = m.logins()
	b := box{Sandbox: api.Sandbox{ID: id}, t: t, server: &testbed.Server{Client: c}}
	server := b.start(script("echo up; exec busybox nc -ll -p 7 -e cat"))
	server.out.await(t, "up")
	eventually(t, "the port", func() bool { return b.sh("busybox netstat -ltn | grep -c ':7 ' || true") != "0" })
	var tunnels errgroup.Group
	for i := range 8 {
		tunnels.Go(func() error {
			conn, err := c.Tunnel(t.Context(), id, 7)
			if err != nil {
				return err
			}
			defer conn.Close()
			_, err = fmt.Fprint(conn, i)
			if err := errors.Join(err, conn.CloseWrite()); err != nil {
				return err
			}
			if echo, err := io.ReadAll(conn); string(echo) != fmt.Sprint(i) {
				return errors.Join(fmt.Errorf("tunnel %d gave %q", i, echo), err)
			}
			return nil
		})
	}
	check(t, tunnels.Wait())
	server.cancel()
	eventually(t, "a cancelled command to end", func() bool { return b.sh("pgrep -c busybox || true") == "0" })
	equal(t, "logins for all that", m.logins()-logins, 1)
	c.Close()
	cut := b.start(script("echo up; exec sleep 300"))
	cut.out.await(t, "up")
	equal(t, "logins once it has been closed", m.logins()-logins, 2)
	check(t, syscall.Kill(decode[int](t, readFile(t, m.dir+"/pid")), syscall.SIGKILL))
	<-cut.done
	contains(t, "when ssh dies", fmt.Sprint(cut.err), "broke: ssh ended")
	equal(t, "the next call", b.sh("echo again"), "again")

	// This is what the other SDKs advise.
	for range 2 { // the first leaves its socket behind
		forward := exec.Command("ssh", "-N", "-o", "StreamLocalBindUnlink=yes", "-L", m.dir+"/near/mayfly.sock:"+m.dir+"/data/mayfly.sock", "ann@far")
		check(t, forward.Start())
		near := client.NewLocal(m.dir + "/near")
		check(t, errors.Join(testbed.Await(func() error { return near.Health(t.Context()) }), forward.Process.Kill()))
		_ = forward.Wait()
	}
	ann("whoami").env("MAYFLY_API_KEY=stale").run().failed(t, 1, "unset MAYFLY_API_KEY")

	ann("sandbox", "rm", id).run().ok(t)
	newCLI(t, "stop").local(s).run().ok(t)
	ann("run", "true").run().failed(t, 125, "by ssh to far: no daemon is running", "sudo", "on that machine")
}
