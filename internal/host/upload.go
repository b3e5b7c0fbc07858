//go:build linux

package host

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/bucket"
	"github.com/mayfly-vm/mayfly/internal/crash"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
)

// In the bucket a snapshot has the name that it has here. An asset is named for its digest, and
// a pointer says which digest an asset's own name stands for: two builds of one recipe differ.
const (
	assetPrefix   = "asset-"
	pointerPrefix = "name-"
)

func assetTree(digest string) string { return assetPrefix + strings.TrimPrefix(digest, "sha256:") }

// RecordedAs returns the name that records have for a tree of the bucket's, if that is a saved state or a user's image.
func RecordedAs(tree string) (name string, ok bool) {
	name = strings.TrimPrefix(tree, pointerPrefix)
	return name, isSaved(tree) || image.IsUsers(name)
}

// stateNote is kept beside a snapshot in the bucket.
type stateNote struct {
	Assets []snapshot.Asset `json:"assets,omitempty"`
	// Machine is that of its memory, if it has any.
	Machine string `json:"machine,omitempty"`
	// Seal tells one boot of a base snapshot from another.
	Seal string `json:"seal,omitempty"`
}

func noteOf(head bucket.Head) (note stateNote) {
	_ = json.Unmarshal([]byte(head.Note), &note) // it is authenticated, and so ours
	return note
}

func machineOf(s *snapshot.Snapshot) string {
	if !s.HasMemory() {
		return ""
	}
	return s.VMM.String()
}

// MachineOf returns the kind of host that a saved state's memory needs, or "" if that is unknown or it has none.
func (h *Host) MachineOf(name string) string {
	if s, _ := snapshot.Read(h.path(snapshotsDir, name)); s != nil {
		return machineOf(s)
	}
	return ""
}

// Upload returns once a saved state or a user's image is in the bucket, with all that it needs.
// If that takes longer than wait, it fails with api.ReasonPreparing, and goes on.
func (h *Host) Upload(ctx context.Context, spec UploadSpec, wait time.Duration) (Uploaded, error) {
	b := h.bucket.Load()
	if b == nil {
		return Uploaded{}, api.Errorf(api.ReasonNotImplemented, "the server has no --bucket")
	}
	if spec.Urgent {
		h.hurry(spec.Name)
	}
	return h.transfer(ctx, transferKey{up, spec.Name}, wait, func(ctx context.Context, t *transfer) (err error) {
		if image.IsUsers(spec.Name) {
			return h.uploadImage(ctx, b, spec.Name)
		}
		t.uploaded, err = h.uploadSaved(ctx, b, spec)
		return err
	})
}

func (h *Host) uploadImage(ctx context.Context, b *bucket.Bucket, name string) error {
	defer h.holdImage(name)()
	asset, err := h.images.Pinned(name)
	if err == nil {
		_, err = h.offerAsset(ctx, b, asset)
	} else if _, err = b.Head(ctx, pointerPrefix+name); errors.Is(err, bucket.ErrNotFound) {
		err = errImageGone
	}
	return err
}

// offerAsset stores an asset, and returns the digest that its name stands for: its own, unless another came first.
func (h *Host) offerAsset(ctx context.Context, b *bucket.Bucket, asset image.Asset) (agreed string, _ error) {
	tree := assetTree(asset.Digest)
	if _, err := b.Head(ctx, tree); errors.Is(err, bucket.ErrNotFound) {
		if err := asset.Verify(ctx); err != nil {
			return "", err
		}
		if _, _, _, err := b.Put(ctx, tree, asset.Dir, bucket.PutOptions{Like: h.likeImages(asset)}); err != nil {
			return "", err
		}
	} else if err != nil {
		return "", err
	}
	name, _, _ := strings.Cut(asset.Name, variantMark)
	pointer, _, _, err := b.Put(ctx, pointerPrefix+name, "", bucket.PutOptions{Needs: []string{tree}, Note: asset.Digest})
	return pointer.Note, err
}

