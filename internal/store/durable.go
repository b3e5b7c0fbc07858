package store

import (
	"cmp"
	"context"
	"database/sql"

	"github.com/mayfly-vm/mayfly/api"
)

// bucketSetting has the id of the bucket that the records' word "durable" is about.
const bucketSetting = "bucket"

// Stored is a saved state or a user's image, by the name that hosts have for it.
type Stored struct{ Owner, Name string }

func (s *Stored) fields() []any { return []any{&s.Owner, &s.Name} }

// Undurable returns what the records name that is complete, and is not in the bucket yet.
func (s *Store) Undurable(ctx context.Context) ([]*Stored, error) {
	return queryAll[Stored](ctx, s.readers, `SELECT owner, saved FROM sandboxes WHERE saved <> '' AND saved <> durable AND +status IN ($1, $2)
		UNION SELECT owner, saved FROM snapshots WHERE NOT durable AND status = $3
		UNION SELECT owner, image FROM templates WHERE NOT durable AND status = $4
		UNION SELECT owner, image FROM images WHERE NOT durable`, api.StatusPaused, api.StatusError, api.SnapshotReady, api.TemplateReady)
}

// Durable returns the names of all that the records have in the bucket.
func (s *Store) Durable(ctx context.Context) ([]string, error) {
	return queryTexts(ctx, s.readers, `SELECT durable FROM sandboxes WHERE durable <> '' UNION SELECT saved FROM snapshots WHERE durable
		UNION SELECT image FROM templates WHERE durable UNION SELECT image FROM images WHERE durable`)
}

// MarkDurable notes that something is in the bucket, in every record that names it.
func (s *Store) MarkDurable(ctx context.Context, one Stored) error {
	return s.writeIn(ctx, ofOwner(one.Owner), func(ctx context.Context, tx *sql.Tx) error {
		return execAll(ctx, tx,
			statement(`UPDATE sandboxes SET durable = saved, durable_at = coalesce(paused_at, created_at) WHERE saved = $1 AND saved <> '' AND saved <> durable`, one.Name),
			statement(`UPDATE snapshots SET durable = TRUE WHERE saved = $1`, one.Name),
			statement(`UPDATE templates SET durable = TRUE WHERE image = $1`, one.Name),
			statement(`UPDATE images SET durable = TRUE WHERE image = $1`, one.Name))
	})
}

// Named returns those of some saved states and images that a record names. With earlier, that
// includes the state that a sandbox would go back to if its host were lost.
func (s *Store) Named(ctx context.Context, names []string, earlier bool) (map[string]bool, error) {
	const among = ` IN (SELECT value FROM json_each($1))`
	found, err := queryTexts(ctx, s.readers, `SELECT saved FROM sandboxes WHERE saved <> '' AND saved`+among+`
		UNION SELECT durable FROM sandboxes WHERE $2 AND durable <> '' AND durable`+among+`
		UNION SELECT saved FROM snapshots WHERE saved`+among+`
		UNION SELECT image FROM templates WHERE image`+among+` UNION SELECT image FROM images WHERE image`+among, asJSON{names}, earlier)
	return setOf(found), err
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// EarlierState returns the last durable state of a sandbox that has saved another, or "".
func (s *Store) EarlierState(ctx context.Context, saved string) (string, error) {
	found, err := queryTexts(ctx, s.readers, `SELECT durable FROM sandboxes WHERE saved = $1 AND saved <> '' AND durable <> '' LIMIT 1`, saved)
	return append(found, "")[0], err
}

// Bucket returns the id of the bucket that durable records are in, or "".
func (s *Store) Bucket(ctx context.Context) (id string, err error) {
	err = readSetting(ctx, s.readers, bucketSetting, &id)
	return id, err
}

// SetBucket changes that. Nothing is durable in a new one.
func (s *Store) SetBucket(ctx context.Context, id string) error {
	return s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		var old string
		if err := readSetting(ctx, tx, bucketSetting, &old); err != nil || old == id {
			return err
		}
		return cmp.Or(execAll(ctx, tx, writeSetting(bucketSetting, id)), forgetDurable(ctx, tx))
	})
}

// ForgetDurable has everything looked for in the bucket again, and uploaded if it is not there.
func (s *Store) ForgetDurable(ctx context.Context) error { return s.write(ctx, forgetDurable) }

func forgetDurable(ctx context.Context, tx *sql.Tx) error {
	return execAll(ctx, tx, statement(`UPDATE sandboxes SET durable = '', durable_at = NULL WHERE durable <> ''`),
		statement(`UPDATE snapshots SET durable = FALSE WHERE durable`), statement(`UPDATE templates SET durable = FALSE WHERE durable`), statement(`UPDATE images SET durable = FALSE WHERE durable`))
}
