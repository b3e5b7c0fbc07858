//go:build linux

package e2e

import (
	"slices"
	"testing"

	"github.com/mayfly-vm/mayfly/test/testbed"
)

// The published CreateOS clients, unmodified. Each suite fails unless it has called every
// method that docs/compatibility.md lists. slowbuild_test.go runs what needs a builder.

func TestCreateOSTypeScriptSDK(t *testing.T) {
	t.Parallel()
	s := clientServer(t, "--bandwidth-quota", "50GiB")
	runSDK(t, s, "createos-ts/main.mjs")
	leftNothing(t, s)
}

func TestCreateOSPythonSDK(t *testing.T) {
	t.Parallel()
	s := clientServer(t, "--bandwidth-quota", "50GiB")
	runClient(t, s, "test/sdk/createos-py", tool("python/bin/python"), "-Bm", "pytest")
	leftNothing(t, s)
}

// runSDK runs a script of test/sdk. env has NAME=VALUE pairs.
func runSDK(t *testing.T, s *testbed.Server, script string, env ...string) {
	t.Helper()
	runClient(t, s, "test/sdk", slices.Concat([]string{"env"}, env, []string{"node", script})...)
}
