//go:build linux

package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mayfly-vm/mayfly/internal/dirs"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const (
	releaseBuild   = "v" + image.FirecrackerRelease + "-x86_64"
	releaseArchive = "firecracker-" + releaseBuild + ".tgz"
)

// programs are the contents of firecracker and jailer.
type programs map[string]string

func standins(t *testing.T, version, jailerVersion string) programs {
	program := readFile(t, filepath.Join(filepath.Dir(testbed.Binary()), "standin"))
	return programs{"firecracker": program + "\nFirecracker v" + version, "jailer": program + "\nJailer v" + jailerVersion}
}

// dir returns a directory for PATH.
func (p programs) dir(t *testing.T) string {
	dir := t.TempDir()
	for name, content := range p {
		// By way of cp, since a file that this process had open for writing cannot be run
		// while any child of another test's has yet to close it.
		path := filepath.Join(dir, name)
		check(t, errors.Join(os.WriteFile(path+".new", []byte(content), 0o755), testbed.Command("cp", path+".new", path)))
	}
	return dir
}

// pack lays them out as Firecracker's releases do.
func (p programs) pack(t *testing.T) []byte {
	var packed bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	archive := tar.NewWriter(zipped)
	members := map[string]string{"SHA256SUMS": "", "../../escaped": "no"}
	for name, content := range p {
		members[name+"-"+releaseBuild], members[name+"-"+releaseBuild+".debug"] = content, "symbols"
	}
	for name, content := range members {
		check(t, archive.WriteHeader(&tar.Header{Name: "release-" + releaseBuild + "/" + name, Mode: 0o755, Size: int64(len(content))}))
		_, err := archive.Write([]byte(content))
		check(t, err)
	}
	check(t, errors.Join(archive.Close(), zipped.Close()))
	return packed.Bytes()
}

func checksumLine(archive []byte) string {
	return fmt.Sprintf("%x  %s\n", sha256.Sum256(archive), releaseArchive)
}

// publish serves a release, and counts the requests.
func publish(t *testing.T, archive []byte, checksum string) (url string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	path := "/v" + image.FirecrackerRelease + "/" + releaseArchive
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch requests.Add(1); {
		case r.URL.Path == path+".sha256.txt" && checksum != "":
			_, _ = w.Write([]byte(checksum))
		case r.URL.Path == path:
			_, _ = w.Write(archive)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

// ownCache has the built images, and no Firecracker.
func ownCache(t *testing.T, s *testbed.Server) string {
	cache := filepath.Join(s.Dir, "cache")
	for _, name := range (image.Store{}).Current() {
		from, to := filepath.Join(dirs.Cache(), name), filepath.Join(cache, name)
		if _, err := os.Stat(from); err == nil { // the large ones are built only on first use
			check(t, errors.Join(os.MkdirAll(to, 0o755), fsutil.LinkTree(to, from)))
		}
	}
	return cache
}

func firecrackersIn(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "firecracker-") || fsutil.IsTemp(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}

func TestSetupInstallsOnlyWhatHasItsChecksum(t *testing.T) {
	const version = image.FirecrackerRelease
	cache, good := ownCache(t, idleServer(t)), standins(t, version, version)
	setup := func(path string, args ...string) outcome {
		return newCLI(t, append([]string{"setup", "--cache-dir", cache, "--vmm", "firecracker"}, args...)...).env("PATH=" + path).run()
	}
	archive := good.pack(t)
	withSum := func(archive []byte) [2]string { return [2]string{string(archive), checksumLine(archive)} }
	for complaint, release := range map[string][2]string{
		"and its published checksum is":   {string(archive) + "x", checksumLine(archive)},
		"sha256.txt: status 404":          {string(archive), ""},
		"has no checksum of that file":    {string(archive), "<html>Sign in</html>"},
		"unpack " + releaseArchive:        withSum(archive[:len(archive)/3]),
		"x86_64/jailer-" + releaseBuild:   withSum(programs{"firecracker": good["firecracker"]}.pack(t)),
		"says that it is Jailer":          withSum(programs{"firecracker": good["jailer"], "jailer": good["jailer"]}.pack(t)),
		"holds version 1.99.0":            withSum(standins(t, "1.99.0", "1.99.0").pack(t)),
		"firecracker is not a compiled p": withSum(programs{"firecracker": "#!/bin/sh\n", "jailer": ""}.pack(t)),
	} {
		url, _ := publish(t, []byte(release[0]), release[1])
		setup("", "--firecracker-url", url).failed(t, 1, complaint, "nothing was installed")
	}
	url, requests := publish(t, archive, checksumLine(archive))
	setup("", "--firecracker-url", url, "--firecracker-sha256", strings.Repeat("0", 64)).failed(t, 1, "and --firecracker-sha256 is 000")
	setup("", "--firecracker-url", url, "--firecracker-sha256", "abc").failed(t, 1, "64 hexadecimal digits")
	setup("", "--firecracker-url", url, "--firecracker-sha256", "").failed(t, 1, "is empty")
	setup("", "--firecracker-url", "file:///etc").failed(t, 1, "http or https")
	equal(t, "what those left", fmt.Sprint(firecrackersIn(cache)), "[]")

	got := setup("", "--firecracker-url", url+"/", "--firecracker-sha256", strings.ToUpper(checksumLine(archive)[:64]), "--json")
	contains(t, "the report", got.ok(t), `"firecracker":"`+version+`"`, `"qemu":"`)
	installed := firecrackersIn(cache)
	equal(t, "installs", len(installed), 1)
	for name, content := range good {
		equal(t, name+" is the archive's", readFile(t, filepath.Join(cache, installed[0], name)) == content, true)
	}

	// From here on, nothing is downloaded.
	before := requests.Load()
	contains(t, "a second time", setup("").ok(t), "Firecracker "+version)
	for complaint, unfit := range map[string]programs{
		"Mayfly needs 1.16.0 or later": standins(t, "1.9.1", "1.9.1"),
		"and its jailer 1.17.0":        standins(t, "1.18.0", "1.17.0"),
		"has no jailer":                {"firecracker": good["firecracker"]},
		"linked dynamically":           {"firecracker": readFile(t, "/bin/sh"), "jailer": good["jailer"]},
	} {
		got := setup(unfit.dir(t))
		contains(t, "with an unfit one on PATH", got.ok(t)+got.stderr, "Firecracker "+version+",", complaint)
	}
	contains(t, "with a later one on PATH", setup(standins(t, "1.17.2", "1.17.2").dir(t)).ok(t), "Firecracker 1.17.2")
	contains(t, "without that PATH", setup("").ok(t), "Firecracker 1.17.2")
	equal(t, "installs and requests", fmt.Sprint(len(firecrackersIn(cache)), requests.Load()), fmt.Sprint(2, before))

	check(t, os.Truncate(filepath.Join(cache, firecrackersIn(cache)[1], "jailer"), 99))
	setup("").failed(t, 1, "is damaged; delete it")
	contains(t, "doctor", newCLI(t, "doctor", "--cache-dir", cache, "--data-dir", t.TempDir()).env("PATH=").run().stdout, "is damaged")
	setup(standins(t, "1.17.2", "1.17.2").dir(t)).ok(t)
	contains(t, "after it was installed again", setup("").ok(t), "Firecracker 1.17.2")
	contains(t, "a lower version", setup("", "--firecracker-url", url).stderr, "prefer the higher version")
}
