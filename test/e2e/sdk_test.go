//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"testing"
)

// The published CreateOS SDK, unmodified. The script refuses to run without a
// loopback URL, since the SDK's default is its vendor's service.
func TestCreateOSTypeScriptSDK(t *testing.T) {
	defer noSandboxLeft(t)
	node := exec.CommandContext(t.Context(), "node", "createos.mjs")
	node.Dir = "../sdk"
	node.Env = append(os.Environ(), "CREATEOS_SANDBOX_BASE_URL="+srv.URL, "CREATEOS_SANDBOX_API_KEY="+srv.Key)
	out, err := node.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	contains(t, "output", string(out), "all checks passed")
}
