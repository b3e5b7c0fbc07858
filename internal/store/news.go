package store

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// Announce sends a short text to every other replica that is listening.
func (s *Store) Announce(ctx context.Context, news string) error {
	return s.readers.run(ctx, `SELECT pg_notify('mayfly', $1)`, s.pg.replica+" "+news)
}

// Listen passes on the other replicas' announcements until ctx ends. Each time that it has
// connected it passes on "", since some may have been missed.
func (s *Store) Listen(ctx context.Context, hear func(news string)) {
	for ctx.Err() == nil {
		if err := s.listen(ctx, hear); !errors.Is(err, context.Canceled) {
			time.Sleep(time.Second / 4)
		}
	}
}

func (s *Store) listen(ctx context.Context, hear func(string)) error {
	conn, err := pgx.ConnectConfig(ctx, s.pg.config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, `LISTEN mayfly`); err != nil {
		return err
	}
	for hear(""); ; {
		note, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		if from, news, _ := strings.Cut(note.Payload, " "); from != s.pg.replica {
			hear(news)
		}
	}
}
