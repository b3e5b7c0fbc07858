package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// The rows of the settings table.
const (
	operatorSetting = "operator"
	aliveSetting    = "alive"
)

// readSetting leaves into as it is where nothing is stored.
func readSetting(ctx context.Context, db querier, name string, into any) error {
	err := db.QueryRowContext(ctx, `SELECT value FROM settings WHERE name = $1`, name).Scan(asJSON{into})
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}

func writeSetting(name string, value any) stmt {
	return statement(`INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2`, name, asJSON{value})
}

func settingsIn(ctx context.Context, db querier) (api.Settings, error) {
	settings := api.DefaultSettings()
	err := readSetting(ctx, db, operatorSetting, &settings)
	return settings, err
}

// Settings returns the operator's.
func (s *Store) Settings(ctx context.Context) (api.Settings, error) {
	return settingsIn(ctx, s.readers)
}

// EditSettings changes those. Running sandboxes are charged the old price up to now, and the new from here on.
func (s *Store) EditSettings(ctx context.Context, edit func(*api.Settings) error) (settings api.Settings, err error) {
	err = s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if settings, err = settingsIn(ctx, tx); err != nil {
			return err
		}
		if err := edit(&settings); err != nil {
			return err
		}
		if err := execAll(ctx, tx, writeSetting(operatorSetting, settings)); err != nil {
			return err
		}
		if err := s.grantStartingCredits(ctx, tx); err != nil {
			return err
		}
		return cutMeters(ctx, tx, "", s.now(), func(sb *Sandbox) bool { return sb.Meter.Hourly != priceOf(sb, settings) })
	})
	return settings, err
}

// Agree returns the value that a cluster has under a name, which is offered if it has none yet.
func (s *Store) Agree(ctx context.Context, name, offered string) (agreed string, err error) {
	if err = s.exec(ctx, statement(`INSERT INTO settings VALUES ($1, $2) ON CONFLICT DO NOTHING`, name, asJSON{offered})); err == nil {
		err = readSetting(ctx, s.readers, name, &agreed)
	}
	return agreed, err
}

// NoteAlive records that a server was watching the running sandboxes until now.
func (s *Store) NoteAlive(ctx context.Context) error {
	return s.exec(ctx, writeSetting(aliveSetting, s.now()))
}

// LastAlive returns when that was last done, if ever.
func (s *Store) LastAlive(ctx context.Context) (at time.Time, err error) {
	err = readSetting(ctx, s.readers, aliveSetting, &at)
	return at, err
}
