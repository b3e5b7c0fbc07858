//go:build linux

package operator

import (
	"context"
	"net/http"
	"sync"
	"time"
)

// untilIdle returns a context that ends once next has had no request, and busy
// has been false, for a whole period.
func untilIdle(ctx context.Context, next http.Handler, period time.Duration, busy func() bool) (context.Context, http.Handler) {
	var (
		mu       sync.Mutex
		inFlight int
		last     = time.Now()
	)
	touch := func(change int) {
		mu.Lock()
		defer mu.Unlock()
		inFlight, last = inFlight+change, time.Now()
	}
	idle := func() bool {
		mu.Lock()
		defer mu.Unlock()
		if inFlight > 0 || busy() {
			last = time.Now()
		}
		return time.Since(last) >= period
	}
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		defer cancel(errIdle)
		for !idle() {
			select {
			case <-time.After(period / 10):
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		touch(1)
		defer touch(-1)
		next.ServeHTTP(w, r)
	})
}