// likeImages returns the trees of a few images here that begin as a template's does, since that holds a copy of its base.
func (h *Host) likeImages(asset image.Asset) (like []string) {
	const most = 4
	if !strings.HasPrefix(asset.Name, image.BuiltPrefix) {
		return nil
	}
	names, _ := h.list(assetsDir)
	for _, name := range names {
		if other, err := h.images.Pinned(name); err == nil && name != asset.Name && len(like) < most && (image.Root{Asset: asset}).SharesBase(image.Root{Asset: other}) {
			like = append(like, assetTree(other.Digest))
		}
	}
	return like
}

func (h *Host) uploadSaved(ctx context.Context, b *bucket.Bucket, spec UploadSpec) (Uploaded, error) {
	head, err := b.Head(ctx, spec.Name)
	if !errors.Is(err, bucket.ErrNotFound) {
		return Uploaded{Machine: noteOf(head).Machine}, err
	}
	s, _, err := h.openDisk(spec.Name)
	if err != nil {
		return Uploaded{}, err
	}
	finishing := h.finish(s)
	if spec.Urgent {
		h.hurry(spec.Name)
	}
	select { // a state that is resumed at once is thus never uploaded
	case <-finishing.done:
	case <-ctx.Done():
		return Uploaded{}, context.Cause(ctx)
	}
	if err := h.verifySaved(ctx, s); ctx.Err() != nil {
		return Uploaded{}, context.Cause(ctx)
	} else if err != nil || !s.Sealed() {
		return Uploaded{}, h.refusal(spec.Name, errors.Join(err, errors.New("it cannot be uploaded")))
	}
	options, err := h.uploadNeeds(ctx, b, s)
	if err != nil {
		return Uploaded{}, err
	}
	for _, like := range []string{s.Parent, spec.Like} {
		if like != "" && like != options.Base {
			options.Like = append(options.Like, like)
		}
	}
	_, _, stats, err := b.Put(ctx, spec.Name, s.Dir, options)
	if err == nil {
		crash.Point("state uploaded")
		h.Log.Info("uploaded a saved state", "name", spec.Name, "bytes_sent", stats.Sent)
	}
	return Uploaded{Machine: machineOf(s), Bytes: stats.Sent}, err
}

// uploadNeeds stores a saved state's assets, and the base snapshot that it is descended from if that is still here.
func (h *Host) uploadNeeds(ctx context.Context, b *bucket.Bucket, s *snapshot.Snapshot) (options bucket.PutOptions, _ error) {
	note := stateNote{Assets: []snapshot.Asset{s.Image}, Machine: machineOf(s)}
	if s.HasMemory() {
		note.Assets = append(note.Assets, s.Machine()...)
	}
	for _, want := range note.Assets {
		asset, err := h.pinned(want)
		if err == nil {
			_, err = h.offerAsset(ctx, b, asset)
		}
		if options.Needs = append(options.Needs, assetTree(want.Digest)); err != nil {
			return options, err
		}
	}
	origin := s.Origin
	origin.Parent = ""
	if options.Base = basePrefix + digest(origin); isBase(s.Parent) {
		options.Base = s.Parent
	}
	if base, _ := snapshot.Read(h.path(snapshotsDir, options.Base)); base != nil && base.Sealed() {
		if _, err := offerBase(ctx, b, base); err != nil {
			return options, err
		}
	}
	text, err := json.Marshal(note)
	options.Note, options.Skip = string(text), isUnsyncedMark
	return options, err
}

// offerBase stores a base snapshot, and reports whether the bucket's is this very one.
func offerBase(ctx context.Context, b *bucket.Bucket, s *snapshot.Snapshot) (same bool, _ error) {
	seal := s.SealDigest()
	note, _ := json.Marshal(stateNote{Seal: seal}) // strings always encode
	head, _, _, err := b.Put(ctx, s.Name(), s.Dir, bucket.PutOptions{Note: string(note), Skip: isUnsyncedMark})
	return noteOf(head).Seal == seal, err
}
