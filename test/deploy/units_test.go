//go:build linux && chart

package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func unitFiles(t *testing.T) []string {
	paths, err := filepath.Glob(units + "/*.service")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no units: %v", err)
	}
	return paths
}

func TestSystemdAcceptsTheUnits(t *testing.T) {
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip("*** systemd-analyze is not installed ***")
	}
	// It looks for the program, which is not installed.
	program, err := filepath.Abs(root + "bin/mayfly")
	check(t, err)
	dir, args := t.TempDir(), []string{"verify", "--man=no"}
	for _, path := range unitFiles(t) {
		unit, err := os.ReadFile(path)
		check(t, err)
		path = filepath.Join(dir, filepath.Base(path))
		check(t, os.WriteFile(path, []byte(strings.Replace(string(unit), "ExecStart=mayfly", `ExecStart="`+program+`"`, 1)), 0o644))
		args = append(args, path)
	}
	// A misspelt setting gets only a warning.
	if out, err := exec.CommandContext(t.Context(), "systemd-analyze", args...).CombinedOutput(); err != nil || strings.Contains(string(out), "mayfly") {
		t.Errorf("%v: %s", err, out)
	}
}
