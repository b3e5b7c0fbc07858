package store

import (
	"context"

	"github.com/mayfly-vm/mayfly/api"
)

// AddUpload records which host has an upload.
func (s *Store) AddUpload(ctx context.Context, owner, host string, blob api.Blob) error {
	return s.readers.run(ctx, `INSERT INTO uploads (id, owner, host, bytes) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, blob.ID, owner, host, blob.Bytes)
}

// UploadHost returns that host.
func (s *Store) UploadHost(ctx context.Context, owner, id string) (*Host, error) {
	return queryOne[Host](ctx, s.readers, `SELECT `+hostColumns+` FROM hosts WHERE id = (SELECT host FROM uploads WHERE id = $1 AND owner = $2)`, id, owner)
}

// DropUpload forgets one.
func (s *Store) DropUpload(ctx context.Context, id string) error {
	return s.readers.run(ctx, `DELETE FROM uploads WHERE id = $1`, id)
}

// UploadedBytes sums an owner's that have not expired.
func (s *Store) UploadedBytes(ctx context.Context, owner string) (bytes int64, err error) {
	err = s.readers.QueryRowContext(ctx, `SELECT coalesce(sum(bytes), 0) FROM uploads WHERE owner = $1 AND made_at > now() - $2 * interval '1 second'`,
		owner, api.BlobLifetime.Seconds()).Scan(&bytes)
	return bytes, err
}
