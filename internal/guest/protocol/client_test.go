package protocol

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// connect returns a client of an agent that has only a command, a signal and a shell.
func connect(t *testing.T, handler Handler) *Client {
	host, guest := net.Pipe()
	go func() { _ = Serve(guest, map[Op]Handler{OpExec: handler, OpSignal: handler, OpShell: handler}) }()
	c := NewClient(func(context.Context) (net.Conn, error) { return host, nil })
	t.Cleanup(c.Close)
	return c
}

var exec = Request{Op: OpExec}

func started(call *Call) { _ = call.Begin() }

func TestDataGoesBothWaysEvenIfItLooksLikeAHello(t *testing.T) {
	c := connect(t, func(call *Call) (Reply, error) {
		data, err := io.ReadAll(call.DataReader())
		started(call)
		_, _ = call.DataWriter().Write(data)
		return Reply{Bytes: int64(len(data))}, err
	})
	data := bytes.Repeat(helloOf(0), 20_000)
	var out bytes.Buffer
	reply, err := c.Call(t.Context(), exec, Streams{In: bytes.NewReader(data), Out: &out})
	if err != nil || reply.Bytes != int64(len(data)) || !bytes.Equal(out.Bytes(), data) {
		t.Fatalf("got %d of %d bytes: %v", out.Len(), len(data), err)
	}
}

func TestAHostileGuestHarmsOnlyItsOwnCall(t *testing.T) {
	forever := func(kind Kind, payload string) func(*Call) {
		return func(call *Call) {
			started(call)
			for call.Write(kind, []byte(payload)) == nil {
			}
		}
	}
	for name, misbehave := range map[string]func(*Call){
		"stalls":                    func(call *Call) { call.Abandoned() },
		"sends too much":            forever(KindData, "xxxxxxxx"),
		"sends an unasked stream":   forever(KindStderr, "x"),
		"sends empty frames":        forever(KindData, ""),
		"starts again and again":    forever(KindStarted, "{}"),
		"sends an unknown frame":    forever(99, ""),
		"sends an oversized frame":  forever(KindData, strings.Repeat("x", ChunkSize+1)),
		"replies with nonsense":     forever(KindReply, "]["),
		"repeats its entries":       forever(KindReply, `{"entries":[],"entries":[]}`),
		"announces a giant reply":   func(call *Call) { _, _ = call.stream.Write([]byte{byte(KindReply), 0xff, 0xff, 0xff, 0xff}) },
		"outputs before it started": func(call *Call) { _ = call.Write(KindData, []byte("x")) },
		"hangs up":                  func(call *Call) { _ = call.stream.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t, func(call *Call) (Reply, error) {
				if call.Request.Exec == nil {
					misbehave(call)
				}
				return Reply{}, nil
			})
			var out bytes.Buffer
			_, err := c.Call(t.Context(), exec, Streams{Out: &out, MaxOut: 100, Budget: 300 * time.Millisecond})
			if !errors.Is(err, ErrUnreachable) || out.Len() > 100 {
				t.Fatalf("got %v after %d bytes", err, out.Len())
			}
			if _, err := c.Call(t.Context(), Request{Op: OpExec, Exec: new(Exec)}, Streams{}); err != nil {
				t.Fatalf("the next call: %v", err)
			}
		})
	}
}

func TestAListingIsBounded(t *testing.T) {
	reply, err := decodeReply(t.Context(), []byte(`{"entries":[`+strings.Repeat("{},", 3*api.MaxListedEntries)+`{}]}`))
	if err != nil || len(reply.Entries) != api.MaxListedEntries {
		t.Fatalf("got %d entries, %v", len(reply.Entries), err)
	}
}

type slowWriter struct{}

func (slowWriter) Write(p []byte) (int, error) {
	time.Sleep(1500 * time.Millisecond)
	return len(p), nil
}

func TestASlowReaderIsNotTheGuestsFault(t *testing.T) {
	c := connect(t, func(call *Call) (Reply, error) {
		started(call)
		return Reply{}, call.Write(KindData, []byte("x"))
	})
	if _, err := c.Call(t.Context(), exec, Streams{Out: slowWriter{}, Budget: time.Second}); err != nil {
		t.Fatal(err)
	}
}

func TestOnlyCancellingAbandonsACall(t *testing.T) {
	for _, cancels := range []bool{true, false} {
		abandoned := make(chan bool)
		c := connect(t, func(call *Call) (Reply, error) {
			started(call)
			abandoned <- call.Abandoned()
			return Reply{}, nil
		})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		end := map[bool]func(){true: cancel, false: c.Close}[cancels]
		_, err := c.Call(ctx, exec, Streams{Started: func(Reply) error { end(); return nil }})
		if got := <-abandoned; got != cancels || errors.Is(err, context.Canceled) != cancels {
			t.Errorf("cancels %v: abandoned %v, error %v", cancels, got, err)
		}
	}
}

func TestAnOlderAgentIsNotAskedWhatItLacks(t *testing.T) {
	if _, err := connect(t, nil).Call(t.Context(), Request{Op: OpList}, Streams{}); !errors.Is(err, errors.ErrUnsupported) {
		t.Fatal(err)
	}
}

func TestCallsAreLimited(t *testing.T) {
	c := connect(t, func(call *Call) (Reply, error) {
		if call.Request.Input == nil {
			started(call)
			call.Abandoned()
		}
		return Reply{}, nil
	})
	up := make(chan struct{})
	for _, kind := range []struct {
		op      Op
		limit   int
		refusal error
	}{{OpShell, api.MaxConnectionsPerSandbox, ErrCrowded}, {OpExec, api.MaxCallsPerSandbox, ErrBusy}} {
		for range kind.limit {
			go func() {
				_, _ = c.Call(t.Context(), Request{Op: kind.op}, Streams{Started: func(Reply) error { up <- struct{}{}; return nil }})
			}()
			<-up
		}
		if _, err := c.Call(t.Context(), Request{Op: kind.op}, Streams{}); !errors.Is(err, kind.refusal) {
			t.Errorf("one more %s: %v", kind.op, err)
		}
	}
	if _, err := c.Call(t.Context(), Request{Op: OpSignal, Input: new(Input)}, Streams{}); err != nil {
		t.Errorf("a signal: %v", err)
	}
}

func TestWhatIsFinishedLaterComesAfterTheReplyAndBeforeTheNextCall(t *testing.T) {
	replied, finished := make(chan struct{}), int64(0)
	c := connect(t, func(call *Call) (Reply, error) {
		if call.Request.Op == OpSignal {
			call.FinishLater(func() {
				<-replied
				time.Sleep(50 * time.Millisecond)
				finished++
			})
		}
		return Reply{Bytes: finished}, nil
	})
	_, err := c.Call(t.Context(), Request{Op: OpSignal}, Streams{Budget: 10 * time.Second})
	close(replied)
	if next, nextErr := c.Call(t.Context(), exec, Streams{}); err != nil || nextErr != nil || next.Bytes != 1 {
		t.Fatalf("the next call saw %d finished: %v, %v", next.Bytes, err, nextErr)
	}
}
