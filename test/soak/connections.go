//go:build linux

package main

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/coder/websocket"
	"golang.org/x/crypto/ssh"

	"github.com/mayfly-vm/mayfly/api"
)

const (
	webPort = 8000
	sumPort = 7000 // 1B58, to the kernel
	// serverScript leaves one process to serve the files, and one to answer with the checksum of what it is sent. It may be repeated.
	serverScript = `mkdir -p ` + filesDir + `; exec >/dev/null 2>&1; busybox nc -ll -p 7000 -e busybox sha256sum &
		busybox httpd -p 8000 -h ` + filesDir + `; until grep -q ':1B58 [0:]* 0A' /proc/net/tcp /proc/net/tcp6; do sleep 1; done`
)

// serve starts those only once, so that they too must last through all that the sandbox does.
func (u *user) serve(b *box) {
	if b.now()[serving] == "" {
		u.shell(b, serverScript)
		b.set(serving, yes, func() {})
	}
}

func (u *user) terminal(b *box) {
	word := u.fresh()
	shell := must(u.c.Shell(u.ctx, b.id, api.ProcessRequest{Cmd: "sh", Args: []string{"-c", `read -r word; echo "$word $` + secretName + `"`}}))
	defer shell.Close()
	must(io.WriteString(shell, word+"\n"))
	arrived("what a terminal shows", string(must(io.ReadAll(shell))), word+"\r\n"+word+" "+b.now()[env]+"\r\n")
}

func (u *user) webTerminal(b *box) {
	word := u.fresh()
	target := u.life.url + "/v1/sandboxes/" + b.id + "/shell-ws?cmd=echo&arg=" + word
	socket, _, err := websocket.Dial(u.ctx, target, &websocket.DialOptions{ //nolint:bodyclose // the socket has it
		HTTPClient: &http.Client{Transport: u.transport()}, HTTPHeader: http.Header{api.KeyHeader: {u.key}},
	})
	check(err)
	stream := websocket.NetConn(u.ctx, socket, websocket.MessageBinary)
	defer stream.Close()
	equal("what a WebSocket brings", string(must(io.ReadAll(stream))), word+"\r\n")
}

// tunnel stops sending as soon as it can, often with nothing sent, and must still get its answer.
func (u *user) tunnel(b *box) {
	u.serve(b)
	for _, content := range []string{"", u.content()} {
		conn := must(u.c.Tunnel(u.ctx, b.id, sumPort))
		defer conn.Close()
		must(io.WriteString(conn, content))
		check(conn.CloseWrite())
		arrived("the answer through a tunnel", string(must(io.ReadAll(conn))), fmt.Sprintf("%x  -\n", sha256.Sum256([]byte(content))))
	}
}

func (u *user) ssh(b *box) {
	keySeed := sha256.Sum256([]byte(u.account))
	signer := must(ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(keySeed[:])))
	if b.now()[sshKeys] == "" {
		b.set(sshKeys, yes, func() {
			equal("SSH keys", must(u.c.AddSSHKeys(u.ctx, b.id, []string{strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))})), 1)
		})
	}
	conn := must(u.c.SSH(u.ctx, b.id))
	defer conn.Close()
	secured, channels, requests, err := ssh.NewClientConn(addressless{stream: conn}, b.name, &ssh.ClientConfig{
		User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	check(err)
	session := must(ssh.NewClient(secured, channels, requests).NewSession())
	equal("what SSH prints", string(must(session.Output("echo $"+secretName))), b.now()[env]+"\n")
}

// addressless is as much of a net.Conn as an SSH client uses.
type addressless struct {
	net.Conn
	stream io.ReadWriteCloser
}

func (a addressless) Read(p []byte) (int, error)  { return a.stream.Read(p) }
func (a addressless) Write(p []byte) (int, error) { return a.stream.Write(p) }
func (a addressless) Close() error                { return a.stream.Close() }
func (addressless) RemoteAddr() net.Addr          { return &net.TCPAddr{} }

// visitor takes every name under localhost for loopback, as a browser does.
var visitor = &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
	_, port, _ := net.SplitHostPort(address)
	return new(net.Dialer).DialContext(ctx, "tcp4", "127.0.0.1:"+port)
}}

// visit gets a file by its URL, which wakes a sandbox that is paused.
func (u *user) visit(b *box) {
	u.serve(b)
	name := pick(u, b.now().under(files).names())
	base := must(u.c.URL(u.ctx, b.id, api.URLRequest{Port: webPort})).URL
	if b.is(paused) {
		u.startsVMs, b.unproven = true, true
	}
	var body string
	b.set(status, running, func() { body = get(u.ctx, visitor, strings.TrimSuffix(base, "/")+"/"+name, "") })
	equal("a file by its URL", digest(body), b.now()[files+name])
	u.audit(b)
}
