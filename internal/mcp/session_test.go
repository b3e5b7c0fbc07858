package mcp

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnHTTPSessionLastsWhileARequestIsOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSession(&Options{SessionTimeout: time.Minute}, true)
		after := func(wait time.Duration, want error) {
			t.Helper()
			time.Sleep(wait)
			if synctest.Wait(); s.ctx.Err() != want { //nolint:errorlint // nil is one of the values
				t.Fatalf("the session's context has %v", s.ctx.Err())
			}
		}
		s.idle.add(1) // a stream
		s.idle.add(1) // and a call
		s.idle.add(-1)
		after(time.Hour, nil)
		s.idle.add(-1)
		after(59*time.Second, nil)
		after(time.Second, context.Canceled)
	})
}
