//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
)

// The properties of sync are tested in internal/treesync, without a VM between its ends.
func TestSyncWithASandbox(t *testing.T) {
	t.Parallel()
	b, cache := createOn(t, srv, api.CreateRequest{Shape: small}), t.TempDir()
	large := string(randomBytes(1_000_000))
	dir := writeFiles(t, map[string]string{".gitignore": ".env\nbuild/\n", ".env": "secret", ".git/config": "mine", "src/a": "a", "b": "b", "large": large})
	write := func(name, content string) { check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644)) }
	sync := func(flags ...string) *cli {
		return newCLI(t, append([]string{"sandbox", "sync", b.Name, dir, "/work", "--user", "nobody"}, flags...)...).env("XDG_CACHE_HOME=" + cache)
	}
	const list = `find . -mindepth 1 -name .git -prune -o ! -name .env ! -path './build*' -printf '%p %M %l\n' | LC_ALL=C sort`
	same := func() {
		t.Helper()
		equal(t, "the trees", program(t, "sh", "-c", "cd "+dir+"; "+list).run().ok(t), strings.ReplaceAll(b.sh("cd /work; "+list), "rws", "rwx"))
	}
	check(t, os.Chmod(dir+"/b", 0o777))
	equal(t, "the first", sync().run().ok(t), "sent 4 files")
	equal(t, "what came", b.sh("cd /work; ls -A | xargs; stat -c %U src/a"), ".gitignore b large src\nnobody")
	equal(t, "the second", sync().run().ok(t), "up to date")

	for remote, why := range map[string]string{"/": "sync a directory under it", "~/x": "not expanded"} {
		newCLI(t, "sandbox", "sync", b.Name, dir+"/typo", remote).env("XDG_CACHE_HOME="+cache).run().failed(t, 1, why)
		_, err := os.Stat(dir + "/typo")
		equal(t, "a refused sync left no directory", os.IsNotExist(err), true)
	}

	write("src/a", "mine")
	b.sh(`cd /work; echo -n theirs >src/a; rm b; mv large moved; ln -s /etc/passwd link; mkdir -p build .git/hooks; touch build/out .git/hooks/pre-commit
		echo x >setuid; chmod 4775 setuid`)
	contains(t, "a conflict", sync().run().stderr, `both sides changed "src/a"`, `deleted "b"`)
	same()
	copies, _ := filepath.Glob(dir + "/src/a.conflict-*")
	equal(t, "both versions", readFile(t, dir+"/src/a")+" "+readFile(t, copies[0]), "mine theirs")
	equal(t, "a large file", readFile(t, dir+"/moved") == large, true)

	pulled := writeFiles(t, map[string]string{".git/config": "mine"})
	contains(t, "pull", mayfly(t, "sandbox", "pull", b.Name, "/work/.", pulled).stderr, ".git was left out")
	mayfly(t, "sandbox", "pull", b.Name, "/work/setuid", pulled+"/.git/config").failed(t, 1, "is in .git")
	for _, to := range []string{dir, pulled} {
		equal(t, "what is hostile", program(t, "find", to, "-perm", "/6000", "-o", "-name", "hooks").run().ok(t)+readFile(t, to+"/.git/config"), "mine")
	}

	before := b.snapshot(api.SnapshotRequest{})
	watch := sync("--watch").start()
	watch.stdout.await(t, "up to date")
	write("new", "from here")
	b.sh("cd /work; until [ -s new ]; do sleep 0.1; done; cp new /tmp/copy; mv /tmp/copy reply")
	watch.stdout.await(t, "received 1 file")
	_, err := srv.Client.Rollback(t.Context(), b.ID, api.RollbackRequest{SnapshotID: before.ID})
	check(t, err)
	watch.stderr.await(t, "rolled back")
	b.sh("cd /work; until [ -s reply ]; do sleep 0.1; done; rm -rf /work/*")
	watch.stderr.await(t, "lost most of its files")
	same()
	b.destroy()
	watch.wait().failed(t, 1, "the local files stay")
	equal(t, "what stays", readFile(t, dir+"/reply")+readFile(t, dir+"/src/a"), "from heremine")
}
