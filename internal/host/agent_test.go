//go:build linux

package host

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestADaemonBootsOnlyTheAgentThatItStartedWith(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mayfly-guest")
	open := func(content string) agentProgram {
		err := os.WriteFile(path+".new", []byte(content), 0o600)
		err = errors.Join(err, os.Rename(path+".new", path))
		agent, openErr := openAgent(path)
		if err := errors.Join(err, openErr); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = agent.file.Close() })
		return agent
	}
	old, upgraded := open("old"), open("upgraded")
	if program, err := old.read(); err != nil || string(program) != "old" {
		t.Errorf("after an upgrade it reads %q, %v", program, err)
	}
	if err := os.WriteFile(path, []byte("another"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := upgraded.read(); err == nil || !strings.Contains(err.Error(), "restart the daemon") {
		t.Errorf("overwritten, it gives %v", err)
	}
}
