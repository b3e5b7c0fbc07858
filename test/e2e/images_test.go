//go:build linux

package e2e

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

type entry = testbed.Entry

const busybox = testbed.Registry + "/busybox:1"

var busyboxFiles = sync.OnceValues(func() ([]byte, error) { return testbed.Busybox(context.Background(), srv) })

// onBusybox is an image with more layers on a small one.
func onBusybox(t *testing.T, config v1.Config, layers ...[]byte) v1.Image {
	t.Helper()
	files, err := busyboxFiles()
	check(t, err)
	return imageOf(t, config, append([][]byte{files}, layers...)...)
}

func imageOf(t *testing.T, config v1.Config, layers ...[]byte) v1.Image {
	t.Helper()
	image, err := testbed.Image(config, layers...)
	check(t, err)
	return image
}

// imageServer is ownServer with the test hosts, and builders that boot quickly.
func imageServer(t *testing.T, flags ...string) *testbed.Server {
	t.Helper()
	check(t, internet.Push(busybox, onBusybox(t, v1.Config{Env: []string{"FROM_BASE=yes"}})))
	return ownServer(t, imageFlags(flags...)...)
}

func imageFlags(more ...string) []string {
	return slices.Concat(testbed.NetworkFlags, []string{"--pool-max", "0", "--build-shape", "s-1vcpu-1gb"}, more)
}

// ash is sh for an image that has no bash.
func (b box) ash(text string) string {
	b.t.Helper()
	return b.ok(api.ExecRequest{Cmd: "sh", Args: []string{"-ec", text}})
}

func writeFiles(t *testing.T, files map[string]string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, content := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}

func gzipped(t *testing.T, content io.Reader) []byte {
	t.Helper()
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, err := io.Copy(w, content)
	check(t, err)
	check(t, w.Close())
	return out.Bytes()
}

// saved is as `docker save` writes it.
func saved(t *testing.T, image v1.Image) []byte {
	t.Helper()
	var out bytes.Buffer
	check(t, tarball.Write(name.MustParseReference("saved:1"), image, &out))
	return out.Bytes()
}

func stored(t *testing.T, s *testbed.Server, pattern string) int {
	t.Helper()
	dir, prefix := filepath.Split(pattern)
	entries, _ := os.ReadDir(filepath.Join(s.DataDir(), dir))
	return len(slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !strings.HasPrefix(e.Name(), prefix) }))
}

// It has no shell, no /etc, no /tmp and no glibc, and its user has only a number.
func TestPrivateMuslImage(t *testing.T) {
	t.Parallel()
	const source = `#include <stdio.h>
		#include <stdlib.h>
		#include <unistd.h>
		int main(int argc, char **argv) {
			char dir[99];
			printf("%d %s %s %d", getuid(), getcwd(dir, 99), getenv("MODE"), argc > 1 && fopen(argv[1], "a"));
		}`
	program := filepath.Join(t.TempDir(), "hello")
	compile := exec.Command("musl-gcc", "-x", "c", "-o", program, "-")
	compile.Stdin, compile.Stderr = strings.NewReader(source), os.Stderr
	check(t, compile.Run())
	read := func(path string) string {
		content, err := os.ReadFile(path)
		check(t, err)
		return string(content)
	}
	const image, loader = testbed.PrivateRegistry + "/team/hello:v1", "/lib/ld-musl-x86_64.so.1"
	check(t, internet.Push(image, imageOf(t, v1.Config{User: "65532:65532", WorkingDir: "/home/it", Env: []string{"MODE=a b", "PATH=/app"}},
		testbed.Tar(entry{Name: "app/hello", Content: read(program)}, entry{Name: loader[1:], Content: read(loader)}))))

	s := imageServer(t)
	config := func(password string) string {
		auth := base64.StdEncoding.EncodeToString([]byte(testbed.RegistryUser + ":" + password))
		return "DOCKER_CONFIG=" + writeFiles(t, map[string]string{"config.json": fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, testbed.PrivateRegistry, auth)})
	}
	run := func(env string) outcome {
		return newCLI(t, "run", "--shape", small, "--rootfs", image, "hello").local(s).env(env).run()
	}
	run("DOCKER_CONFIG="+t.TempDir()).failed(t, 125, "docker login "+testbed.PrivateRegistry)
	run(config("wrong")).failed(t, 125, "refuses the credentials")
	equal(t, "its user, directory and variable", run(config(testbed.RegistryPassword)).ok(t), "65532 /home/it a b 0")

	b := createOn(t, s, api.CreateRequest{Rootfs: image, Shape: small})
	_, err := s.Client.Upload(t.Context(), b.ID, "new/file", strings.NewReader("x"), client.CreateOptions{Mode: 0o600})
	check(t, err)
	equal(t, "an upload", b.ok(api.ExecRequest{Cmd: "hello", Args: []string{"/home/it/new/file"}}), "65532 /home/it a b 1")
	contains(t, "images", newCLI(t, "image", "ls").local(s).run().ok(t), image)
	if log := s.Log(); strings.Contains(log, testbed.RegistryPassword) {
		t.Errorf("the password is in the log:\n%s", log)
	}

	newCLI(t, "image", "rm", image).local(s).run().ok(t)
	b.pause()
	b.resume()
	equal(t, "once its image is forgotten", b.ok(api.ExecRequest{Cmd: "hello"}), "65532 /home/it a b 0")
	b.destroy()
}

