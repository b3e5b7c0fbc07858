package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/mayfly-vm/mayfly/api"
)

//go:embed postgres/*.sql
var postgresMigrations embed.FS

const (
	// connections is the size of each of a replica's three pools: for writes, for reads, and for jobs.
	connections = 8
	// outagePatience is how long a statement waits out a restart or a failover.
	outagePatience = 15 * time.Second
	connectTimeout = 5 * time.Second
	oldestVersion  = 14
)

// ErrExpelled refuses a replica that the others have given up on. It must begin again.
var ErrExpelled = api.Errorf(api.ReasonUnavailable, "this server lost touch with its database, and is starting again; try again")

type postgres struct {
	config *pgx.ConnConfig
	// side is for River and for heartbeats, which must not queue behind requests.
	side    *pgxpool.Pool
	replica string // set by Enlist
	closed  atomic.Bool
}

// OpenPostgres opens the database at a URL, creating and migrating its tables as needed.
func OpenPostgres(ctx context.Context, url string) (_ *Store, err error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil || !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") { // its words may have the password
		return nil, errors.New("that is not a PostgreSQL URL; give postgres://USER:PASSWORD@HOST/DATABASE, with special characters percent-encoded")
	}
	conn := config.ConnConfig
	conn.ConnectTimeout, config.MaxConns = cmp.Or(conn.ConnectTimeout, connectTimeout), connections
	// So that a connection to a server that has vanished ends, rather than hangs.
	conn.DialFunc = (&net.Dialer{
		Timeout: conn.ConnectTimeout, Control: limitSilence, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3},
	}).DialContext
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "mayfly")
	conn.RuntimeParams["idle_in_transaction_session_timeout"] = "10s" // or a frozen replica would keep its account's turn
	conn.RuntimeParams["jit"] = "off"

	pg := &postgres{config: conn}
	if pg.side, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		return nil, err
	}
	s := &Store{Clock: time.Now, pg: pg, writer: pg.open(), readers: pool{pg.open(), pg}}
	if err := s.migratePostgres(ctx); err != nil {
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == "42501" {
			err = fmt.Errorf("%w; make %s its owner", refusal, conn.User)
		} else if ok && !isOutage(err) { // which may come after the failures of other ways to connect
			err = refusal
		}
		return nil, errors.Join(fmt.Errorf("open the database %s at %s: %w", conn.Database, conn.Host, err), s.Close())
	}
	return s, nil
}

func (pg *postgres) open() *sql.DB {
	db := sql.OpenDB(connector{stdlib.GetConnector(*pg.config)})
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db
}

func (pg *postgres) close() {
	pg.closed.Store(true)
	pg.side.Close()
}

// migratePostgres lets replicas that start together take turns.
func (s *Store) migratePostgres(ctx context.Context) error {
	turn, err := pgx.ConnectConfig(ctx, s.pg.config)
	if err != nil {
		if isOutage(err) {
			return api.Errorf(api.ReasonUnavailable, "%v", err)
		}
		return err
	}
	defer turn.Close(ctx)
	var (
		version  int
		encoding string
	)
	err = turn.QueryRow(ctx, `SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding') FROM pg_advisory_lock(7782, 0)`).Scan(&version, &encoding)
	if err == nil && (version < oldestVersion || encoding != "UTF8") {
		err = fmt.Errorf("it is PostgreSQL %d in %s, and Mayfly needs %d or later in UTF8", version, encoding, oldestVersion)
	}
	files, _ := fs.Sub(postgresMigrations, "postgres") // the name is valid
	provider, providerErr := goose.NewProvider(goose.DialectPostgres, s.writer, files)
	jobs, jobsErr := rivermigrate.New(riverpgxv5.New(s.pg.side), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err := cmp.Or(err, providerErr, jobsErr); err != nil {
		return err
	}
	if err := migrate(ctx, provider); err != nil {
		return err
	}
	_, err = jobs.Migrate(ctx, rivermigrate.DirectionUp, nil)
	return err
}

type connector struct{ driver.Connector }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return plainConn{conn.(*stdlib.Conn)}, nil
}

// plainConn takes the arguments that SQLite does.
type plainConn struct{ *stdlib.Conn }

func (plainConn) CheckNamedValue(arg *driver.NamedValue) (err error) {
	arg.Value, err = driver.DefaultParameterConverter.ConvertValue(arg.Value)
	if text, ok := arg.Value.(string); ok {
		arg.Value = storable(text)
	}
	return err
}

// storable replaces what PostgreSQL's text cannot hold, and so would fail a whole transaction for.
func storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

func codeOf(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return ""
}

// isOutage tells the failures that a later try may not have.
func isOutage(err error) bool {
	if code := codeOf(err); code != "" { // a lost connection, a shutdown, a deadlock, no more connections, a standby
		return strings.HasPrefix(code, "08") || strings.HasPrefix(code, "57P0") || code == "40P01" || code == "53300" || code == "25006" || code == "25P03"
	}
	_, network := errors.AsType[*net.OpError](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	return network || connecting || errors.Is(err, driver.ErrBadConn) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) ||
		errors.Is(err, pgconn.ErrConnClosed) || (err != nil && pgconn.SafeToRetry(err))
}

var errOutage = api.Errorf(api.ReasonUnavailable, "the database cannot be reached; try again")

// persist repeats try through an outage. For SQLite, pg is nil and it tries once.
func (pg *postgres) persist(ctx context.Context, try func() error) error {
	for began, rest := time.Now(), time.Millisecond; ; rest = min(2*rest, time.Second/2) {
		err := try()
		switch {
		case pg == nil || err == nil || ctx.Err() != nil:
			return err
		case codeOf(err) == "MF001":
			return ErrExpelled
		case !isOutage(err):
			return err
		case time.Since(began) > outagePatience || pg.closed.Load():
			return errOutage
		}
		time.Sleep(rest)
	}
}

func (s *Store) writePostgres(ctx context.Context, in scope, f func(context.Context, *sql.Tx) error) error {
	return s.pg.persist(ctx, func() error {
		tx, err := s.writer.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		id, token := "", rand.Int64()
		err = tx.QueryRowContext(ctx, `SELECT begin_write($1, $2, $3, $4, $5)`, s.pg.replica, in == scope{}, in.owner, in.sandbox, token).Scan(&id)
		if err == nil {
			err = f(ctx, tx)
		}
		if err != nil {
			return err
		}
		if err = tx.Commit(); isOutage(err) {
			return s.outcome(ctx, id, token, err)
		}
		return err
	})
}

// outcome finds out what became of a commit whose answer was lost. It waits for as long as that
// takes, since a caller that guessed wrong would undo what is on record.
func (s *Store) outcome(ctx context.Context, id string, token int64, lost error) error {
	for ctx = context.WithoutCancel(ctx); !s.pg.closed.Load(); time.Sleep(50 * time.Millisecond) {
		var open, committed bool
		// A server that has not heard of the id refuses it.
		err := s.readers.QueryRowContext(ctx, `SELECT coalesce(pg_xact_status($1::text::xid8) = 'in progress', FALSE)`, id).Scan(&open)
		if open || isOutage(err) || s.readers.QueryRowContext(ctx, `SELECT EXISTS (SELECT FROM commits WHERE token = $1)`, token).Scan(&committed) != nil {
			continue
		}
		if committed {
			return nil
		}
		return lost
	}
	return errOutage
}
