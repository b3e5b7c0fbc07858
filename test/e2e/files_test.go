//go:build linux

package e2e

import (
	"archive/tar"
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func (b box) upload(path, content string, options client.CreateOptions) {
	b.t.Helper()
	_, err := b.server.Client.Upload(b.t.Context(), b.ID, path, strings.NewReader(content), options)
	check(b.t, err)
}

func TestFileSizes(t *testing.T) {
	t.Parallel()
	b := createOn(t, srv, api.CreateRequest{Shape: small}) // so that the whole suite's largest cannot be held in memory
	for _, size := range []int64{0, 20_000, 5_000_000, int64(times(30_000_000, 300_000_000))} {
		sent, received := sha256.New(), sha256.New()
		content := io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{byte(size)}), size), sent)
		uploaded, err := srv.Client.Upload(t.Context(), b.ID, "/data/file", content, client.CreateOptions{})
		check(t, err)
		equal(t, "upload", uploaded, api.Upload{Bytes: size, Path: "/data/file"})

		file, err := srv.Client.Download(t.Context(), b.ID, "/data/file")
		check(t, err)
		n, err := io.Copy(received, file)
		check(t, errors.Join(err, file.Close()))
		equal(t, "size", n, size)
		equal(t, "mode", file.Mode, 0o644)
		equal(t, "hash", fmt.Sprintf("%x", received.Sum(nil)), fmt.Sprintf("%x", sent.Sum(nil)))
	}
}

func TestInterruptedUploadChangesNothing(t *testing.T) {
	b := newBox(t)
	b.upload("/data/file", "old", client.CreateOptions{})
	content, writer := io.Pipe()
	failed := make(chan error, 1)
	go func() {
		_, err := srv.Client.Upload(t.Context(), b.ID, "/data/file", content, client.CreateOptions{})
		failed <- err
	}()
	_, err := writer.Write(make([]byte, 1<<20))
	check(t, err)
	eventually(t, "the upload to begin", func() bool { return b.sh("ls -A /data | wc -l") == "2" })
	equal(t, "content meanwhile", b.sh("cat /data/file"), "old")
	writer.CloseWithError(iotest.ErrTimeout)
	equal(t, "failed", <-failed != nil, true)
	eventually(t, "the partial file to go", func() bool { return b.sh("ls -A /data") == "file" })
	equal(t, "content", b.sh("cat /data/file"), "old")
}

// The refusal comes while the server waits for the body, and this client reads only once it has sent all.
func TestARefusedUploadIsNotReset(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	conn := must(net.Dial("tcp", strings.TrimPrefix(b.server.URL, "http://")))(t)
	defer conn.Close()
	const size = 1 << 20
	fmt.Fprintf(conn, "PUT %s HTTP/1.1\r\nHost: x\r\n%s: %s\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n", b.path("/files?path=/proc/x"), api.KeyHeader, b.server.Key, size)
	answer := bufio.NewReader(conn)
	must(answer.Peek(1))(t)
	for range size >> 10 {
		must(conn.Write(make([]byte, 1<<10)))(t)
	}
	response, err := http.ReadResponse(answer, nil)
	check(t, err)
	defer response.Body.Close()
	equal(t, "the status", response.StatusCode, http.StatusForbidden)
}

func TestDownloadThatIsCutShortIsAnError(t *testing.T) {
	b := newBox(t)
	b.sh("truncate -s 2G /tmp/big")
	file, err := srv.Client.Download(t.Context(), b.ID, "/tmp/big")
	check(t, err)
	defer file.Close()
	b.sh("truncate -s 0 /tmp/big")
	_, err = io.Copy(io.Discard, file)
	equal(t, "error", err, io.ErrUnexpectedEOF)
}

func TestUploadForAUser(t *testing.T) {
	b := newBox(t)
	b.sh("useradd app")
	b.upload("/srv/new/dir/secret", "a", client.CreateOptions{Mode: 0o600, User: "app"})
	request := script("cd /srv/new/dir && echo b >>secret && cat secret && touch next && stat -c %U:%a secret ..")
	request.User = "app"
	equal(t, "result", b.exec(request), api.ExecResult{Stdout: "ab\napp:600\napp:755\n"})
}

