package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// Image is the record of one that an owner has pulled or loaded.
type Image struct {
	Owner, Name, Digest string
	// Image is the host's name for it.
	Image     string
	SizeBytes int64
	PulledAt  time.Time
	Durable   bool
}

const (
	imageColumns = `owner, name, digest, image, size_bytes, pulled_at, durable`
	selectImages = `SELECT ` + imageColumns + ` FROM images WHERE `
)

func (i *Image) fields() []any {
	return []any{&i.Owner, &i.Name, &i.Digest, &i.Image, &i.SizeBytes, asMicros{&i.PulledAt}, &i.Durable}
}

// SetImage records an image, in place of any that had its name.
func (s *Store) SetImage(ctx context.Context, image *Image) error {
	return s.writeIn(ctx, ofOwner(image.Owner), func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO images (`+imageColumns+`) VALUES (`+placeholders(imageColumns)+`)
			ON CONFLICT (owner, name) DO UPDATE SET digest = $3, image = $4, size_bytes = $5, pulled_at = $6, durable = $7`, image.fields()...)
		return err
	})
}

// DeleteImage deletes an image's record, or fails with ErrNotFound.
func (s *Store) DeleteImage(ctx context.Context, owner, name string) error {
	return s.writeIn(ctx, ofOwner(owner), func(ctx context.Context, tx *sql.Tx) error {
		_, err := queryOne[Image](ctx, tx, `DELETE FROM images WHERE owner = $1 AND name = $2 RETURNING `+imageColumns, owner, name)
		return err
	})
}

// ForgetEvicted deletes the records, made before a time, of an image that the host no longer has.
func (s *Store) ForgetEvicted(ctx context.Context, image string, before time.Time) error {
	return s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `DELETE FROM images WHERE image = $1 AND pulled_at < $2`, image, asMicros{&before}); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `DELETE FROM templates WHERE image = $1 AND built_at < $2 AND evictable AND status = $3`, image, asMicros{&before}, api.TemplateReady)
		return err
	})
}

// Image returns one of an owner's images.
func (s *Store) Image(ctx context.Context, owner, name string) (*Image, error) {
	return queryOne[Image](ctx, s.readers, selectImages+`owner = $1 AND name = $2`, owner, name)
}

// Images returns an owner's images, or with "" everybody's, newest first.
func (s *Store) Images(ctx context.Context, owner string) ([]*Image, error) {
	return queryAll[Image](ctx, s.readers, selectImages+`$1 IN ('', owner) ORDER BY pulled_at DESC, name`, owner)
}
