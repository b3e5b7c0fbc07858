//go:build linux

// Package testbed runs real Mayfly servers for tests and benchmarks.
package testbed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // for Database

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/crash"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
)

// Patience bounds every wait for something that should happen.
const Patience = 3 * time.Minute

// Binary is the mayfly under test, which the Makefile builds.
func Binary() string { return filepath.Join(os.Getenv("MAYFLY_TEST_BIN"), "mayfly") }

// VMM is the --vmm that servers get unless they are given another.
func VMM() string { return cmp.Or(os.Getenv("MAYFLY_VMM"), "auto") }

// Await polls until try succeeds, and otherwise returns its last error.
func Await(try func() error) error {
	deadline := time.Now().Add(Patience)
	for {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// Server is a data directory and the daemon that may be running on it.
type Server struct {
	// Dir holds the data directory and the log.
	Dir      string
	URL, Key string
	Client   *client.Client
	// Binary is what the next Launch runs.
	Binary string
	// Env is added to its environment.
	Env []string

	launchedAs string   // cgroupName, for when the disk has failed
	cluster    *Cluster // if it is a replica
	cmd        *exec.Cmd
	exited     chan error
}

// scratch is on disk, where /tmp is often a tmpfs.
const scratch = "/var/tmp"

// NewServer makes an empty data directory. With a seed it gets that server's base
// snapshots, which saves a boot.
func NewServer(seed *Server) (*Server, error) { return NewServerIn(scratch, seed) }

// NewServerIn is NewServer beneath a given directory.
func NewServerIn(parent string, seed *Server) (*Server, error) {
	dir, err := os.MkdirTemp(parent, "mayfly-test-")
	if err != nil {
		return nil, err
	}
	s := &Server{Dir: dir, Binary: Binary()}
	if seed == nil {
		return s, nil
	}
	bases, _ := fs.Glob(os.DirFS(seed.DataDir()), "snapshots/base-*") // the pattern is valid
	for _, name := range bases {
		from, to := filepath.Join(seed.DataDir(), name), filepath.Join(s.DataDir(), name)
		// Not those made of a user's disk or image, nor one that is still being sealed.
		if base, _ := snapshot.Read(from); base != nil && base.Parent == "" && base.StartOf == "" && !image.IsUsers(base.Image.Name) && base.Sealed() {
			err = errors.Join(err, os.MkdirAll(to, 0o700), fsutil.LinkTree(to, from))
		}
	}
	return s, err
}

// CrashFile is where to put the number of crash points after which the daemon is
// to kill itself. See package crash.
func (s *Server) CrashFile() string { return filepath.Join(s.Dir, "crash") }

// DataDir is the data directory. Its name is too long for a socket's address, and
// has characters that a careless command line or URL would trip on.
func (s *Server) DataDir() string {
	return filepath.Join(s.Dir, "data, 100% #1? "+strings.Repeat("long", 16))
}

// Database returns the driver and the name by which its records can be read.
func (s *Server) Database() (driver, name string) {
	if s.cluster != nil {
		return "pgx", s.cluster.DatabaseURL
	}
	return "sqlite", (&url.URL{Scheme: "file", Path: filepath.Join(s.DataDir(), "mayfly.db"), RawQuery: "mode=ro"}).String()
}

func (s *Server) logPath() string { return filepath.Join(s.Dir, "log") }

// Log is what the current or last daemon has logged.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.logPath())
	return string(text)
}

var listening = regexp.MustCompile(`msg=listening url=(\S+)`)

// spawn starts a daemon, and returns once it has logged a sign.
func (s *Server) spawn(args []string, sign *regexp.Regexp) error {
	log, err := os.Create(s.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	s.cmd = exec.Command(s.Binary, args...)
	s.cmd.Stdout, s.cmd.Stderr = log, log
	s.cmd.Env = slices.Concat(os.Environ(), s.Env, []string{crash.FileVariable + "=" + s.CrashFile()})
	s.cmd.ExtraFiles = slices.Repeat([]*os.File{log}, 8) // as a shell might leave open; they must not reach a jail
	if err := s.cmd.Start(); err != nil {
		return err
	}
	s.exited = make(chan error, 1)
	go func(cmd *exec.Cmd, exited chan<- error) { exited <- cmd.Wait() }(s.cmd, s.exited)
	_ = Await(func() error {
		if len(s.exited) == 0 && !sign.MatchString(s.Log()) {
			return errors.ErrUnsupported
		}
		return nil
	})
	if !sign.MatchString(s.Log()) {
		return fmt.Errorf("the server did not start:\n%s", s.Log())
	}
	return nil
}

// Launch starts a daemon, and returns once it listens.
func (s *Server) Launch(flags ...string) error {
	if err := s.spawn(append([]string{"serve", "--data-dir", s.DataDir(), "--listen", "127.0.0.1:0"}, flags...), listening); err != nil {
		return err
	}
	match := listening.FindStringSubmatch(s.Log())
	key, err := os.ReadFile(filepath.Join(s.DataDir(), "admin.key"))
	if err != nil {
		return err
	}
	s.URL, s.Key, s.launchedAs = match[1], strings.TrimSpace(string(key)), s.cgroupName()
	s.Client, err = client.New(s.URL, s.Key)
	return err
}

// Start starts a daemon, and returns once it can create a sandbox.
func (s *Server) Start(flags ...string) error {
	if err := s.Launch(flags...); err != nil {
		return err
	}
	return s.AwaitReady()
}

// AwaitReady returns once it can create a sandbox.
func (s *Server) AwaitReady() error {
	return Await(func() error {
		response, err := http.Get(s.URL + "/readyz")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("the server is not ready:\n%s", s.Log())
		}
		return nil
	})
}

// PID is the daemon's process id.
func (s *Server) PID() int { return s.cmd.Process.Pid }

// AwaitPool returns once at least n VMs are warm and none is warming.
func (s *Server) AwaitPool(n int) error {
	return Await(func() error {
		info, err := s.Client.System(context.Background())
		if err == nil && (info.Pooled < n || info.Warming > 0) {
			err = fmt.Errorf("the pool has %d of %d VMs, and %d warming", info.Pooled, n, info.Warming)
		}
		return err
	})
}

// Wait returns when the daemon has exited. It is an error if that was a failure,
// as it is after the race detector has found something.
func (s *Server) Wait() error {
	select {
	case err := <-s.exited:
		s.cmd = nil
		if err != nil {
			return fmt.Errorf("the server: %w:\n%s", err, s.Log())
		}
		return nil
	case <-time.After(Patience):
		_ = s.cmd.Process.Signal(syscall.SIGQUIT)
		<-s.exited
		s.cmd = nil
		return fmt.Errorf("the server did not exit:\n%s", s.Log())
	}
}

// Stop ends the daemon gracefully.
func (s *Server) Stop() error {
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	return s.Wait()
}

// Kill ends the daemon with no chance to clean up.
func (s *Server) Kill() {
	_ = s.cmd.Process.Kill()
	_ = s.Wait()
}

// Live lists the sandboxes that have not ended.
func (s *Server) Live() ([]api.Sandbox, error) {
	return s.Client.List(context.Background(), client.ListOptions{Statuses: slices.DeleteFunc(api.Statuses(), api.Status.Ended)})
}

// WithKey returns the server as another key or token reaches it, until the daemon's next start.
func (s *Server) WithKey(key string) *Server {
	other := &Server{Dir: s.Dir, URL: s.URL, Key: key, cluster: s.cluster}
	other.Client, _ = client.New(s.URL, key) // the URL has been taken once
	return other
}

// Empty destroys an account's sandboxes and snapshots.
func (s *Server) Empty(account string) error {
	owner := &Server{Client: s.Client.As(account)}
	live, err := owner.Live()
	for _, sb := range live {
		_, destroyErr := owner.Client.Destroy(context.Background(), sb.ID)
		err = errors.Join(err, destroyErr)
	}
	snapshots, snapshotsErr := owner.Client.Snapshots(context.Background(), "")
	for _, snap := range snapshots {
		_, deleteErr := owner.Client.DeleteSnapshot(context.Background(), snap.ID)
		err = errors.Join(err, deleteErr)
	}
	return errors.Join(err, snapshotsErr)
}

func (s *Server) emptyAll() error {
	accounts, err := s.Client.Accounts(context.Background(), 0, 0)
	for _, account := range accounts {
		err = errors.Join(err, s.Empty(account.ID))
	}
	return err
}

// Close empties every account, stops the daemon, reports whatever it left behind, and deletes the directory.
func (s *Server) Close() (err error) {
	if s.cmd != nil && s.Client != nil {
		err = s.emptyAll()
	}
	if s.cmd != nil {
		err = errors.Join(err, s.Stop())
	}
	if leaks := s.Leaks(); len(leaks) > 0 {
		err = errors.Join(err, fmt.Errorf("the server left behind:\n%s", strings.Join(leaks, "\n")), s.sweep())
	}
	return errors.Join(err, os.RemoveAll(s.Dir))
}
