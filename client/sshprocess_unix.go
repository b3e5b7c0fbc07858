//go:build !windows

package client

import (
	"context"
	"os/exec"
)

// sshCommand keeps ssh in the terminal's foreground, where it can prompt, but deaf to the
// terminal's signals: it is after Ctrl-C that a caller needs it to clean up.
func sshCommand(ctx context.Context, path string, args []string) *exec.Cmd {
	return exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", `trap '' INT QUIT HUP; exec "$0" "$@"`, path}, args...)...)
}
