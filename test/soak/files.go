//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/treesync"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const (
	// filesDir has the files that the model knows, by their digests.
	filesDir = "/soak"
	maxFiles = 3
)

func digest(content string) string {
	sum := sha256.Sum256([]byte(content))
	return fmt.Sprintf("%x/%d", sum[:8], len(content))
}

// content is random bytes: mostly few, and at times enough to fill a stream's window.
func (u *user) content() string {
	content := make([]byte, u.random.IntN(pick(u, []int{1, 100, 100, 8 << 10, 8 << 10, 64 << 10, 64 << 10, 600 << 10})))
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(u.fresh()))).Read(content)
	return string(content)
}

func (u *user) download(b *box, path string) string {
	file := must(u.c.Download(u.ctx, b.id, path))
	defer file.Close()
	return string(must(io.ReadAll(file)))
}

func (u *user) readFiles(b *box) {
	var entries []api.FileInfo
	await(u.ctx, "an upload that was cut off to be finished or discarded", func() bool {
		var err error
		if entries, err = u.c.ReadDir(u.ctx, b.id, filesDir); api.ReasonOf(err) != api.ReasonNotFound {
			check(err)
		}
		return len(entries) == 0 || !strings.HasPrefix(entries[0].Name, ".")
	})
	b.observe(files, factsOf(entries, func(f api.FileInfo) (string, string) { return f.Name, digest(u.download(b, filesDir+"/"+f.Name)) }))
}

func (u *user) upload(b *box) {
	name, content := fmt.Sprint("file", u.random.IntN(maxFiles)), u.content()
	b.set(files+name, digest(content), func() {
		equal("an upload's size", must(u.c.Upload(u.ctx, b.id, filesDir+"/"+name, strings.NewReader(content), client.CreateOptions{})).Bytes, int64(len(content)))
	})
	equal("a file's size", must(u.c.Stat(u.ctx, b.id, filesDir+"/"+name)).Size, int64(len(content)))
}

func (u *user) remove(b *box) {
	name := fmt.Sprint("file", u.random.IntN(maxFiles))
	if b.now()[files+name] != "" {
		b.set(files+name, "", func() { check(u.c.Remove(u.ctx, b.id, filesDir+"/"+name, false)) })
	}
	refused("a file that is not there", errorOf(u.c.Stat(u.ctx, b.id, filesDir+"/"+name)), api.ReasonNotFound)
}

func (u *user) directories(b *box) {
	dir, first, second := "/tmp/"+u.fresh(), u.content(), u.content()
	equal("what mkdir makes", must(u.c.Mkdir(u.ctx, b.id, dir+"/empty", client.CreateOptions{})).Type, api.TypeDir)
	must(u.c.UploadArchive(u.ctx, b.id, dir, bytes.NewReader(testbed.Tar(testbed.Entry{Name: "a", Content: first}, testbed.Entry{Name: "deep/b", Content: second})), ""))
	body := must(u.c.DownloadArchive(u.ctx, b.id, dir))
	defer body.Close()
	got := state{}
	for archive := tar.NewReader(body); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(err)
		got[path.Clean(header.Name)] = digest(string(must(io.ReadAll(archive))))
	}
	delete(got, ".")
	equal("an archive", fmt.Sprint(got), fmt.Sprint(state{"a": digest(first), "deep": digest(""), "deep/b": digest(second), "empty": digest("")}))
	check(u.c.Remove(u.ctx, b.id, dir, true))
}

func (u *user) sync(b *box) {
	scratch := must(os.MkdirTemp(u.soak.daemon.Dir, "sync-"))
	defer os.RemoveAll(scratch)
	local, remote, ours, theirs := filepath.Join(scratch, "tree"), "/tmp/"+u.fresh(), u.content(), u.content()
	check(errors.Join(os.Mkdir(local, 0o755), os.WriteFile(filepath.Join(local, "ours"), []byte(ours), 0o644)))
	must(u.c.Upload(u.ctx, b.id, remote+"/theirs", strings.NewReader(theirs), client.CreateOptions{}))
	c := u.c
	session := must(treesync.Open(treesync.Config{
		Dir: local, StateDir: filepath.Join(scratch, "state"), Peer: b.id + remote,
		Send: func(ctx context.Context, tree string, round io.Reader) (io.ReadCloser, error) {
			return c.SyncRound(ctx, b.id, remote, "", tree, round)
		},
	}))
	defer session.Close()
	report := must(session.Sync(u.ctx))
	expect(report.Sent == 1 && report.Received == 1 && len(report.Failed) == 0, "a sync gave %+v", report)
	equal("what a sync sent", digest(u.download(b, remote+"/ours")), digest(ours))
	equal("what it received", digest(string(must(os.ReadFile(filepath.Join(local, "theirs"))))), digest(theirs))
	check(u.c.Remove(u.ctx, b.id, remote, true))
}
