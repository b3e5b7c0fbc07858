//go:build linux

package eqvps

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

type uploadRequest struct {
	Path   string  `json:"path"`
	Text   *string `json:"content"`
	Base64 *string `json:"content_base64"`
	Mode   string  `json:"mode"`
}

func (in uploadRequest) content() ([]byte, error) {
	switch {
	case (in.Text == nil) == (in.Base64 == nil):
		return nil, invalid("give either content or content_base64")
	case in.Text != nil:
		return []byte(*in.Text), nil
	}
	content, err := base64.StdEncoding.DecodeString(*in.Base64)
	if err != nil {
		return nil, invalid("content_base64 must be standard base64: %v", err)
	}
	return content, nil
}

// parseMode takes "644", "0644" and Python's "0o644". It returns zero for the default.
func parseMode(text string) (fs.FileMode, error) {
	if text == "" {
		return 0, nil
	}
	mode, err := strconv.ParseUint(strings.TrimPrefix(text, "0o"), 8, 9)
	if err != nil || mode == 0 {
		return 0, invalid(`mode %.16q is not valid; give octal from "001" to "777", or run chmod`, text)
	}
	return fs.FileMode(mode), nil
}

func checkPath(path string) error {
	if !strings.HasPrefix(path, "/") {
		return invalid("path %.256q must be absolute, such as /root/data.csv", path)
	}
	return nil
}

func tooLarge(path string, size int64) error {
	return failf(http.StatusRequestEntityTooLarge, "file_too_large",
		"%.256s has %d bytes, and the limit is %d; move it in parts, or by Mayfly's own API", path, size, maxFileBytes)
}

func upload(c *call) (any, error) {
	var in uploadRequest
	if err := c.decode(&in, api.MaxExecBodyBytes); err != nil {
		return nil, err
	}
	content, contentErr := in.content()
	mode, modeErr := parseMode(in.Mode)
	if err := cmp.Or(checkPath(in.Path), contentErr, modeErr); err != nil {
		return nil, err
	}
	if len(content) > maxFileBytes {
		return nil, tooLarge(in.Path, int64(len(content)))
	}
	done, err := c.mayfly.Upload(c.ctx, c.sandbox.ID, in.Path, bytes.NewReader(content), client.CreateOptions{Mode: mode, User: root})
	return map[string]any{"path": in.Path, "size": done.Bytes}, missing("file", err)
}

func download(c *call) (any, error) {
	path := c.r.URL.Query().Get("path")
	if err := checkPath(path); err != nil {
		return nil, err
	}
	content, err := c.readFile(path)
	return map[string]any{"path": path, "size": len(content), "content_base64": content}, missing("file", err)
}

func (c *call) readFile(path string) ([]byte, error) {
	file, err := c.mayfly.Download(c.ctx, c.sandbox.ID, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if file.Size > maxFileBytes {
		return nil, tooLarge(path, file.Size)
	}
	content, err := io.ReadAll(file)
	if err != nil {
		return nil, api.Errorf(api.ReasonGuestUnreachable, "the download of %.256s broke off (%v); try it again", path, err)
	}
	return content, nil
}
