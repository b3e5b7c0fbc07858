//go:build linux

package bucket

import (
	"context"
	"errors"
	"fmt"
)

const markerKey = "marker"

// Claim returns the id of the bucket's prefix, which the first caller chooses. It
// fails with ErrForeign if that caller had another Key.
func (b *Bucket) Claim(ctx context.Context) (id string, err error) {
	if id, err = b.readMarker(ctx); errors.Is(err, ErrNotFound) {
		id, err = b.createMarker(ctx)
	}
	if err != nil {
		return "", fmt.Errorf("claim bucket %s: %w", b.objects.name, err)
	}
	return id, nil
}

func (b *Bucket) createMarker(ctx context.Context) (string, error) {
	envelope, err := b.keys.seal(markerKey, []byte(newID()))
	if err != nil {
		return "", err
	}
	if err := b.objects.create(ctx, markerKey, envelope); err != nil {
		return "", err
	}
	return b.readMarker(ctx)
}

func (b *Bucket) readMarker(ctx context.Context) (string, error) {
	return reread(func() (string, error) {
		envelope, err := b.objects.get(ctx, markerKey, 0)
		if err != nil {
			return "", err
		}
		id, err := b.keys.open(markerKey, envelope)
		return string(id), err
	})
}
