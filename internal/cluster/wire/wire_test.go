package wire

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"testing"
	"testing/iotest"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// probe is told why a call that waits was cancelled.
type probe chan error

var (
	table = Table[probe]{}
	echo  = Define(table, "echo", func(_ context.Context, _ probe, _ int, s protocol.Streams) (int64, error) {
		n, err := io.Copy(s.Out, s.In)
		return n, errors.Join(err, api.Errorf(api.ReasonConflict, "with a result"))
	})
	// It reads nothing, so the stream fills.
	wait = Define(table, "wait", func(ctx context.Context, p probe, _ int, s protocol.Streams) (int, error) {
		_ = s.Started(protocol.Reply{})
		<-ctx.Done()
		p <- context.Cause(ctx)
		return 0, nil
	})
	lose = Define(table, "lose", func(_ context.Context, _ probe, _ int, s protocol.Streams) (int, error) {
		_, err := s.Out.Write([]byte("x"))
		s.Lost()
		return 7, err
	})
)

func identity(t *testing.T) Identity {
	id, err := NewIdentity([]byte(rand.Text() + "123456"))
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func serving(t *testing.T) (address string, host, replica Identity, causes probe) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	host, replica, causes = identity(t), identity(t), make(probe, 1)
	go host.Serve(t.Context(), listener, replica.Public, time.Minute, table.Of(causes))
	return listener.Addr().String(), host, replica, causes
}

func connected(t *testing.T) (*Conn, probe) {
	address, host, replica, causes := serving(t)
	c, err := replica.Dial(t.Context(), address, host.Public, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c, causes
}

func TestEachSideAcceptsOnlyTheOthersKey(t *testing.T) {
	address, host, replica, _ := serving(t)
	if _, err := replica.Dial(t.Context(), address, identity(t).Public, time.Minute); !errors.Is(err, ErrNotSent) {
		t.Errorf("a host with another key: %v", err)
	}
	for _, caller := range []Identity{identity(t), host} {
		if c, err := caller.Dial(t.Context(), address, host.Public, time.Minute); err == nil && c.Ping(t.Context()) {
			t.Error("a caller that is no replica was answered")
		}
	}
}

func TestBytesResultsAndReasonsCross(t *testing.T) {
	c, _ := connected(t)
	sent, got := make([]byte, 9<<20+1), new(bytes.Buffer)
	_, _ = rand.Read(sent)
	n, err := echo.Stream(t.Context(), c, 0, protocol.Streams{In: bytes.NewReader(sent), Out: got})
	if n != int64(len(sent)) || api.ReasonOf(err) != api.ReasonConflict || !bytes.Equal(got.Bytes(), sent) {
		t.Error(n, err, got.Len())
	}
	if _, err := echo.Stream(t.Context(), c, 0, protocol.Streams{In: iotest.ErrReader(io.ErrNoProgress), Out: got}); !errors.Is(err, io.ErrNoProgress) {
		t.Errorf("with input that fails: %v", err)
	}
	if _, err := (Method[int, int]{"newer"}).Stream(t.Context(), c, 0, protocol.Streams{}); api.ReasonOf(err) != api.ReasonNotImplemented {
		t.Errorf("an unknown method: %v", err)
	}
}

func TestTheHostLearnsWhyACallerLeftThoughItsStreamIsFull(t *testing.T) {
	for _, how := range []struct{ cause, here, there error }{
		{context.Canceled, context.Canceled, context.Canceled}, {protocol.ErrStopping, protocol.ErrStopping, protocol.ErrStopping}, {nil, ErrBroken, protocol.ErrStopping},
	} {
		c, causes := connected(t)
		ctx, cancel := context.WithCancelCause(t.Context())
		_, err := wait.Stream(ctx, c, 0, protocol.Streams{In: rand.Reader, Started: func(protocol.Reply) error {
			if time.Sleep(50 * time.Millisecond); how.cause == nil {
				c.Close()
			} else {
				cancel(how.cause)
			}
			return nil
		}})
		if there := <-causes; !errors.Is(err, how.here) || !errors.Is(there, how.there) {
			t.Errorf("%v: here %v, and there %v", how.cause, err, there)
		}
		cancel(nil)
	}
}

type stuck chan struct{}

func (s stuck) Write(p []byte) (int, error) {
	<-s
	return len(p), nil
}

func TestLostReachesACallerWhoseOutputIsStuck(t *testing.T) {
	c, _ := connected(t)
	out := make(stuck)
	if got, err := lose.Stream(t.Context(), c, 0, protocol.Streams{Out: out, Lost: func() { close(out) }}); got != 7 || err != nil {
		t.Error(got, err)
	}
}
