package oci

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
)

func TestParseReference(t *testing.T) {
	digest := digestOf(nil)
	for text, want := range map[string]string{
		"alpine":                           "docker.io/library/alpine:latest",
		"docker.io/alpine:3.20":            "docker.io/library/alpine:3.20",
		"index.docker.io/library/alpine":   "docker.io/library/alpine:latest",
		"registry-1.docker.io/team/app:V1": "docker.io/team/app:V1",
		"team/app":                         "docker.io/team/app:latest",
		"GHCR.io/team/sub/app:v1":          "ghcr.io/team/sub/app:v1",
		"localhost/app":                    "localhost/app:latest",
		"localhost:5000/app":               "localhost:5000/app:latest",
		"[::1]:5000/app:v1":                "[::1]:5000/app:v1",
		"alpine@" + digest:                 "docker.io/library/alpine@" + digest,
		"alpine:3.20@" + digest:            "docker.io/library/alpine@" + digest,
	} {
		ref, err := ParseReference(text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
			continue
		}
		again, err := ParseReference(want)
		if registry, _, _ := strings.Cut(want, "/"); ref.String() != want || ref.Registry() != registry || err != nil || again.String() != want {
			t.Errorf("%s is %s at %s, then %v", text, ref, ref.Registry(), err)
		}
	}
	for _, text := range []string{
		"", "Alpine", "two words", "alpine:a:b", "alpine@sha256:12", "https://ghcr.io/app", "/srv/app", "./app", "~/app", "user@ghcr.io/app", "ghcr.io/",
		"alpine:", "team/app/", "ghcr.io/team/../app", "ghcr.io/./app", strings.Repeat("a", api.MaxImageNameBytes) + ".io/app",
	} {
		if ref, err := ParseReference(text); api.ReasonOf(err) != api.ReasonInvalid {
			t.Errorf("%.80q is %v, %v", text, ref, err)
		}
	}
}

func TestHostOf(t *testing.T) {
	for registry, want := range map[string]string{
		"https://index.docker.io/v1/": "docker.io",
		"registry-1.docker.io":        "docker.io",
		"Docker.IO":                   "docker.io",
		"ghcr.io/team":                "ghcr.io",
		"http://localhost:5000/v2/":   "localhost:5000",
		"index.docker.io.example":     "index.docker.io.example",
		"":                            "",
	} {
		if got := hostOf(registry); got != want {
			t.Errorf("%q is %q", registry, got)
		}
	}
}

func TestCredentialsAreThoseOfTheRegistry(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"DOCKER_CONFIG", "HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"} {
		t.Setenv(name, dir)
	}
	t.Setenv("REGISTRY_AUTH_FILE", "")
	t.Setenv("DOCKER_AUTH_CONFIG", "")
	const config = `{"auths": {
		"https://index.docker.io/v1/": {"auth": "YW5uOmE6Yg=="},
		"https://one.example": {"identitytoken": "identity"},
		"two.example:5000": {"registrytoken": "token"}}}`
	for _, c := range []struct {
		config, image string
		want          *api.RegistryAuth
		fails         bool
	}{
		{image: "alpine"},
		{config: config, image: "alpine", want: &api.RegistryAuth{Registry: "docker.io", Username: "ann", Password: "a:b"}},
		{config: config, image: "one.example/app", want: &api.RegistryAuth{Registry: "one.example", IdentityToken: "identity"}},
		{config: config, image: "two.example:5000/app", want: &api.RegistryAuth{Registry: "two.example:5000", RegistryToken: "token"}},
		{config: config, image: "two.example/app"},
		{config: "not JSON", image: "alpine", fails: true},
	} {
		if c.config != "" {
			if err := os.WriteFile(filepath.Join(dir, "config.json"), []byte(c.config), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		ref, _ := ParseReference(c.image)
		if got, err := ref.Credentials(t.Context()); !reflect.DeepEqual(got, c.want) || (err != nil) != c.fails {
			t.Errorf("%s: %+v, %v", c.image, got, err)
		}
	}
}
