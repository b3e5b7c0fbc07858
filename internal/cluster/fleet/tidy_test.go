//go:build linux

package fleet

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/cluster/wire"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
	"github.com/mayfly-vm/mayfly/test/services"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// shelf is a host that has only the names of saved states, so that a test decides what it has when.
type shelf struct {
	mu    sync.Mutex
	saved []string
}

func (s *shelf) has() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.saved)
}

func (s *shelf) answer(_ context.Context, method string, args json.RawMessage, _ protocol.Streams) (any, error) {
	switch method {
	case "inventory":
		return host.Inventory{Saved: s.has()}, nil
	case "drop":
		var name string
		err := json.Unmarshal(args, &name)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.saved = slices.DeleteFunc(s.saved, func(other string) bool { return other == name })
		return nil, err
	}
	return nil, nil
}

// stewardOf has a real database, which it also returns, and reaches its host over the real wire.
func stewardOf(t *testing.T, h *shelf) (*steward, *sql.DB) {
	ctx := t.Context()
	server, err := services.StartPostgres("")
	check(t, err)
	t.Cleanup(func() { check(t, server.Close()) })
	name, err := server.NewDatabase()
	check(t, err)
	records, err := store.OpenPostgres(ctx, server.URL(name))
	db, dbErr := sql.Open("pgx", server.URL(name))
	check(t, err, dbErr)
	t.Cleanup(func() { check(t, db.Close(), records.Close()) })

	id, idErr := wire.NewIdentity(make([]byte, 32))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, idErr, err, records.Enlist(ctx))
	go id.Serve(ctx, listener, id.Public, time.Minute, h.answer)
	joined, err := records.JoinHost(ctx, "only", listener.Addr().String(), id.Public, netip.MustParsePrefix("192.0.2.0/24"), 26)
	check(t, err)
	f, err := New(ctx, records, Config{Identity: id, Timeout: time.Minute}, slog.New(slog.DiscardHandler))
	check(t, err)
	t.Cleanup(f.Close)
	return &steward{Fleet: f, peer: peerOf(joined)}, db
}

// A resume with last_durable fetches a state that its sandbox names only as the one to fall back on.
func TestTidyingSparesAStateThatAResumeHasJustFetched(t *testing.T) {
	const current, fallback, unnamed = "pause-current", "pause-fallback", "pause-unnamed"
	ctx, h := t.Context(), &shelf{saved: []string{current, fallback, unnamed}}
	s, db := stewardOf(t, h)
	sb := &store.Sandbox{
		ID: "sb-1", Owner: api.AdminAccount, Name: "one", Kind: store.KindUser, Status: api.StatusError, CreatedAt: time.Now(), Saved: current, Durable: fallback,
	}
	check(t, s.store.SetKey(ctx, sb.Owner, "key", "secret"), s.store.AddSandboxes(ctx, nil, sb), s.store.NoteStored(ctx, fallback, "", true))
	check(t, s.supply(ctx, &store.Choice{Host: store.Host{ID: s.peer.id}}, fallback, 0), s.store.AddCopies(ctx, s.peer.id, unnamed))
	tidyingLeaves := func(want ...string) {
		t.Helper()
		if check(t, s.tidy(ctx)); !slices.Equal(h.has(), want) {
			t.Fatalf("the host has %v, not %v", h.has(), want)
		}
	}
	tidyingLeaves(current, fallback)

	// If no resume has used it by now, none is going to, and the bucket has it.
	_, err := db.ExecContext(ctx, `UPDATE copies SET made_at = made_at - $1 * interval '1 second'`, inMaking.Seconds()+1)
	check(t, err)
	tidyingLeaves(current)
}
