package client

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"

	"github.com/mayfly-vm/mayfly/api"
)

// CreateOptions applies to what a call creates.
type CreateOptions struct {
	// Mode is the permission bits. Zero means 0644 for a file and 0755 for a directory.
	Mode fs.FileMode
	// User is the owner: a name or uid, optionally with :group. Empty means the image's USER, or root.
	User string
}

func fileRequest(method, id, route, path string, options CreateOptions) request {
	r := request{method: method, path: sandboxPath(id, "/files"+route), query: url.Values{"path": {path}, "permissive": {"true"}}}
	setIf(r.query, "user", options.User)
	if options.Mode != 0 {
		r.query.Set("mode", fmt.Sprintf("%04o", options.Mode.Perm()))
	}
	return r
}

// Upload writes a file, whole or not at all, creating its parents.
func (c *Client) Upload(ctx context.Context, id, path string, content io.Reader, options CreateOptions) (api.Upload, error) {
	r := fileRequest(http.MethodPut, id, "", path, options)
	r.raw, r.contentType = io.NopCloser(content), "application/octet-stream"
	return call[api.Upload](ctx, c, r)
}

// File is a download in progress. Read returns io.EOF only if all of it arrived.
type File struct {
	io.ReadCloser
	Size int64
	Mode fs.FileMode
}

// Download reads a file. The caller must close it.
func (c *Client) Download(ctx context.Context, id, path string) (*File, error) {
	response, err := c.send(ctx, fileRequest(http.MethodGet, id, "", path, CreateOptions{})) //nolint:bodyclose // the caller's
	if err != nil {
		return nil, err
	}
	mode, _ := strconv.ParseUint(response.Header.Get(api.FileModeHeader), 8, 32)
	return &File{ReadCloser: response.Body, Size: response.ContentLength, Mode: fs.FileMode(mode).Perm()}, nil
}

// UploadArchive extracts a tar archive into a directory, which it creates. user is as in CreateOptions.
func (c *Client) UploadArchive(ctx context.Context, id, dir string, archive io.Reader, user string) (api.Upload, error) {
	r := fileRequest(http.MethodPut, id, "/archive", dir, CreateOptions{User: user})
	r.raw, r.contentType = io.NopCloser(archive), "application/x-tar"
	return call[api.Upload](ctx, c, r)
}

// DownloadArchive reads a directory's contents as a tar archive, which the caller
// must close. The sandbox wrote it: extract it as you would any stranger's.
func (c *Client) DownloadArchive(ctx context.Context, id, dir string) (io.ReadCloser, error) {
	return c.open(ctx, fileRequest(http.MethodGet, id, "/archive", dir, CreateOptions{}))
}

// Stat describes a file, or a link itself.
func (c *Client) Stat(ctx context.Context, id, path string) (api.FileInfo, error) {
	return call[api.FileInfo](ctx, c, fileRequest(http.MethodGet, id, "/stat", path, CreateOptions{}))
}

// ReadDir lists a directory, by name.
func (c *Client) ReadDir(ctx context.Context, id, dir string) ([]api.FileInfo, error) {
	// The sandbox says how many entries there are, so the count needs a bound.
	const most = 1_000_000
	entries, err := allPages[api.FileInfo](ctx, c, fileRequest(http.MethodGet, id, "/list", dir, CreateOptions{}), 0, most+1)
	if len(entries) > most {
		return nil, fmt.Errorf("%s has more than %d entries; list it with a command", dir, most)
	}
	return entries, err
}

// ReadDirPage lists up to limit of a directory's entries, by name, after the first offset of them.
func (c *Client) ReadDirPage(ctx context.Context, id, dir string, offset, limit int) (api.Page[api.FileInfo], error) {
	r := fileRequest(http.MethodGet, id, "/list", dir, CreateOptions{})
	r.query.Set("offset", strconv.Itoa(offset))
	r.query.Set("limit", strconv.Itoa(limit))
	return call[api.Page[api.FileInfo]](ctx, c, r)
}

// Mkdir creates a directory and its parents, unless it exists.
func (c *Client) Mkdir(ctx context.Context, id, dir string, options CreateOptions) (api.FileInfo, error) {
	return call[api.FileInfo](ctx, c, fileRequest(http.MethodPost, id, "/mkdir", dir, options))
}

// Remove deletes a file, a link or an empty directory, or with recursive a whole tree.
func (c *Client) Remove(ctx context.Context, id, path string, recursive bool) error {
	r := fileRequest(http.MethodDelete, id, "", path, CreateOptions{})
	r.query.Set("recursive", strconv.FormatBool(recursive))
	_, err := call[api.Done](ctx, c, r)
	return err
}

// SyncRound makes one round of `mayfly sandbox sync`, whose format is that command's own.
// The caller must close the answer.
func (c *Client) SyncRound(ctx context.Context, id, dir, user, tree string, round io.Reader) (io.ReadCloser, error) {
	r := fileRequest(http.MethodPost, id, "", dir, CreateOptions{User: user})
	r.path, r.raw, r.contentType = sandboxPath(id, "/sync"), io.NopCloser(round), "application/octet-stream"
	r.query.Set("tree", tree)
	return c.open(ctx, r)
}
