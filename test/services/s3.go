//go:build linux

// Package services starts the real servers that a cluster depends on, for tests.
package services

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// ErrNoS3 means that SeaweedFS is not installed.
var ErrNoS3 = errors.New("SeaweedFS is not installed; `make $PWD/.tools/seaweedfs` installs it with micromamba")

// CanSkipS3 reports whether an error from StartS3 excuses a test: only on a
// machine that cannot install SeaweedFS. If so it says so on standard error.
func CanSkipS3(err error) bool {
	if _, missing := exec.LookPath("micromamba"); missing == nil || !errors.Is(err, ErrNoS3) {
		return false
	}
	fmt.Fprintln(os.Stderr, "*** SKIPPING THE TESTS THAT NEED A BUCKET: neither SeaweedFS nor micromamba is installed ***")
	return true
}

// S3 is a running SeaweedFS.
type S3 struct {
	Endpoint             string // an http URL
	AccessKey, SecretKey string

	dir     string
	master  string   // a URL
	sockets []string // which it makes in /tmp, whatever it is told
	client  *minio.Client
	process *os.Process
	exited  chan struct{}
}

// StartS3 starts a server on listenIP, in the caller's network namespace, and
// returns once it stores objects.
func StartS3(listenIP string) (_ *S3, err error) {
	weed, err := findWeed()
	if err != nil {
		return nil, err
	}
	s := &S3{AccessKey: rand.Text(), SecretKey: rand.Text(), exited: make(chan struct{})}
	if s.dir, err = os.MkdirTemp("/var/tmp", "mayfly-s3-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
			err = errors.Join(fmt.Errorf("start SeaweedFS: %w\n%s", err, log[max(0, len(log)-4000):]), s.Close())
		}
	}()
	if err := s.start(weed, listenIP); err != nil {
		return nil, err
	}
	return s, s.awaitReady()
}

func findWeed() (string, error) {
	tools := os.Getenv("MAYFLY_TEST_TOOLS")
	for dir, _ := os.Getwd(); tools == "" && len(dir) > 1; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			tools = filepath.Join(dir, ".tools")
		}
	}
	weed := filepath.Join(tools, "seaweedfs", "bin", "weed")
	if _, err := os.Stat(weed); err != nil {
		return "", ErrNoS3
	}
	return weed, nil
}

func (s *S3) start(weed, ip string) error {
	identities := fmt.Sprintf(`{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
		"credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, s.AccessKey, s.SecretKey)
	if err := os.WriteFile(filepath.Join(s.dir, "s3.json"), []byte(identities), 0o600); err != nil {
		return err
	}
	args := []string{
		"-logtostderr", "server", "-dir=" + s.dir, "-ip=" + ip, "-filer", "-s3", "-s3.config=s3.json",
		"-master.telemetry=false", "-master.peers=none",
		"-volume.max=1000", "-volume.minFreeSpace=0", "-s3.iam=false", "-s3.port.iceberg=0",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
	}
	flags := []string{"s3.port", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"}
	ports, err := weedPorts(ip, len(flags))
	if err != nil {
		return err
	}
	for i, flag := range flags {
		args = append(args, "-"+flag+"="+ports[i])
		if part, ok := strings.CutSuffix(flag, ".port.grpc"); ok {
			s.sockets = append(s.sockets, "/tmp/seaweedfs-"+part+"-grpc-"+ports[i]+".sock")
		}
	}
	address := net.JoinHostPort(ip, ports[0])
	s.Endpoint, s.master = "http://"+address, "http://"+net.JoinHostPort(ip, ports[2])
	s.client, err = minio.New(address, &minio.Options{
		Creds: credentials.NewStaticV4(s.AccessKey, s.SecretKey, ""), Region: "us-east-1", MaxRetries: 1,
	})
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(weed, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	// By default each bucket gets seven volumes.
	cmd.Env = []string{"HOME=" + s.dir, "TMPDIR=" + s.dir, "WEED_MASTER_VOLUME_GROWTH_COPY_1=1"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	go func() {
		defer close(s.exited)
		runtime.LockOSThread() // Pdeathsig is tied to the thread
		err := cmd.Start()
		s.process = cmd.Process
		started <- err
		if err == nil {
			_ = cmd.Wait()
		}
	}()
	return <-started
}

// weedPorts picks free ports below the ephemeral range, so that no outgoing
// connection takes one before the server listens on it.
func weedPorts(ip string, count int) (ports []string, err error) {
	for range 100 {
		port := strconv.Itoa(20000 + mathrand.IntN(10000))
		var listener net.Listener
		if listener, err = net.Listen("tcp", net.JoinHostPort(ip, port)); err != nil {
			continue
		}
		defer listener.Close()
		if ports = append(ports, port); len(ports) == count {
			return ports, nil
		}
	}
	return nil, fmt.Errorf("find free ports: %w", err)
}

func (s *S3) awaitReady() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		_ = s.client.MakeBucket(ctx, "ready", minio.MakeBucketOptions{})
		_, err := s.client.PutObject(ctx, "ready", "probe", strings.NewReader("probe"), 5, minio.PutObjectOptions{})
		if err == nil {
			return nil
		}
		select {
		case <-s.exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return err
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// MakeBucket makes an empty bucket.
func (s *S3) MakeBucket(name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if err := s.client.MakeBucket(ctx, name, minio.MakeBucketOptions{}); err != nil {
		return err
	}
	// In its first 15 seconds, the server leaves a write waiting that needs a new volume.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.master+"/vol/grow?count=1&collection="+name, nil)
	if err != nil {
		return err
	}
	request.Close = true
	answer, err := new(http.Transport).RoundTrip(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		return fmt.Errorf("make a volume for %s: %s", name, answer.Status)
	}
	return nil
}

// Client returns a client with the server's credentials, to look at objects directly.
func (s *S3) Client() *minio.Client { return s.client }

// Close ends the server and removes its data.
func (s *S3) Close() error {
	if s.process != nil {
		_ = s.process.Kill()
		<-s.exited
	}
	for _, socket := range s.sockets {
		_ = os.Remove(socket)
	}
	return os.RemoveAll(s.dir)
}
