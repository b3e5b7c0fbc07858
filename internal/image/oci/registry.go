package oci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/version"
)

// stall is how long a registry may send nothing.
const stall = time.Minute

// Dial makes every connection of a pull: to the registry, its token service, and wherever they redirect.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Pull reads an image's configuration. Its layers can be opened for as long as ctx lasts.
func Pull(ctx context.Context, ref Reference, auths []api.RegistryAuth, dial Dial) (*Image, error) {
	// No proxy, which would dial what dial refuses.
	connections := &http.Transport{TLSHandshakeTimeout: stall, DisableCompression: true, MaxResponseHeaderBytes: 1 << 20,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return impatient{conn}, nil
		},
	}
	context.AfterFunc(ctx, connections.CloseIdleConnections)
	auth := authn.Anonymous
	for _, a := range auths {
		if hostOf(a.Registry) == ref.Registry() {
			auth = authn.FromConfig(authn.AuthConfig{Username: a.Username, Password: a.Password, IdentityToken: a.IdentityToken, RegistryToken: a.RegistryToken})
		}
	}
	image, err := pull(ref, remote.WithContext(ctx), remote.WithAuth(auth), remote.WithTransport(bounded{connections}), remote.WithUserAgent("mayfly/"+version.Version),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: "amd64"}))
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return image, explain(err, ref, auth != authn.Anonymous)
}

func pull(ref Reference, options ...remote.Option) (*Image, error) {
	found, err := remote.Image(ref.ref, options...)
	if err != nil {
		return nil, err
	}
	manifest, err := found.Manifest()
	if err != nil {
		return nil, err
	}
	if size := manifest.Config.Size; size <= 0 || size > api.MaxImageConfigBytes {
		return nil, invalid("its configuration has %d bytes; the limit is %d", size, api.MaxImageConfigBytes)
	}
	config, err := found.RawConfigFile()
	if err != nil {
		return nil, err
	}
	var layers []Layer
	for _, described := range manifest.Layers {
		layers = append(layers, Layer{Bytes: described.Size, open: func() (stored io.ReadCloser, err error) {
			layer, err := found.LayerByDigest(described.Digest)
			if err == nil {
				stored, err = layer.Compressed()
			}
			return stored, explain(err, ref, true)
		}})
	}
	return newImage(config, layers)
}

// explain gives a registry's failure a reason. None is one that clients would retry for ever.
func explain(err error, ref Reference, hadAuth bool) error {
	if ours, ok := errors.AsType[*api.Error](err); ok {
		return ours
	}
	refusal, refused := errors.AsType[*transport.Error](err)
	_, garbled := errors.AsType[*json.SyntaxError](err)
	switch {
	case err == nil:
		return nil
	case garbled:
		return api.Errorf(api.ReasonRegistry, "%s does not answer as a container registry does; check the image's name", ref.Registry())
	case refused && refusal.StatusCode == http.StatusNotFound:
		return api.Errorf(api.ReasonNotFound, "%s has no such image or tag", ref.Registry())
	case refused && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden):
		if hadAuth {
			return api.Errorf(api.ReasonForbidden, "%s has no such image, or refuses the credentials that were sent", ref.Registry())
		}
		return api.Errorf(api.ReasonForbidden, "%s has no such image, or it is private; for that, run `docker login %[1]s` or send registry_auth", ref.Registry())
	}
	return api.Errorf(api.ReasonRegistry, "%.600s", strings.TrimSpace(err.Error()))
}

// impatient gives up on a peer that has gone quiet.
type impatient struct{ net.Conn }

func (c impatient) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(stall))
	return c.Conn.Read(p)
}

// bounded limits manifests, of which the library would hold and decode 100 MiB.
type bounded struct{ http.RoundTripper }

func (b bounded) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.RoundTripper.RoundTrip(request)
	first := request
	for first.Response != nil { // it is a redirect
		first = first.Response.Request
	}
	if parts := strings.Split(first.URL.Path, "/"); err == nil && len(parts) > 2 && parts[len(parts)-2] == "manifests" {
		response.Body = &limitedBody{response.Body, api.MaxManifestBytes}
	}
	return response, err
}

type limitedBody struct {
	io.ReadCloser
	left int
}

func (b *limitedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.left -= n; b.left < 0 {
		return 0, fmt.Errorf("its manifest is over the limit of %d bytes", api.MaxManifestBytes)
	}
	return n, err
}
