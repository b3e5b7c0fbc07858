//go:build linux

// Package sshd serves one SSH connection inside a guest, whose image needs no sshd for it.
package sshd

import (
	"bufio"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/mayfly-vm/mayfly/internal/guest/account"
	"github.com/mayfly-vm/mayfly/internal/guest/timers"
)

// loginTime is how long a client has to log in, which may include typing a passphrase.
const loginTime = 2 * time.Minute

// Config is the first line of the server's input, as JSON.
type Config struct {
	// HostKey is an Ed25519 seed.
	HostKey []byte
	// Keys are as in authorized_keys, with no options or comment. With none, anyone may log in.
	Keys []string
	// Env is for every command.
	Env map[string]string
}

type server struct {
	Config
	conn     *ssh.ServerConn
	user     account.Account
	home     string
	forwards map[string]net.Listener
}

// Serve talks SSH on stdin and stdout until they close. It starts as root, and becomes whoever logs in.
func Serve() (err error) {
	s, in := &server{forwards: map[string]net.Listener{}}, bufio.NewReaderSize(polled(os.Stdin), 64<<10)
	_ = timers.Slacken() // or it is only slower
	line, err := in.ReadBytes('\n')
	if err := errors.Join(err, json.Unmarshal(line, &s.Config)); err != nil {
		return err
	}
	config, err := s.configure()
	if err != nil {
		return err
	}
	tooSlow := time.AfterFunc(loginTime, func() { os.Exit(1) })
	conn, channels, requests, err := ssh.NewServerConn(stdio{in: in, out: polled(os.Stdout)}, config)
	if tooSlow.Stop(); err != nil {
		return err
	}
	if s.user, err = account.Lookup(conn.User()); err != nil {
		return err
	}
	if err := s.user.Become(); err != nil {
		return err
	}
	if s.conn, s.home = conn, s.user.Home; os.Chdir(s.home) != nil {
		s.home = "/"
	}
	go s.answer(requests)
	for channel := range channels {
		switch channel.ChannelType() {
		case "session":
			go s.serveSession(channel)
		case "direct-tcpip", "direct-streamlocal@openssh.com":
			go dial(channel)
		default:
			_ = channel.Reject(ssh.UnknownChannelType, "the sandbox's SSH server has no such channel")
		}
	}
	return nil
}

func (s *server) configure() (*ssh.ServerConfig, error) {
	known := func(conn ssh.ConnMetadata) (*ssh.Permissions, error) {
		_, err := account.Lookup(conn.User())
		return nil, err
	}
	config := &ssh.ServerConfig{
		ServerVersion: "SSH-2.0-Mayfly", MaxAuthTries: 64, // an agent offers every key that it has
		NoClientAuth: len(s.Keys) == 0, NoClientAuthCallback: known,
		PublicKeyCallback: func(conn ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if !slices.Contains(s.Keys, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))) {
				return nil, errors.New("unknown key")
			}
			return known(conn)
		},
		BannerCallback: func(conn ssh.ConnMetadata) string {
			if _, err := known(conn); err != nil {
				return fmt.Sprintln("mayfly:", err)
			}
			return ""
		},
	}
	signer, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(s.HostKey))
	if err == nil {
		config.AddHostKey(signer)
	}
	return config, err
}

// polled lets other goroutines run at once while this one waits, and not when the slackened monitor thread next looks.
func polled(pipe *os.File) *os.File {
	fd := pipe.Fd()
	_ = syscall.SetNonblock(int(fd), true) // it cannot fail
	return os.NewFile(fd, pipe.Name())
}

// stdio is the connection.
type stdio struct {
	net.Conn // nil: the library uses only the methods below
	in       io.Reader
	out      *os.File
}

func (s stdio) Read(p []byte) (int, error)  { return s.in.Read(p) }
func (s stdio) Write(p []byte) (int, error) { return s.out.Write(p) }
func (s stdio) Close() error                { return s.out.Close() }
func (stdio) LocalAddr() net.Addr           { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 22} }
func (stdio) RemoteAddr() net.Addr          { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
