//go:build linux

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
)

// program is another client, with the CLI's environment.
func program(t *testing.T, name string, args ...string) *cli {
	t.Helper()
	c := newCLI(t, args...)
	var err error
	c.Path, err = exec.LookPath(name)
	check(t, err)
	c.Args[0] = name
	return c
}

// sshConfig saves what the CLI prints, and returns the file's path.
func sshConfig(c *cli) string {
	return filepath.Join(writeFiles(c.t, map[string]string{"config": c.run().ok(c.t) + "\n  BatchMode yes\n  IdentityAgent none\n"}), "config")
}

func TestOpenSSHClients(t *testing.T) {
	t.Parallel()
	b := createOn(t, srv, api.CreateRequest{Envs: map[string]string{"MINE": "set"}})
	equal(t, "an sshd in the image", b.sh("command -v sshd || true"), "")
	config, host := sshConfig(newCLI(t, "sandbox", "ssh-config", b.ID)), b.Name+".mayfly"
	ssh := func(args ...string) *cli { return program(t, "ssh", append([]string{"-F", config}, args...)...) }
	data := randomBytes(1_000_000)
	equal(t, "ssh", ssh(host, "cat; echo $MINE $USER $PWD >&2; exit 6").stdin(bytes.NewReader(data)).run(), outcome{string(data), "set root /root\n", 6})
	equal(t, "a command's timers", ssh(host, "cat /proc/self/timerslack_ns").run().ok(t), "50000")
	equal(t, "as another", ssh("nobody@"+host, "id -un; touch /etc/x 2>&- || echo refused").run().ok(t), "nobody\nrefused")
	newCLI(t, "sandbox", "shell", b.Name, "--ssh").atTerminal().works("/b")

	dir := writeFiles(t, map[string]string{"up/a b": string(data), "up/deep/c": "c"})
	check(t, os.Symlink("deep/c", dir+"/up/link"))
	program(t, "scp", "-F", config, "-r", dir+"/up/deep", host+":/srv/").run().ok(t)
	program(t, "sftp", "-F", config, "-b", "-", host).stdin(strings.NewReader(
		fmt.Sprintf("put '%s/up/a b' rel\nrename rel /srv/moved\nchmod 600 /srv/moved\nget /srv/moved %[1]s/got\n", dir))).run().ok(t)
	equal(t, "scp and sftp", b.sh("cat /srv/deep/c; stat -c ' %a' /srv/moved")+readFile(t, dir+"/got"), "c 600"+string(data))
	program(t, "rsync", "-a", "-e", "ssh -F "+config, dir+"/up/", host+":/srv/synced").run().ok(t)
	equal(t, "rsync", b.sh("cd /srv/synced; cmp 'a b' ../moved; cat link; readlink link"), "cdeep/c")

	// -L leads to the sandbox's port 7000, from which -R leads back to a listener here.
	back := listenOnHost(t, "127.0.0.1")
	socket := filepath.Join(t.TempDir(), "s")
	forwards := ssh("-L", socket+":localhost:7000", "-R", fmt.Sprint("7000:127.0.0.1:", back), host, "echo up; exec sleep 1000").start()
	forwards.stdout.await(t, "up")
	conn, err := net.Dial("unix", socket)
	check(t, err)
	defer conn.Close()
	_, _ = io.WriteString(conn, "there and back\n")
	check(t, conn.(*net.UnixConn).CloseWrite())
	echoed, err := io.ReadAll(conn)
	check(t, err)
	contains(t, "through both", string(echoed), "there and back")
	check(t, forwards.Process.Kill())
	forwards.wait()
}

func TestSSHKeys(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, name := range []string{"a", "b"} {
		program(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", dir+"/"+name).run().ok(t)
	}
	b := createOn(t, srv, api.CreateRequest{Shape: small, SSHKeys: []string{readFile(t, dir+"/a.pub")}})
	config := sshConfig(newCLI(t, "sandbox", "ssh-config"))
	login := func(b box, key string) int {
		return program(t, "ssh", "-F", config, "-o", "IdentitiesOnly=yes", "-i", dir+"/"+key, b.Name+".mayfly", "exit 0").run().status
	}
	equal(t, "with its key, and another", [2]int{login(b, "a"), login(b, "b")}, [2]int{0, 255})
	mayfly(t, "sandbox", "edit", b.Name, "--add-ssh-key", dir+"/b").failed(t, 1, "private key")
	mayfly(t, "sandbox", "edit", b.Name, "--add-ssh-key", dir+"/b.pub").ok(t)
	equal(t, "with the added key", login(b, "b"), 0)
	contains(t, "a key again", send(t, srv, "POST", b.path("/ssh-pubkeys"), encode(api.SSHKeys{Keys: []string{readFile(t, dir+"/b.pub")}})).body, `"count":2`)
	for _, bad := range []string{"", "k", `command="x" ` + readFile(t, dir+"/a.pub"), readFile(t, dir+"/a")} {
		_, err := srv.Client.AddSSHKeys(t.Context(), b.ID, []string{bad})
		refused(t, err, api.ReasonInvalid)
	}
	for want, keys := range [][]string{1: {readFile(t, dir+"/b.pub")}, 2: nil} {
		if want > 0 {
			equal(t, "a fork's keys", len(b.fork(api.ForkRequest{StartPaused: true, SSHKeys: keys})[0].SSHKeys), want)
		}
	}

	port22, err := srv.Client.Tunnel(t.Context(), b.ID, 22)
	check(t, err)
	defer port22.Close()
	check(t, port22.CloseWrite())
	greeting, _ := io.ReadAll(port22)
	contains(t, "port 22", string(greeting), "SSH-2.0-Mayfly")
}
