//go:build linux

package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/cluster/node"
	"github.com/mayfly-vm/mayfly/internal/cluster/wire"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/store"
)

const (
	// redialAfter keeps every call to a host that is away from waiting for a dial of its own.
	redialAfter = 250 * time.Millisecond
	pingWait    = 3 * time.Second
)

// peer is what it takes to reach a host.
type peer struct {
	id string
	linkKey
}

type linkKey struct{ address, key string }

func peerOf(h *store.Host) peer { return peer{h.ID, linkKey{h.Address, string(h.PublicKey)}} }
func peerAt(v *store.VM) peer   { return peer{v.Host, linkKey{v.HostAddress, string(v.HostKey)}} }

// link is the one connection to a host, or the attempt at it.
type link struct {
	dialled chan struct{}
	// Set before dialled is closed.
	conn *wire.Conn
	err  error
	at   time.Time
}

func (l *link) spent() bool {
	select {
	case <-l.dialled:
		return (l.err != nil && time.Since(l.at) > redialAfter) || (l.err == nil && l.conn.Closed())
	default:
		return false
	}
}

func (f *Fleet) connect(ctx context.Context, p peer) (*wire.Conn, error) {
	f.mu.Lock()
	l := f.links[p.linkKey]
	if l == nil || l.spent() {
		l = &link{dialled: make(chan struct{})}
		f.links[p.linkKey] = l
		go func() {
			defer close(l.dialled)
			l.conn, l.err = f.Identity.Dial(context.Background(), p.address, []byte(p.key), node.Patience(f.Timeout))
			l.at = time.Now()
		}()
	}
	f.mu.Unlock()
	select {
	case <-l.dialled:
		return l.conn, l.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// closeLinks ends those to all but some hosts.
func (f *Fleet) closeLinks(keep []*store.Host) {
	kept := map[linkKey]bool{}
	for _, h := range keep {
		kept[peerOf(h).linkKey] = true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for key, l := range f.links {
		if !kept[key] {
			delete(f.links, key)
			go func() {
				if <-l.dialled; l.err == nil {
					l.conn.Close()
				}
			}()
		}
	}
}

// silence is the failure of a connection. Users are told the first error, and only the log has the second.
type silence struct {
	said  *api.Error
	cause error
}

func (s silence) Error() string   { return s.said.Message }
func (s silence) Unwrap() []error { return []error{s.said, s.cause} }

// Unreachable reports whether a call failed because its host did not answer, before or during it.
func Unreachable(err error) bool {
	return errors.Is(err, wire.ErrNotSent) || errors.Is(err, wire.ErrBroken)
}

// worded does not invite a client to repeat what may have been carried out.
func worded(p peer, err error) error {
	switch {
	case errors.Is(err, wire.ErrNotSent):
		return silence{api.Errorf(api.ReasonUnavailable, "the host %s cannot be reached; try again", p.id), err}
	case errors.Is(err, wire.ErrBroken):
		return silence{api.Errorf(api.ReasonGuestUnreachable, "the host %s stopped answering", p.id), err}
	}
	return err
}

// repeatable is for a call that is safe to repeat, whatever became of it.
func repeatable(err error) error {
	if s, ok := errors.AsType[silence](err); ok {
		return silence{api.Errorf(api.ReasonUnavailable, "%s", s.said.Message), s.cause}
	}
	return err
}

func stream[A, R any](ctx context.Context, f *Fleet, p peer, m wire.Method[A, R], args A, streams protocol.Streams) (result R, _ error) {
	conn, err := f.connect(ctx, p)
	if err == nil {
		result, err = m.Stream(ctx, conn, args, streams)
	}
	return result, worded(p, err)
}

func call[A, R any](ctx context.Context, f *Fleet, p peer, m wire.Method[A, R], args A) (R, error) {
	return stream(ctx, f, p, m, args, protocol.Streams{})
}

// answers finds out that a host has gone before it is given work that could have gone to another.
func (f *Fleet) answers(ctx context.Context, p peer) error {
	bounded, cancel := context.WithTimeout(ctx, pingWait)
	defer cancel()
	if conn, err := f.connect(bounded, p); err == nil && conn.Ping(bounded) {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return worded(p, wire.ErrNotSent)
}

func errorOf[T any](_ T, err error) error { return err }
