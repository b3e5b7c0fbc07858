//go:build linux

package operator

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"slices"
	"strconv"

	"github.com/mayfly-vm/mayfly/internal/dirs"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

// reachDaemon tells a user who is not root why the daemon's socket does not open, if it does not.
func reachDaemon(ctx context.Context, dataDir string) error {
	socket := dirs.Socket(dataDir)
	conn, err := fsutil.DialUnix(ctx, socket)
	if err == nil {
		return conn.Close()
	}
	if !errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("no daemon is running in %s, and only root can start one; run `%s`", dataDir, startCommand())
	}
	info, err := os.Stat(socket)
	if err != nil {
		info, err = os.Stat(dataDir)
	}
	if err != nil || groupOf(info) == 0 || info.Mode()&0o030 == 0 {
		return fmt.Errorf("the daemon of %s is open only to root; run this with sudo, or make the group %s, join it, and restart the daemon", dataDir, defaultGroup)
	}
	gid := strconv.Itoa(groupOf(info))
	name, account := gid, "$USER"
	if group, err := user.LookupGroupId(gid); err == nil {
		name = group.Name
	}
	if me, err := user.Current(); err == nil {
		if ids, _ := me.GroupIds(); slices.Contains(ids, gid) {
			return fmt.Errorf("you joined the group %s after this session began; log in again, or run `newgrp %[1]s`", name)
		}
		account = me.Username
	}
	return fmt.Errorf("the local daemon is for root and the group %s; join that with `sudo usermod -aG %[1]s %s` and log in again", name, account)
}

// startCommand starts a daemon that stays.
func startCommand() string {
	if _, err := os.Stat("/run/systemd/system"); err == nil {
		for _, dir := range []string{"/etc", "/usr/local/lib", "/usr/lib"} {
			if _, err := os.Stat(dir + "/systemd/system/mayfly.service"); err == nil {
				return "sudo systemctl start mayfly"
			}
		}
	}
	return "sudo mayfly serve"
}
