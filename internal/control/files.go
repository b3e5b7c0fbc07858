//go:build linux

package control

import (
	"cmp"
	"context"
	"io"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// treeBudget is how long a guest may take over an operation on a whole tree
// that sends nothing until it is done.
const treeBudget = 30 * time.Minute

var octalMode = regexp.MustCompile(`^[0-7]{1,4}$`)

// File names a file in one of an owner's sandboxes.
type File struct {
	Owner, Sandbox, Path string
	// Permissive lifts CreateOS's rules for a path: it may go through symbolic
	// links, need not be canonical, and may hold any character.
	Permissive bool
	// Mode, in octal, and User apply to what is created.
	Mode, User string
}

func (f File) spec() (*protocol.File, error) {
	spec := &protocol.File{Path: path.Clean(f.Path), FollowLinks: f.Permissive, User: f.User}
	err := cmp.Or(checkText("path", f.Path, api.MaxPathBytes), checkText("user", f.User, api.MaxUserBytes))
	switch {
	case err != nil:
	case !path.IsAbs(f.Path) && (!f.Permissive || f.Path == ""):
		err = invalid("path %.256q must be absolute; with permissive=true it may be relative to the image's WORKDIR", f.Path)
	case !utf8.ValidString(f.Path):
		err = invalid("path %.256q is not UTF-8; move its directory as an archive instead", f.Path)
	case !f.Permissive && spec.Path != f.Path:
		err = invalid("path %.256q is not canonical; use %.256q, or add permissive=true", f.Path, spec.Path)
	case !f.Permissive && strings.ContainsFunc(f.Path, func(r rune) bool { return r < ' ' || r == 0x7f || r == '?' || r == '#' }):
		err = invalid("path %.256q has a ?, a # or a control character; add permissive=true to allow it", f.Path)
	case f.Mode != "" && !octalMode.MatchString(f.Mode):
		err = invalid("mode %.16q is not valid; give up to four octal digits, such as 0644", f.Mode)
	case f.Mode != "":
		mode, _ := strconv.ParseUint(f.Mode, 8, 32)
		spec.Mode = new(uint32(mode))
	}
	return spec, err
}

func (c *Control) fileCall(ctx context.Context, op protocol.Op, f File, streams protocol.Streams, adjust ...func(*protocol.File)) (protocol.Reply, error) {
	spec, err := f.spec()
	if err != nil {
		return protocol.Reply{}, err
	}
	for _, change := range adjust {
		change(spec)
	}
	return c.call(ctx, f.Owner, f.Sandbox, protocol.Request{Op: op, File: spec}, streams)
}

func infoOf(reply protocol.Reply, err error) (api.FileInfo, error) {
	if err != nil {
		return api.FileInfo{}, err
	}
	if info := reply.Info; info != nil && info.Size >= 0 && octalMode.MatchString(info.Mode) {
		return *info, nil
	}
	return api.FileInfo{}, errNonsense
}

// Upload replaces a file with content, or leaves it as it was.
func (c *Control) Upload(ctx context.Context, f File, content io.Reader) (api.Upload, error) {
	reply, err := c.fileCall(ctx, protocol.OpUpload, f, protocol.Streams{In: content})
	return api.Upload{Bytes: reply.Bytes, Path: f.Path}, err
}

// Download describes a file to begin, and then writes exactly its size to w.
func (c *Control) Download(ctx context.Context, f File, begin func(api.FileInfo), w io.Writer) error {
	exact := &exactWriter{w: w, left: -1}
	_, err := c.fileCall(ctx, protocol.OpDownload, f, protocol.Streams{Out: exact, Started: func(reply protocol.Reply) error {
		info, err := infoOf(reply, nil)
		if err == nil {
			exact.left = info.Size
			begin(info)
		}
		return err
	}})
	if err == nil && exact.left != 0 {
		return errNonsense
	}
	return err
}

// exactWriter refuses more than was announced.
type exactWriter struct {
	w    io.Writer
	left int64
}

func (e *exactWriter) Write(p []byte) (int, error) {
	if e.left -= int64(len(p)); e.left < 0 {
		return 0, errNonsense
	}
	return e.w.Write(p)
}

// Unpack extracts a tar archive into a directory, which it creates.
func (c *Control) Unpack(ctx context.Context, dir File, archive io.Reader) (api.Upload, error) {
	reply, err := c.fileCall(ctx, protocol.OpUnpack, dir, protocol.Streams{In: archive})
	return api.Upload{Bytes: reply.Bytes, Path: dir.Path}, err
}

// Pack calls begin, and then writes a directory's contents to w as a tar archive.
func (c *Control) Pack(ctx context.Context, dir File, begin func(), w io.Writer) error {
	_, err := c.fileCall(ctx, protocol.OpPack, dir, protocol.Streams{Out: w, MaxOut: api.MaxUploadBytes, Started: starting(begin)})
	return err
}

// Stat describes a file. A symbolic link is described, not followed.
func (c *Control) Stat(ctx context.Context, f File) (api.FileInfo, error) {
	return infoOf(c.fileCall(ctx, protocol.OpStat, f, protocol.Streams{}))
}

// ListFiles returns a page of a directory's entries, by name, and how many it has.
func (c *Control) ListFiles(ctx context.Context, dir File, limit, offset int) ([]api.FileInfo, int, error) {
	reply, err := c.fileCall(ctx, protocol.OpList, dir, protocol.Streams{}, func(spec *protocol.File) { spec.Limit, spec.Offset = limit, offset })
	return reply.Entries, reply.Total, err
}

// Mkdir creates a directory and its parents, unless it exists.
func (c *Control) Mkdir(ctx context.Context, dir File) (api.FileInfo, error) {
	return infoOf(c.fileCall(ctx, protocol.OpMkdir, dir, protocol.Streams{}))
}

// Remove deletes a file, a link or an empty directory, or with recursive a whole tree.
func (c *Control) Remove(ctx context.Context, f File, recursive bool) error {
	var streams protocol.Streams
	if recursive {
		streams.Budget = treeBudget
	}
	_, err := c.fileCall(ctx, protocol.OpRemove, f, streams, func(spec *protocol.File) { spec.Recursive = recursive })
	return err
}

// Sync passes one request of the sync protocol to a directory, calls begin, and writes
// the answer to w. tree names the client's view of it.
func (c *Control) Sync(ctx context.Context, dir File, tree string, request io.Reader, begin func(), w io.Writer) error {
	spec, err := dir.spec()
	if err != nil {
		return err
	}
	_, err = c.call(ctx, dir.Owner, dir.Sandbox, protocol.Request{Op: protocol.OpSync, File: spec, Tree: tree}, protocol.Streams{
		In: request, Out: w, MaxOut: api.MaxUploadBytes, Budget: api.MaxExecTimeout, Started: starting(begin),
	})
	return err
}

func starting(begin func()) func(protocol.Reply) error {
	return func(protocol.Reply) error {
		begin()
		return nil
	}
}