func TestFileErrorsCarryTheErrno(t *testing.T) {
	b := newBox(t)
	b.sh("cd /tmp; mkdir -p dir/sub; touch file; mkfifo fifo; ln -s file link; ln -s loop loop; ln -s /proc proc; ln -s nowhere dangling")
	for _, c := range []struct {
		method, route, path, more string
		status                    int
		errno, says               string
	}{
		{"GET", "", "/tmp/nope", "", 404, "ENOENT", "/tmp/nope: no such file"},
		{"GET", "", "/tmp/dir", "", 400, "EISDIR", "files/archive"},
		{"GET", "", "/tmp/fifo", "", 400, "EINVAL", "not a regular file"},
		{"GET", "", "/tmp/link", "", 400, "ELOOP", "use /tmp/file"},
		{"GET", "", "/tmp/link", "&permissive=true", 200, "", ""},
		{"GET", "", "/tmp/loop", "&permissive=true", 400, "ELOOP", "/tmp/loop"},
		{"GET", "", "/proc/version", "", 403, "EPERM", "/proc"},
		{"GET", "", "/tmp/proc/version", "&permissive=true", 403, "EPERM", "/proc"},
		{"GET", "", "tmp/file", "", 400, "", "absolute"},
		{"GET", "", "/tmp/../tmp/file", "", 400, "", "canonical"},
		{"GET", "", "/tmp/a#b", "", 400, "", "permissive=true"},
		{"GET", "", "/tmp/a\x00b", "&permissive=true", 400, "", "NUL"},
		{"GET", "", "", "", 400, "", "path"},
		{"PUT", "", "/tmp/dir", "", 400, "EISDIR", "is a directory"},
		{"PUT", "", "/tmp/file/x", "", 400, "ENOTDIR", "not a directory"},
		{"PUT", "", "/tmp/dangling", "&permissive=true", 404, "ENOENT", "nowhere"},
		{"PUT", "", "/dev/null", "", 403, "EPERM", "/dev"},
		{"PUT", "", "/tmp/" + strings.Repeat("n", 300), "", 400, "ENAMETOOLONG", "too long"},
		{"PUT", "", "/tmp/x", "&mode=rw", 400, "", "octal"},
		{"PUT", "", "/tmp/x", "&user=zed", 400, "EINVAL", "zed"},
		{"PUT", "/archive", "/tmp/dir", "", 400, "EINVAL", "bad tar archive"},
		{"GET", "/archive", "/tmp/file", "", 400, "ENOTDIR", "not a directory"},
		{"GET", "/list", "/tmp/file", "", 400, "ENOTDIR", "not a directory"},
		{"GET", "/stat", "/tmp/nope", "", 404, "ENOENT", "no such file"},
		{"POST", "/mkdir", "/tmp/file", "", 400, "ENOTDIR", "not a directory"},
		{"DELETE", "", "/tmp/dir", "", 409, "ENOTEMPTY", "recursive=true"},
		{"DELETE", "", "/tmp/nope", "&recursive=true", 404, "ENOENT", "no such file"},
		{"DELETE", "", "/", "&recursive=true", 403, "EPERM", "destroy"},
	} {
		what := fmt.Sprintf("%s %s %.20q", c.method, c.route, c.path)
		body := map[bool]string{true: "content"}[c.method == http.MethodPut]
		got := send(t, srv, c.method, b.path("/files"+c.route+"?path="+url.QueryEscape(c.path)+c.more), body)
		if equal(t, what, got.status, c.status); got.status != http.StatusOK {
			failure := decode[api.ErrorEnvelope](t, got.body)
			equal(t, what, failure.Errno, c.errno)
			contains(t, what, failure.Message, c.says)
		}
	}
}

