//go:build linux

package main

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"path"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/dirs"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

// synced returns a running sandbox whose files are all on its disk.
func (u *user) synced() *box {
	for len(u.boxes) >= maxBoxes {
		u.destroy(u.boxes[0])
	}
	b := u.create(api.CreateRequest{Shape: small}, newGuest())
	u.upload(b)
	u.shell(b, "sync")
	return b
}

func (u *user) coldBoot() {
	b := u.synced()
	u.pause(b)
	u.resume(b, true)
}

func (u *user) diskSnapshot() {
	b, name := u.synced(), u.fresh()
	u.save(b, api.SnapshotRequest{Name: name, Type: api.SnapshotDisk})
	saved := maps.Clone(b.now())
	saved.replace(memory, nil)
	u.destroy(b)
	u.create(api.CreateRequest{SnapshotID: name}, saved)
	u.owned.set(snapshots+name, "", func() { must(u.c.DeleteSnapshot(u.ctx, name)) })
}

func (u *user) verify() {
	problems := must(u.operator.Verify(u.ctx)).Problems
	expect(len(problems) == 0, "verify found %+v", problems)
}

// backUp asks the daemon as the command does. The command itself would start another if this one were down.
func (u *user) backUp() {
	u.needsAll, u.startsVMs = true, true
	wanted := map[string]bool{"mayfly.db": true, "secret.key": true}
	ours := factsOf(must(u.c.Snapshots(u.ctx, "")), func(s api.Snapshot) (string, string) { return s.ID, yes })
	for _, item := range must(u.operator.DiskUsage(u.ctx)).Items {
		if item.Kind == api.StoredSnapshot && ours[item.ID] == yes {
			wanted[item.Dir+"/disk"] = true
		}
	}
	local := http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return fsutil.DialUnix(ctx, dirs.Socket(u.soak.daemon.DataDir()))
	}}
	body := open(u.ctx, &local, http.MethodPost, "http://mayfly/local/backup", "")
	defer body.Close()
	for archive := tar.NewReader(body); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(err)
		delete(wanted, path.Clean(header.Name))
	}
	expect(len(wanted) == 0, "a backup lacks %v", wanted)
}
