//go:build linux

package testbed

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/mayfly-vm/mayfly/api"
)

// The test hosts' OCI registries. The test resolver gives Docker Hub's name to a third.
const (
	Registry        = "registry.test"
	PrivateRegistry = "private.test"
	// RegistryUser and RegistryPassword open the private one.
	RegistryUser     = "alice"
	RegistryPassword = "s3cret: 100%"

	registryAddress = "203.0.113.70"
)

func (n *Internet) serveRegistries() {
	fresh := func() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }
	n.Handle(Registry, fresh())
	n.Handle(name.DefaultRegistry, fresh())
	private := fresh()
	n.Handle(PrivateRegistry, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != RegistryUser || password != RegistryPassword {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		private.ServeHTTP(w, r)
	}))
}

// Push puts an image in one of the registries.
func (n *Internet) Push(reference string, image v1.Image) error {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(n.CA)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp4", registryAddress+":443")
	}}
	defer transport.CloseIdleConnections()
	return remote.Write(ref, image, remote.WithTransport(transport), remote.WithAuth(&authn.Basic{Username: RegistryUser, Password: RegistryPassword}))
}

// Entry is a member of a tar archive: a directory if its name ends in /, and a symbolic link if it has a Link.
type Entry struct {
	Name, Content, Link string
	Mode, UID           int
}

// Tar archives entries exactly as they are named.
func Tar(entries ...Entry) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, e := range entries {
		header := &tar.Header{Name: e.Name, Linkname: e.Link, Size: int64(len(e.Content)), Mode: int64(cmp.Or(e.Mode, 0o755)), Uid: e.UID, Gid: e.UID}
		if e.Link != "" {
			header.Typeflag = tar.TypeSymlink
		}
		if err := archive.WriteHeader(header); err != nil {
			panic(err)
		}
		_, _ = io.WriteString(archive, e.Content) // to memory, and of the size given
	}
	_ = archive.Close()
	return out.Bytes()
}

// TarHeader begins a file of an archive.
func TarHeader(name string, size int64) io.Reader {
	var out bytes.Buffer
	_ = tar.NewWriter(&out).WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644}) // to memory
	return &out
}

// Image makes one of tar archives, the lowest first. They may be compressed.
func Image(config v1.Config, layers ...[]byte) (v1.Image, error) {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: "amd64", Config: config, RootFS: v1.RootFS{Type: "layers"}})
	for _, content := range layers {
		layer, layerErr := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil })
		if err := cmp.Or(err, layerErr); err != nil {
			return nil, err
		}
		image, err = mutate.AppendLayers(image, layer)
	}
	return image, err
}

// WithArchitecture returns an image that claims to be for another.
func WithArchitecture(image v1.Image, architecture string) v1.Image {
	config, _ := image.ConfigFile() // as Image made it
	config = config.DeepCopy()
	config.Architecture = architecture
	image, _ = mutate.ConfigFile(image, config)
	return image
}

// Busybox returns a small root filesystem, as a tar archive. Its programs are the base image's.
func Busybox(ctx context.Context, s *Server) ([]byte, error) {
	sb, err := s.Client.Create(ctx, api.CreateRequest{})
	if err != nil {
		return nil, err
	}
	defer func() { _, _ = s.Client.Destroy(ctx, sb.ID) }() // Close would report it
	const script = `set -e; mkdir /small; cd /small; mkdir bin etc root; mkdir -m 1777 tmp
		cp --parents $(ldd /usr/bin/busybox | grep -o '/[^ ]*') .; cp /usr/bin/busybox bin
		python3 -c 'import os, sys; [os.symlink("busybox", "bin/" + name) for name in sys.argv[1:] if name != "busybox"]' $(busybox --list)
		echo root:x:0:0::/root:/bin/sh >etc/passwd; echo root:x:0: >etc/group; tar cf /small.tar *`
	response, err := s.Client.Exec(ctx, sb.ID, api.ExecRequest{Cmd: "bash", Args: []string{"-c", script}})
	if err != nil || response.Result.ExitCode != 0 {
		return nil, cmp.Or(err, fmt.Errorf("gather busybox: %s", strings.TrimSpace(response.Result.Stderr)))
	}
	file, err := s.Client.Download(ctx, sb.ID, "/small.tar")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}
