//go:build linux

package agent

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/mayfly-vm/mayfly/internal/guest/account"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// loginScript comes first in its directory, so that the image's own scripts add to its PATH.
const loginScript = "/etc/profile.d/00-image-path.sh"

func (a *agent) setDefaults(call *protocol.Call) (protocol.Reply, error) {
	defaults := *call.Request.Defaults
	a.mu.Lock()
	a.image = defaults
	a.mu.Unlock()
	if a.usedDisk { // its files are the user's by now
		return protocol.Reply{}, nil
	}
	if _, err := account.Lookup(defaults.User); err != nil {
		return protocol.Reply{}, faultf(protocol.FaultOf(err).Errno, "the image's USER is %q, which is not in its /etc/passwd or /etc/group", defaults.User)
	}
	if defaults.Dir != "" {
		_, _ = makeDirs(defaults.Dir, defaults.User, 0o755) // commands do without it
	}
	if path, ok := defaults.Env["PATH"]; ok {
		// /etc/profile sets PATH afresh, and SDKs run their scripts in a login shell.
		// An image with no such directory has nothing that would read this.
		_ = os.WriteFile(loginScript, []byte("export PATH='"+strings.ReplaceAll(path, "'", `'\''`)+"'\n"), 0o644)
	}
	return protocol.Reply{}, nil
}

func (a *agent) defaults() protocol.Defaults {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.image
}

// workDir is the image's WORKDIR, unless that has been removed.
func workDir(defaults protocol.Defaults) string {
	if defaults.Dir != "" {
		if _, err := os.Stat(defaults.Dir + "/."); err == nil {
			return defaults.Dir
		}
	}
	return "/"
}

// inImage fills in what a file operation leaves to the image.
func inImage(file *protocol.File, defaults protocol.Defaults) {
	if file.User == "" {
		file.User = defaults.User
	}
	if !filepath.IsAbs(file.Path) {
		file.Path = filepath.Join(workDir(defaults), file.Path)
	}
}
