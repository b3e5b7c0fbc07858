package client

import (
	"context"
	"os/exec"
	"syscall"
)

// sshCommand keeps Ctrl-C from ssh, which a caller then needs to clean up.
func sshCommand(ctx context.Context, path string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
	return cmd
}
