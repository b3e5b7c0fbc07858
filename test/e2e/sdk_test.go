//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"testing"

	"github.com/mayfly-vm/mayfly/test/testbed"
)

func TestCreateOSTypeScriptSDK(t *testing.T) {
	defer noSandboxLeft(t)
	runSDK(t, srv, "createos.mjs")
}

func TestCreateOSTypeScriptSDKOnTheNetwork(t *testing.T) {
	runSDK(t, ownServer(t, append([]string{"--pool-max", "0", "--bandwidth-quota", "50GiB"}, testbed.NetworkFlags...)...), "network.mjs")
}

// runSDK runs the published CreateOS SDK, unmodified. A script refuses to run without a
// loopback URL, since the SDK's default is its vendor's service.
func runSDK(t *testing.T, s *testbed.Server, script string, env ...string) {
	node := exec.CommandContext(t.Context(), "node", script)
	node.Dir = "../sdk"
	node.Env = append(append(os.Environ(), env...), "CREATEOS_SANDBOX_BASE_URL="+s.URL, "CREATEOS_SANDBOX_API_KEY="+s.Key)
	out, err := node.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	contains(t, "output", string(out), "all checks passed")
}