func TestListStatMkdirRemove(t *testing.T) {
	b := newBox(t)
	ctx, c := t.Context(), srv.Client
	const odd = "c# a?b=1&c %41\n€"
	dir, err := c.Mkdir(ctx, b.ID, "/w/a", client.CreateOptions{Mode: 0o700})
	check(t, err)
	equal(t, "directory", dir.Type+dir.Mode, "dir0700")
	b.upload("/w/"+odd, "12345", client.CreateOptions{Mode: 0o755})
	b.sh("ln -s a /w/b; mkdir /many; cd /many; touch $(seq 1100)")

	entries, err := c.ReadDir(ctx, b.ID, "/w")
	check(t, err)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name+" "+entry.Type+" "+entry.Mode+" "+entry.LinkTarget)
	}
	equal(t, "entries", strings.Join(got, "|"), "a dir 0700 |b symlink 0777 a|"+odd+" file 0755 ")
	info, err := c.Stat(ctx, b.ID, "/w/"+odd)
	check(t, err)
	equal(t, "size", info.Size, 5)
	page := decode[api.Envelope[api.Page[api.FileInfo]]](t, send(t, srv, "GET", b.path("/files/list?path=/many&offset=50"), "").body).Data
	equal(t, "page", page.Pagination, api.Pagination{Total: 1100, Limit: 1000, Offset: 50, Count: 1000})

	b.sh(`mkdir /dev/shm/odd; cd /dev/shm/odd; touch -d @999999999999 late; touch -d @-999999999999 early; mkdir /odd; mount --bind . /odd`)
	entries, err = c.ReadDir(ctx, b.ID, "/odd")
	check(t, err)
	equal(t, "years that no client could read", fmt.Sprint(entries[0].ModifiedAt.Year(), entries[1].ModifiedAt.Year()), "1 9999")
	if full {
		b.sh(`mkdir /links; python3 -c 'import os; [os.symlink("<" * 4000, f"/links/{n}") for n in range(1000)]'`)
		entries, err = c.ReadDir(ctx, b.ID, "/links")
		check(t, err)
		equal(t, "links that would not fit in one reply", len(entries), 1000)
	}

	check(t, c.Remove(ctx, b.ID, "/w/b", false))
	equal(t, "a link's target stays", b.sh("ls -d /w/a"), "/w/a")
	check(t, c.Remove(ctx, b.ID, "/w", true))
	_, err = c.Stat(ctx, b.ID, "/w")
	refused(t, err, api.ReasonNotFound)
}

// GNU tar in the guest stands for other people's tools, at both ends.
func TestArchivesWorkWithTar(t *testing.T) {
	b := newBox(t)
	made := b.exec(script("mkdir -p /src/empty /src/sub; cd /src; echo hi >sub/f; chmod 751 sub/f; ln -s sub/f link; ln sub/f hard; tar c ."))
	uploaded, err := srv.Client.UploadArchive(t.Context(), b.ID, "/dst", strings.NewReader(made.Stdout), "nobody")
	check(t, err)
	equal(t, "bytes", uploaded.Bytes, 3)
	equal(t, "owners", b.sh("find /dst ! -user nobody"), "")

	archive, err := srv.Client.DownloadArchive(t.Context(), b.ID, "/dst")
	check(t, err)
	packed, err := io.ReadAll(archive)
	check(t, errors.Join(err, archive.Close()))
	request := script(`mkdir /back; tar xC /back; show() { cd $1; find . -mindepth 1 -printf '%p %y %m %l\n' | sort; cat link; }; diff <(show /src) <(show /back)`)
	request.Stdin = string(packed)
	equal(t, "differences", b.exec(request), api.ExecResult{})

	var escape bytes.Buffer
	writer := tar.NewWriter(&escape)
	check(t, errors.Join(writer.WriteHeader(&tar.Header{Name: "../out", Mode: 0o644}), writer.Close()))
	_, err = srv.Client.UploadArchive(t.Context(), b.ID, "/dst", &escape, "")
	contains(t, "error", refused(t, err, api.ReasonInvalid).Message, "outside")
}