func TestPullsAreRefused(t *testing.T) {
	t.Parallel()
	foreign, err := testbed.Image(v1.Config{}, testbed.Tar(entry{Name: "a"}))
	check(t, err)
	check(t, internet.Push(testbed.Registry+"/foreign:1", testbed.WithArchitecture(foreign, "arm64")))
	for rootfs, want := range map[string]struct {
		reason api.Reason
		says   string
	}{
		// Never a built-in image in their place.
		"ubuntu:26.04":                  {api.ReasonNotFound, "docker.io has no such image"},
		"debian:13":                     {api.ReasonNotFound, "docker.io has no such image"},
		"alpine:3.20":                   {api.ReasonNotFound, "docker.io has no such image"},
		"nodeops/sandbox:debian":        {api.ReasonNotFound, "docker.io has no such image"},
		testbed.Registry + "/foreign:1": {api.ReasonInvalid, "linux/arm64"},
		"nowhere.test/a:1":              {api.ReasonRegistry, "no such host"},
		// These are the server under test itself.
		strings.TrimPrefix(srv.URL, "http://") + "/a:1": {api.ReasonForbidden, "--open-range"},
		testbed.HostAddress + "/a:1":                    {api.ReasonForbidden, "--open-range"},
		"python":                                        {api.ReasonInvalid, "with its tag"},
		"A B:c":                                         {api.ReasonInvalid, "not an image's name"},
		api.ArchivePrefix + strings.Repeat("0", 64): {api.ReasonNotFound, "load it again"},
	} {
		_, err := srv.Client.Create(t.Context(), api.CreateRequest{Rootfs: rootfs})
		contains(t, rootfs, refused(t, err, want.reason).Message, want.says)
	}
}

func TestSavedArchive(t *testing.T) {
	t.Parallel()
	s := imageServer(t)
	image := onBusybox(t, v1.Config{},
		testbed.Tar(entry{Name: "gone"}, entry{Name: "dir/"}, entry{Name: "dir/old"}, entry{Name: "kept/a", Content: "1"}, entry{Name: "home/u/", UID: 7, Mode: 0o700}),
		testbed.Tar(entry{Name: ".wh.gone"}, entry{Name: "dir/"}, entry{Name: "dir/.wh..wh..opq"}, entry{Name: "dir/new"}, entry{Name: "kept/b", Content: "2", Mode: 0o4711, UID: 7}))
	file := filepath.Join(writeFiles(t, map[string]string{"a.tar.gz": string(gzipped(t, bytes.NewReader(saved(t, image))))}), "a.tar.gz")
	run := func() outcome {
		return newCLI(t, "run", "--shape", small, "--rootfs", file, "sh", "-c", "echo $(ls /gone /dir; cat /kept/*; stat -c %a:%u /kept/b /home/u /tmp)").local(s).run()
	}
	const want = "/dir: new 124711:7 700:7 1777:0"
	equal(t, "its layers, joined", run().ok(t), want)
	again := run()
	equal(t, "a second run", again.ok(t), want)
	equal(t, "what a second run waits for", strings.Contains(again.stderr, "mayfly:"), false)
	equal(t, "uploads", stored(t, s, "uploads/"), 0)

	newCLI(t, "run", "--rootfs", "./missing.tar", "true").local(s).run().failed(t, 125, "no such file")
	newCLI(t, "image", "load", "-").local(s).stdin(strings.NewReader("not a tar archive")).run().failed(t, 1, "docker save")
}
