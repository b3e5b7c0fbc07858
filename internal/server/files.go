//go:build linux

package server

import (
	"context"
	"io"
	"net/http"
	"strconv"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
)

// AtPath names a file in a sandbox.
type AtPath struct {
	InSandbox
	Path       string `query:"path" required:"true" doc:"An absolute path; with permissive, it may be relative to the image's WORKDIR"`
	Permissive bool   `query:"permissive" doc:"Follow symbolic links, clean the path, and allow ?, # and control characters in it"`
}

func (p AtPath) file(owner string) control.File {
	return control.File{Owner: owner, Sandbox: p.ID, Path: p.Path, Permissive: p.Permissive}
}

// ForUser names a file to create.
type ForUser struct {
	AtPath
	User string `query:"user" doc:"Who owns what is created: a name or uid, optionally with :group; the image's USER, or root, if absent"`
}

func (p ForUser) file(owner string) control.File {
	f := p.AtPath.file(owner)
	f.User = p.User
	return f
}

type withMode struct {
	ForUser
	Mode string `query:"mode" doc:"Octal; 0644 for a file and 0755 for a directory if absent"`
}

func (p withMode) file(owner string) control.File {
	f := p.ForUser.file(owner)
	f.Mode = p.Mode
	return f
}

type listFilesInput struct {
	AtPath
	Paging
}

type removeInput struct {
	AtPath
	Recursive bool `query:"recursive" doc:"Remove a directory's contents too"`
}

type syncInput struct {
	ForUser
	Tree string `query:"tree" required:"true" pattern:"^[0-9a-f]{16,64}$" doc:"Names the client's own view of the directory"`
}

func (s *server) fileRoutes() {
	const files = sandboxPath + "/files"
	rawRoute(s, withBody(operation("upload", http.MethodPut, files, "Write a file, whole or not at all, creating its parents"), typeBytes),
		jsonOf[api.Upload](s), func(x *exchange, in *withMode) error { return receive(x, in.file(x.owner), s.control.Upload) })
	rawRoute(s, operation("download", http.MethodGet, files, "Read a file"), binary(typeBytes), s.download)

	rawRoute(s, withBody(operation("upload-archive", http.MethodPut, files+"/archive", "Extract a tar archive into a directory"), typeTar),
		jsonOf[api.Upload](s), func(x *exchange, in *ForUser) error { return receive(x, in.file(x.owner), s.control.Unpack) })
	rawRoute(s, operation("download-archive", http.MethodGet, files+"/archive", "Read a directory's contents as a tar archive"),
		binary(typeTar), func(x *exchange, in *AtPath) error {
			return s.control.Pack(x.ctx, in.file(x.owner), func() { x.begin(typeTar) }, x.w)
		})

	rawRoute(s, withBody(operation("sync", http.MethodPost, sandboxPath+"/sync", "One round of `mayfly sandbox sync`, in its own binary format"), typeBytes),
		binary(typeBytes), func(x *exchange, in *syncInput) error {
			return s.control.Sync(x.ctx, in.file(x.owner), in.Tree, x.body(bodyTimeout), func() { x.begin(typeBytes) }, x.w)
		})

	route(s, operation("stat", http.MethodGet, files+"/stat", "Describe a file, or a link itself"),
		func(ctx context.Context, owner string, in *AtPath) (api.FileInfo, error) {
			return s.control.Stat(ctx, in.file(owner))
		})
	route(s, operation("list-files", http.MethodGet, files+"/list", "List a directory, by name"),
		func(ctx context.Context, owner string, in *listFilesInput) (api.Page[api.FileInfo], error) {
			paging := in.clamp(api.DefaultListedEntries, api.MaxListedEntries)
			entries, total, err := s.control.ListFiles(ctx, in.file(owner), paging.Limit, paging.Offset)
			return pageOf(paging, entries, total), err
		})
	route(s, operation("mkdir", http.MethodPost, files+"/mkdir", "Create a directory and its parents"),
		func(ctx context.Context, owner string, in *withMode) (api.FileInfo, error) {
			return s.control.Mkdir(ctx, in.file(owner))
		})
	route(s, operation("remove", http.MethodDelete, files, "Remove a file or a directory"),
		func(ctx context.Context, owner string, in *removeInput) (api.Done, error) {
			return done(s.control.Remove(ctx, in.file(owner), in.Recursive))
		})
}

func receive(x *exchange, f control.File, store func(context.Context, control.File, io.Reader) (api.Upload, error)) error {
	if x.r.ContentLength > api.MaxUploadBytes {
		return errUploadTooLarge
	}
	result, err := store(x.ctx, f, x.body(bodyTimeout))
	return answer(x, result, err)
}

func (s *server) download(x *exchange, in *AtPath) error {
	return s.control.Download(x.ctx, in.file(x.owner), func(info api.FileInfo) {
		x.w.Header().Set("Content-Length", strconv.FormatInt(info.Size, 10))
		x.w.Header().Set(api.FileModeHeader, info.Mode)
		x.begin(typeBytes)
	}, x.w)
}
