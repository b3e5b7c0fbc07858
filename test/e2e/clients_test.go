//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// tool is the path of something that the Makefile has installed.
func tool(name string) string { return filepath.Join(os.Getenv("MAYFLY_TEST_TOOLS"), name) }

// clientServer is a server for one suite of a client's, which can reach the test hosts.
func clientServer(t *testing.T, flags ...string) *testbed.Server {
	t.Helper()
	return ownServer(t, slices.Concat(testbed.NetworkFlags, []string{"--pool-min", "0", "--pool-max", "0"}, flags)...)
}

// runClient returns the output of a program that must succeed. dir is absolute, or relative to the
// repository. Every vendor's client is pointed at s, since its default is its vendor's service.
func runClient(t *testing.T, s *testbed.Server, dir string, argv ...string) string {
	t.Helper()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(ca, internet.CA, 0o600))
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	if cmd.Dir = dir; !filepath.IsAbs(dir) {
		cmd.Dir = filepath.Join("../..", dir)
	}
	cmd.Env = append(os.Environ(), "MAYFLY_ACCOUNT=", "MAYFLY_URL="+s.URL, "MAYFLY_API_KEY="+s.Key, "MAYFLY_TEST_CA="+ca, "MAYFLY_DATA_DIR="+s.DataDir(),
		"CREATEOS_SANDBOX_BASE_URL="+s.URL, "CREATEOS_SANDBOX_API_KEY="+s.Key, "CREATEOS_API_KEY="+s.Key,
		"EQVPS_API_URL="+s.URL+"/eqvps", "EQVPS_API_KEY="+s.Key)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v:\n%s", argv, err, out)
	}
	return string(out)
}

// leftNothing fails if a client has left a sandbox behind.
func leftNothing(t *testing.T, s *testbed.Server) {
	t.Helper()
	live, err := s.Live()
	check(t, err)
	equal(t, "sandboxes left", len(live), 0)
}

func inRepository(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("../..", name))
	check(t, err)
	return path
}

// Billing is a whole server's, so the clients' suites leave it to this. In the full suite, accounts
// begin with a microcredit, which each SDK spends on a batch.
func TestClientsRunOutOfCredit(t *testing.T) {
	t.Parallel()
	s := clientServer(t)
	_, err := s.Client.EditSettings(t.Context(), api.SettingsEdit{Billing: new(true), StartingCredits: new(api.Credits(times(0, 1)))})
	check(t, err)
	keyOf := func(id string) string {
		account, err := s.Client.CreateAccount(t.Context(), api.AccountRequest{ID: id})
		check(t, err)
		return account.Key.Secret
	}
	spent, python := keyOf("python"), tool("python/bin/python")
	runClient(t, s, "sdk/python", "env", "MAYFLY_API_KEY="+spent, python, "-B", "tests/billed.py")
	runClient(t, s, "sdk/typescript", "env", "MAYFLY_API_KEY="+keyOf("typescript"), "node", "test/billed.js")
	runClient(t, s, "test/sdk/eqvps", "env", "EQVPS_API_KEY="+spent, python, "-B", "no_credit.py")
	runSDK(t, s, "createos-ts/no-credit.mjs", "CREATEOS_SANDBOX_API_KEY="+spent)
}
