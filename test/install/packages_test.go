//go:build packages

// Package install tests what `make package` builds. The Go tests install nothing on this
// machine; the scripts install on throwaway ones.
package install

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const root = "../.."

// sh runs a script in the repository's root, with its arguments as $1 and on.
func sh(t *testing.T, script string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", append([]string{"-euo", "pipefail", "-c", script, "sh"}, args...)...)
	cmd.Dir = root
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v: %s", script, args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func contains(t *testing.T, what, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%s: %.2000q lacks %q", what, got, want)
		}
	}
}

// wantInstalled checks a tree that is meant to be at prefix.
func wantInstalled(t *testing.T, tree, prefix, zsh string) {
	t.Helper()
	for name, want := range map[string]string{
		"lib/systemd/system/mayfly.service":           "\nExecStart=" + prefix + "/bin/mayfly serve",
		"lib/systemd/system/mayfly-host.service":      "\nExecStart=" + prefix + "/bin/mayfly host",
		"share/zsh/" + zsh + "/_mayfly":               "#compdef mayfly",
		"share/fish/vendor_completions.d/mayfly.fish": "complete -c mayfly",
		"share/man/man1/mayfly.1.gz":                  "mayfly-eval(1)",
		"share/man/man1/mayfly-sandbox-exec.1.gz":     "--timeout duration",
		"share/man/man1/mayfly-serve.1.gz":            "--socket-group",
		"share/man/man1/mayfly-guest.1.gz":            "Process 1",
		"share/mayfly/examples/eval/samples.jsonl":    "example/clamp",
		"share/mayfly/examples/eval/problems.jsonl":   "example/clamp",
		"share/doc/mayfly/docs/install.md":            "ssh://",
	} {
		contains(t, name, sh(t, `gzip -cdf "$1"`, filepath.Join(tree, name)), want)
	}
	contains(t, "version", sh(t, `"$1/bin/mayfly" version`, tree), sh(t, "bin/mayfly version"))
	contains(t, "the agent", sh(t, `! "$1/bin/mayfly-guest"`, tree), "runs inside a VM")
	contains(t, "bash's completion", sh(t, `. "$1/share/bash-completion/completions/mayfly"; complete -p mayfly`, tree), "__start_mayfly")
	if odd := sh(t, `find "$1" -mindepth 1 -perm /022 -o -mindepth 1 ! -perm -444`, tree); odd != "" {
		t.Errorf("these are not readable by all, or are writable by more than root: %s", odd)
	}
}

func TestTheDeb(t *testing.T) {
	dir := t.TempDir()
	sh(t, `dpkg-deb --extract dist/*.deb "$1"`, dir)
	wantInstalled(t, dir+"/usr", "/usr", "vendor-completions")
	contains(t, "Depends", sh(t, "dpkg-deb --field dist/*.deb Depends"), "mmdebstrap", "debian-archive-keyring")
	contains(t, "its scripts", sh(t, "dpkg-deb --ctrl-tarfile dist/*.deb | tar -t"), "postinst", "prerm", "postrm")
	if owners := sh(t, `dpkg-deb --contents dist/*.deb | awk '{print $2}' | sort -u`); owners != "root/root" {
		t.Errorf("its files belong to %s", owners)
	}
}

func TestTheTarball(t *testing.T) {
	unpacked, dest := t.TempDir(), t.TempDir()+"/a b"
	sh(t, `tar -xzf dist/*-linux-amd64.tar.gz -C "$1" --strip-components=1`, unpacked)
	const install = `umask 077; DESTDIR=$2 PREFIX=/opt/sandboxes "$1/install"`
	sh(t, install+"; "+install, unpacked, dest)
	wantInstalled(t, dest+"/opt/sandboxes", "/opt/sandboxes", "site-functions")

	contains(t, "a relative PREFIX", sh(t, `! DESTDIR=$2 PREFIX=here "$1/install"`, unpacked, dest), "absolute path")
	contains(t, "an unknown flag", sh(t, `! DESTDIR=$2 "$1/install" --prefix=/usr`, unpacked, dest), "usage:")
	contains(t, "removing with another PREFIX", sh(t, `! DESTDIR=$2 "$1/install" --remove`, unpacked, dest), "set PREFIX")
	sh(t, install+" --remove", unpacked, dest)
	_ = fs.WalkDir(os.DirFS(dest), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || strings.Contains(path, "mayfly") {
			t.Errorf("after --remove: %s, %v", path, err)
		}
		return nil
	})
}

func TestVersionsSortAsCommitsDo(t *testing.T) {
	previous := "0"
	for _, described := range []string{
		"dev", sh(t, "git rev-parse --short HEAD"), sh(t, "git rev-parse --short HEAD") + "-dirty", "v0.1.0-rc1", "v0.1.0-rc1-2-gfffffff", "v0.1.0-rc2",
		"v0.1.0", "v0.1.0-dirty", "v0.1.0-1-gfffffff", "v0.1.0-1-gfffffff-dirty", "v0.1.0-2-g0000000", "v0.1.0-10-g0000000", "0.1.1", "v0.10.0",
	} {
		previous = sh(t, `v=$(deploy/package/version "$2"); dpkg --validate-version "$v"; dpkg --compare-versions "$1" lt "$v"; echo "$v"`, previous, described)
	}
	for _, described := range []string{"", "nightly", "1.0 beta", "1.0\n2.0", strings.Repeat("1.", 100)} {
		contains(t, described, sh(t, `! deploy/package/version "$1"`, described), "makes no package version")
	}
}
