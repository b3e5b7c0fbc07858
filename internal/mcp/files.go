package mcp

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func (s *server) addFileTools() {
	encodings := func(p map[string]*jsonschema.Schema) {
		p["encoding"].Enum = []any{api.EncodingText, api.EncodingBase64}
	}
	add(s, tool{
		name: "read_file", title: "Read a file", readOnly: true, refine: encodings,
		description: fmt.Sprintf("Read a file in a sandbox, up to %d KiB at a time. If that is not all of it, a last note says how to go on. "+
			"A PNG, JPEG or GIF comes as an image, and other binary files are only described.", maxReadBytes>>10),
	}, (*call).readFile)
	add(s, tool{
		name: "write_file", title: "Write a file", destructive: true, idempotent: true, refine: encodings,
		description: "Create or replace a file in a sandbox, with its parent directories. It is written whole or not at all.",
	}, (*call).writeFile)
	add(s, tool{
		name: "list_files", title: "List a directory", readOnly: true,
		description: "List one directory of a sandbox, by name. To search a tree, use run_command with find or grep.",
	}, (*call).listFiles)
}

type fileTarget struct {
	target
	Path string `json:"path" jsonschema:"In the sandbox: absolute, or relative to the image's WORKDIR, which is / if it has none"`
}

type readInput struct {
	fileTarget
	span
}

func (c *call) readFile(ctx context.Context, in readInput) (content, error) {
	if err := in.check(); err != nil {
		return nil, err
	}
	file, err := c.Client.Download(ctx, in.SandboxID, in.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return in.read(file, file.Size)
}

type writeInput struct {
	fileTarget
	Content  string `json:"content"`
	Encoding string `json:"encoding,omitempty" jsonschema:"Of content. Default: text"`
	Mode     string `json:"mode,omitempty" jsonschema:"Permissions in octal, such as 755. Default: those of the file that it replaces, or 644"`
}

type written struct {
	Path  string `json:"path"`
	Bytes int64  `json:"bytes"`
}

func (c *call) writeFile(ctx context.Context, in writeInput) (written, error) {
	var data io.Reader = strings.NewReader(in.Content)
	if in.Encoding == api.EncodingBase64 {
		decoded, err := base64.StdEncoding.DecodeString(in.Content)
		if err != nil {
			return written{}, fmt.Errorf("content is not standard, padded base64: %w", err)
		}
		data = strings.NewReader(string(decoded))
	}
	mode, err := strconv.ParseUint(in.Mode, 8, 9)
	if in.Mode != "" && (err != nil || mode == 0) {
		return written{}, errors.New("mode is octal, from 1 to 777, such as 644 or 755")
	}
	var options client.CreateOptions
	if old, found := c.replaced(ctx, in.SandboxID, in.Path); found {
		oldMode, _ := strconv.ParseUint(old.Mode, 8, 32) // zero is the default
		mode, options.User = cmp.Or(mode, oldMode), fmt.Sprint(old.UID, ":", old.GID)
	}
	options.Mode = fs.FileMode(mode).Perm()
	upload, err := c.Client.Upload(ctx, in.SandboxID, in.Path, data, options)
	return written{shorten(upload.Path, api.MaxPathBytes), upload.Bytes}, err
}

// replaced describes the file that a write would replace, which is at the end of any links.
func (c *call) replaced(ctx context.Context, id, name string) (_ api.FileInfo, found bool) {
	const maxLinks = 40 // as in Linux
	for range maxLinks {
		info, err := c.Client.Stat(ctx, id, name)
		if err != nil || info.Type != api.TypeSymlink {
			return info, err == nil && info.Type == api.TypeFile
		}
		if dir, _ := path.Split(name); !path.IsAbs(info.LinkTarget) {
			info.LinkTarget = dir + info.LinkTarget
		}
		name = info.LinkTarget
	}
	return api.FileInfo{}, false
}

type listInput struct {
	fileTarget
	Offset int `json:"offset,omitempty" jsonschema:"Entries to skip"`
}

type entry struct {
	Name       string `json:"name"`
	Type       string `json:"type" jsonschema:"file, dir, symlink or other"`
	Size       int64  `json:"size"`
	LinkTarget string `json:"link_target,omitempty"`
}

type listing struct {
	Entries    []entry `json:"entries"`
	Total      int     `json:"total"`
	NextOffset int     `json:"next_offset,omitempty" jsonschema:"If there are more entries, the offset that gives them"`
}

func (c *call) listFiles(ctx context.Context, in listInput) (listing, error) {
	if in.Offset < 0 {
		return listing{}, errors.New("offset cannot be negative")
	}
	const enough = maxListBytes / len(`{"name":"a","type":"dir","size":0}`)
	page, err := c.Client.ReadDirPage(ctx, in.SandboxID, in.Path, in.Offset, enough)
	if err != nil {
		return listing{}, err
	}
	out := listing{Total: page.Pagination.Total}
	for _, info := range page.Data {
		out.Entries = append(out.Entries, entry{shorten(info.Name, maxNoteBytes), shorten(info.Type, maxNoteBytes), info.Size, shorten(info.LinkTarget, maxNoteBytes)})
	}
	if out.Entries, _ = fit(out.Entries); in.Offset+len(out.Entries) < out.Total {
		out.NextOffset = in.Offset + len(out.Entries)
	}
	return out, nil
}
