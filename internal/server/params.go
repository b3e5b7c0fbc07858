//go:build linux

package server

import (
	"context"
	"regexp"
	"strconv"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// maxPrepareWait keeps a request inside the 60 s that CreateOS's clients allow.
const maxPrepareWait = 45 * time.Second

// The parameter types are exported because huma fills only exported embedded fields.

// InSandbox is the path of a route under one sandbox.
type InSandbox struct {
	ID string `path:"id" doc:"The sandbox's id"`
}

// Paging selects a page of a list.
type Paging struct {
	Limit  int `query:"limit" minimum:"0" doc:"Items in a page; a larger value than the route's maximum is lowered to it"`
	Offset int `query:"offset" minimum:"0"`
}

func (p Paging) clamp(fallback, maximum int) Paging {
	if p.Limit == 0 {
		p.Limit = fallback
	}
	p.Limit = min(p.Limit, maximum)
	return p
}

func pageOf[T any](p Paging, items []T, total int) api.Page[T] {
	if items == nil {
		items = []T{} // a client throws on null
	}
	return api.Page[T]{Data: items, Pagination: api.Pagination{Total: total, Limit: p.Limit, Offset: p.Offset, Count: len(items)}}
}

// fetchPage gets a page within the usual bounds. fetch also returns how many items there are in all.
func fetchPage[T any](p Paging, fetch func(limit, offset int) ([]T, int, error)) (api.Page[T], error) {
	p = p.clamp(api.DefaultPageSize, api.MaxPageSize)
	items, total, err := fetch(p.Limit, p.Offset)
	return pageOf(p, items, total), err
}

// paged adapts a list of an owner's things to a route.
func paged[T any](list func(ctx context.Context, owner string, limit, offset int) ([]T, int, error)) func(context.Context, string, *Paging) (api.Page[T], error) {
	return func(ctx context.Context, owner string, in *Paging) (api.Page[T], error) {
		return fetchPage(*in, func(limit, offset int) ([]T, int, error) { return list(ctx, owner, limit, offset) })
	}
}

// pageFrom cuts a page out of a whole list.
func pageFrom[T any](p Paging, all []T) api.Page[T] {
	p = p.clamp(api.DefaultPageSize, api.MaxPageSize)
	rest := all[min(p.Offset, len(all)):]
	return pageOf(p, rest[:min(p.Limit, len(rest))], len(all))
}

// Repeatable is a request that a client may send again when its answer is lost.
type Repeatable struct {
	IdempotencyKey string `header:"Idempotency-Key" doc:"Up to 255 printable ASCII characters. Repeated with the same request, it gives the sandboxes that the first made"`
}

// Patience is how long a request will wait for an image or a snapshot to be built.
type Patience struct {
	Prefer string `header:"Prefer" doc:"wait=N: answer 503 with the progress after N seconds of a first-use build, instead of 45"`
}

var preferWait = regexp.MustCompile(`\bwait=(\d{1,6})\b`)

func (p Patience) wait() time.Duration {
	if match := preferWait.FindStringSubmatch(p.Prefer); match != nil {
		seconds, _ := strconv.Atoi(match[1])
		return min(time.Duration(seconds)*time.Second, maxPrepareWait)
	}
	return maxPrepareWait
}

// sent is a request under one sandbox, with a body.
type sent[T any] struct {
	InSandbox
	Body T
}
