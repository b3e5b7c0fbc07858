//go:build linux

package host

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

// An upload is bytes that a build or a load will use. The host never unpacks one.

var uploadID = regexp.MustCompile(`^upload_([0-9a-f]{64})_\w{12}$`)

// UploadDigest returns the SHA-256, in hexadecimal, that is a part of an upload's id.
func UploadDigest(id string) string {
	if match := uploadID.FindStringSubmatch(id); match != nil {
		return match[1]
	}
	return ""
}

func (h *Host) uploadPath(owner, id string) string { return h.path(uploadsDir, digest(owner)+"-"+id) }

// Receive keeps an upload until it is dropped, or for api.BlobLifetime.
func (h *Host) Receive(_ context.Context, owner string, content io.Reader) (blob api.Blob, err error) {
	if err := h.checkDisk(); err != nil {
		return blob, err
	}
	file, err := os.CreateTemp(h.path(uploadsDir), fsutil.TempPrefix)
	if err != nil {
		return blob, hostError(err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	sum := sha256.New()
	if blob.Bytes, err = io.Copy(io.MultiWriter(sum, io.NewOffsetWriter(&withinRoom{WriterAt: file, host: h}, 0)), content); err != nil {
		return blob, hostError(err)
	}
	blob.ID = fmt.Sprintf("upload_%x_%s", sum.Sum(nil), randomName())
	// A build that is recorded must find it after a crash.
	if err = file.Sync(); err == nil {
		err = cmp.Or(os.Rename(file.Name(), h.uploadPath(owner, blob.ID)), fsutil.Sync(h.path(uploadsDir)))
	}
	return blob, hostError(err)
}

// UploadedBytes returns the size of an owner's uploads that are being kept.
func (h *Host) UploadedBytes(_ context.Context, owner string) (bytes int64, _ error) {
	paths, err := fs.Glob(os.DirFS(h.path(uploadsDir)), digest(owner)+"-*")
	for _, name := range paths {
		if info, err := os.Stat(h.path(uploadsDir, name)); err == nil { // or it has just been used
			bytes += info.Size()
		}
	}
	return bytes, err
}

func (h *Host) openUpload(owner, id string) (*os.File, error) {
	if uploadID.MatchString(id) {
		if file, err := os.Open(h.uploadPath(owner, id)); !errors.Is(err, os.ErrNotExist) {
			return file, err
		}
	}
	return nil, NoUpload(id)
}

// NoUpload is the answer about one that an owner does not have.
func NoUpload(id string) error {
	return api.Errorf(api.ReasonNotFound, "there is no upload %.100q; one can be used once, within %v, so upload it again", id, api.BlobLifetime)
}

// CheckUpload refuses one that an owner does not have.
func (h *Host) CheckUpload(_ context.Context, owner, id string) error {
	file, err := h.openUpload(owner, id)
	if err != nil {
		return err
	}
	return file.Close()
}

// DropUpload deletes an upload, if it exists.
func (h *Host) DropUpload(_ context.Context, owner, id string) error {
	if !uploadID.MatchString(id) {
		return nil
	}
	return os.RemoveAll(h.uploadPath(owner, id))
}

// expireUploads deletes those, whole or not, that are old and unwanted.
func (h *Host) expireUploads(wanted map[string]bool) error {
	names, err := h.list(uploadsDir)
	for _, name := range names {
		_, id, _ := strings.Cut(name, "-")
		if changed := modified(h.path(uploadsDir, name)); !wanted[id] && (time.Since(changed) > api.BlobLifetime || (fsutil.IsTemp(name) && changed.Before(h.opened))) {
			err = errors.Join(err, os.RemoveAll(h.path(uploadsDir, name)))
		}
	}
	return err
}

// modified returns the zero time for a file that is gone.
func modified(path string) (when time.Time) {
	if info, err := os.Stat(path); err == nil {
		when = info.ModTime()
	}
	return when
}
