package oci

import (
	"context"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/mayfly-vm/mayfly/api"
)

const dockerHub = "docker.io"

// Reference is an image's name in a registry.
type Reference struct{ ref name.Reference }

// ParseReference reads one as Docker does.
func ParseReference(text string) (Reference, error) {
	if len(text) > api.MaxImageNameBytes {
		return Reference{}, invalid("an image's name may have %d bytes", api.MaxImageNameBytes)
	}
	ref, err := name.ParseReference(text)
	if err != nil || !isClean(ref.Context().RepositoryStr()) || strings.Contains(text, "//") || strings.HasPrefix(text, "/") || strings.HasPrefix(text, ".") || strings.HasPrefix(text, "~") {
		return Reference{}, invalid("%.100q is not an image's name, such as alpine:3.20 or ghcr.io/team/app:v1", text)
	}
	return Reference{ref}, nil
}

// isClean refuses a repository that would mean another as a part of a URL.
func isClean(repository string) bool { return path.Clean("/"+repository) == "/"+repository }

// Registry is the host, with any port.
func (r Reference) Registry() string { return hostOf(r.ref.Context().RegistryStr()) }

// String is the same for every way to write a reference.
func (r Reference) String() string {
	return r.Registry() + strings.TrimPrefix(r.ref.Name(), r.ref.Context().RegistryStr())
}

// Credentials returns what `docker login` has kept for the registry on this machine, or nil.
func (r Reference) Credentials(ctx context.Context) (*api.RegistryAuth, error) {
	found, err := authn.Resolve(ctx, authn.DefaultKeychain, r.ref.Context().Registry)
	if err != nil || found == authn.Anonymous {
		return nil, err
	}
	auth, err := authn.Authorization(ctx, found)
	if err != nil {
		return nil, err
	}
	return &api.RegistryAuth{Registry: r.Registry(), Username: auth.Username, Password: auth.Password, IdentityToken: auth.IdentityToken, RegistryToken: auth.RegistryToken}, nil
}

// hostOf takes a registry as Docker's configuration names it, too.
func hostOf(registry string) string {
	if _, rest, ok := strings.Cut(registry, "://"); ok {
		registry = rest
	}
	host, _, _ := strings.Cut(strings.ToLower(registry), "/")
	if host == name.DefaultRegistry || host == "registry-1."+dockerHub {
		return dockerHub
	}
	return host
}
