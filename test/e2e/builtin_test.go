//go:build linux && images

package e2e

import (
	"bytes"
	"fmt"
	"image/color"
	"image/png"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// login runs a script as SDKs do.
func (b box) login(text string) string {
	b.t.Helper()
	return b.ok(api.ExecRequest{Cmd: "bash", Args: []string{"-lec", text}})
}

func (b box) put(path string, content []byte) {
	b.t.Helper()
	_, err := b.server.Client.Upload(b.t.Context(), b.ID, path, bytes.NewReader(content), client.CreateOptions{})
	check(b.t, err)
}

// documented holds the manual to the first two numbers of each program's version.
func (b box) documented(programs map[string]string) {
	b.t.Helper()
	manual, err := os.ReadFile("../../docs/images.md")
	check(b.t, err)
	for name, command := range programs {
		version := regexp.MustCompile(`\d+\.\d+`).FindString(b.login(command))
		if !strings.Contains(string(manual), name+" "+version) || version == "" {
			b.t.Errorf("docs/images.md does not list %s %s", name, version)
		}
	}
}

func TestImagesDevbox(t *testing.T) {
	t.Parallel()
	b := createOn(t, imageServer(t), api.CreateRequest{Rootfs: api.DevboxRootfs, Shape: "s-2vcpu-2gb"})
	for language, script := range map[string]string{
		"Python": `python -c 'import numpy, pandas, matplotlib.pyplot as p; p.plot([1]); p.savefig("a.png"); print(pandas.Series(numpy.arange(3, 10)).sum())'; test -s a.png`,
		"Node":   `node -p '6 * 7'`,
		"Bun":    `echo 'const n: number = 6; console.log(n * 7)' >a.ts; bun a.ts`,
		"C":      `echo 'int printf(const char *, ...); int main() { printf("%d", 6 * 7); }' >a.c; make -s a; ./a`,
		"C++":    `printf '#include <cstdio>\nint main() { std::printf("%%d", *new int(42)); }' | g++ -xc++ -; ./a.out`,
		"Go":     `go mod init answer 2>&-; echo 'package main; func main() { println(6 * 7) }' >a.go; go install; answer 2>&1`,
		"Rust":   `cargo new -q answer; cd answer; echo 'fn main() { println!("{}", 6 * 7); }' >src/main.rs; cargo run -q`,
	} {
		equal(t, language, b.login("cd $(mktemp -d); "+script), "42")
	}
	equal(t, "Go packages that are not compiled yet", b.login(`go list -deps -f '{{if .Stale}}{{.ImportPath}}{{end}}' testing net/http`), "")
	python := func(name string) string {
		return "ls -d /usr/local/lib/python3*/dist-packages/" + name + "-*.dist-info | sed s/.*" + name + "//"
	}
	b.documented(map[string]string{
		"Python": "python -V", "numpy": python("numpy"), "pandas": python("pandas"), "matplotlib": python("matplotlib"), "Node": "node -v", "npm": "npm -v", "Bun": "bun -v",
		"Go": "go version", "Rust": "rustc -V", "GCC": "gcc -dumpfullversion", "Docker": "docker --version",
	})

	b.put("/etc/docker/certs.d/"+testbed.Registry+"/ca.crt", internet.CA)
	equal(t, "docker run", b.login("docker run --rm "+busybox+" sh -c 'echo $FROM_BASE $(wget -qO- http://a.test)'"), "yes a.test")
	contains(t, "its storage", b.login("docker info -f '{{.Driver}}'"), "overlay")
	b.put("/saved.tar", saved(t, onBusybox(t, v1.Config{Cmd: []string{"echo", "loaded"}})))
	b.pause()
	b.resume()
	equal(t, "after a pause", b.login("docker load -qi /saved.tar >/dev/null; docker run --rm saved:1"), "loaded")
}

// The sandbox makes the packages, and the test hosts serve them under the names that its tools ask for.
func TestImagesPackageManagers(t *testing.T) {
	t.Parallel()
	s := imageServer(t)
	const ca = "/usr/local/share/ca-certificates/test.crt"
	b := createOn(t, s, api.CreateRequest{Rootfs: api.DevboxRootfs, Envs: map[string]string{"PIP_CERT": ca, "NODE_EXTRA_CA_CERTS": ca}})
	equal(t, "what its build left", b.login("find /tmp /var/lib/apt/lists /var/cache/apt -type f -size +0"), "")
	b.put(ca, internet.CA)
	b.login(`mkdir -p /made/{deb/DEBIAN,deb/usr/bin,wheel/tool-1.dist-info,package}; cd /made
		printf 'Package: tool\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: a tool\n' | tee Packages >deb/DEBIAN/control
		printf '#!/bin/sh\necho from apt' | tee deb/usr/bin/apt-tool | sed s/apt/npm/ >package/run; chmod +x deb/usr/bin/* package/run
		dpkg-deb -b deb tool.deb
		printf 'Filename: tool.deb\nSize: %s\nSHA256: %s\n' $(stat -c %s tool.deb) $(sha256sum <tool.deb | cut -c-64) >>Packages
		echo '{"name": "tool", "version": "1.0.0", "bin": {"npm-tool": "run"}}' >package/package.json; tar czf tool.tgz package
		cd wheel; echo 'def main(): print("from pip")' >tool.py; cd tool-1.dist-info; touch RECORD
		printf 'Metadata-Version: 2.1\nName: tool\nVersion: 1\n' >METADATA; printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >WHEEL
		printf '[console_scripts]\npip-tool = tool:main\n' >entry_points.txt; cd ..; python -m zipfile -c ../tool-1-py3-none-any.whl *
		rm /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] http://apt.test ./' >/etc/apt/sources.list`)
	made := filepath.Join(t.TempDir(), "made")
	newCLI(t, "sandbox", "pull", b.ID, "/made", made).local(s).run().ok(t)
	site := http.NewServeMux()
	site.Handle("/", http.FileServer(http.Dir(made)))
	site.HandleFunc("/simple/tool/", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `<!DOCTYPE html><a href="/tool-1-py3-none-any.whl">tool-1-py3-none-any.whl</a>`)
	})
	site.HandleFunc("/tool", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"name": "tool", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "tool", "version": "1.0.0", "bin": {"npm-tool": "run"}, "dist": {"tarball": "https://registry.npmjs.org/tool.tgz"}}}}`)
	})
	for _, host := range []string{"apt.test", "pypi.org", "registry.npmjs.org"} {
		internet.Handle(host, site)
	}
	for manager, command := range map[string]string{"apt": "apt-get install tool", "pip": "pip install tool", "npm": "npm install -g tool"} {
		equal(t, command, b.login(command+" >&2; "+manager+"-tool"), "from "+manager)
	}
}

func TestImagesBrowser(t *testing.T) {
	t.Parallel()
	b := createOn(t, imageServer(t), api.CreateRequest{Rootfs: api.BrowserRootfs, Shape: "s-2vcpu-2gb", IngressEnabled: true})
	b.put("/site/index.html", []byte(`<body style="background: #123456"><script>document.title = "from a script"</script>`))
	b.login("busybox httpd -p 127.0.0.1:8000 -h /site")
	picture := filepath.Join(t.TempDir(), "page.png")
	runSDK(t, b.server, "browser.mjs", "CDP_URL="+b.url(9222), "PAGE_URL=http://127.0.0.1:8000/", "SCREENSHOT="+picture)
	file, err := os.Open(picture)
	check(t, err)
	defer file.Close()
	page, err := png.Decode(file)
	check(t, err)
	equal(t, "the picture", fmt.Sprint(page.Bounds().Max, color.RGBAModel.Convert(page.At(160, 100))), "(320,200) {18 52 86 255}")
	b.documented(map[string]string{"Chromium": "chromium-headless-shell --version"})
}
