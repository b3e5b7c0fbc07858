//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// TestPythonSDK has one server for the SDK, its examples and its Inspect provider, which take turns.
func TestPythonSDK(t *testing.T) {
	t.Parallel()
	image := filepath.Join(t.TempDir(), "image.tar")
	if full {
		check(t, internet.Push(busybox, onBusybox(t, v1.Config{Env: []string{"FROM_BASE=yes"}})))
		check(t, os.WriteFile(image, saved(t, onBusybox(t, v1.Config{})), 0o600))
	}
	s := clientServer(t, "--bandwidth-quota", "50GiB", "--build-shape", "s-1vcpu-1gb")

	t.Run("pytest", func(t *testing.T) {
		t.Log(runClient(t, s, "sdk/python", "env", "MAYFLY_TEST_SAVED_IMAGE="+image,
			tool("python/bin/pytest"), "-q", "--basetemp", filepath.Join(t.TempDir(), "p"), "tests"))
	})
	for example, says := range map[string]string{
		"harness": "passed: ['sum']", "fork_winner": "sort -n", "locked_down": "denied  dns elsewhere.test", "two_agents": "count the mayflies",
	} {
		t.Run(example, func(t *testing.T) {
			script := inRepository(t, "examples/python/"+example+".py")
			contains(t, "output", runClient(t, s, t.TempDir(), tool("packed/python/bin/python"), "-I", script), says)
		})
	}
	leftNothing(t, s)
}
