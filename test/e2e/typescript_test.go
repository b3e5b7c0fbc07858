//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

func TestTypeScriptSDK(t *testing.T) {
	t.Parallel()
	s := clientServer(t, "--bandwidth-quota", "50GiB", "--build-shape", "s-1vcpu-1gb")
	archive := filepath.Join(t.TempDir(), "saved.tar")
	if full {
		check(t, internet.Push(busybox, onBusybox(t, v1.Config{Env: []string{"FROM_BASE=yes"}})))
		check(t, os.WriteFile(archive, saved(t, onBusybox(t, v1.Config{})), 0o600))
	}
	out := runClient(t, s, "sdk/typescript", "env", "MAYFLY_TEST_SAVED_IMAGE="+archive, "node", "--test-reporter=tap", "test/all.js")
	contains(t, "output", out, "# fail 0\n# cancelled 0\n")
	t.Log(strings.Join(strings.Fields(out[strings.LastIndex(out, "# tests"):]), " "))

	// The examples are compiled against the packed SDK, whose declarations are checked too.
	dir, err := os.MkdirTemp(tool("packed/typescript"), "examples")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	check(t, os.CopyFS(dir, os.DirFS("../../examples/typescript")))
	runClient(t, s, dir, "../node_modules/.bin/tsc", "--skipLibCheck", "false", "--skipDefaultLibCheck")
	for example, last := range map[string]string{
		"harness": "right: true", "fork-winner": "won with", "locked-down": "'example.com'", "two-agents": "add 2 and 3",
	} {
		contains(t, example, runClient(t, s, dir, "node", example+".js"), last)
	}
	leftNothing(t, s)
}
