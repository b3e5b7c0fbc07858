//go:build linux

package control

import (
	"cmp"
	"fmt"

	"github.com/mayfly-vm/mayfly/api"
)

// Part selects a part of a feed.
type Part struct {
	Cursor string
	Limit  int
}

// position is an item's place in a feed. The zero value is before the newest.
type position struct{ micros, id int64 }

const cursorFormat = "%x-%x"

func (p position) String() string { return fmt.Sprintf(cursorFormat, p.micros, p.id) }

func feedOf[R, T any](part Part, fetch func(before position, limit int) ([]R, error), view func(R) (T, position)) (api.Feed[T], error) {
	var at position
	feed, limit := api.Feed[T]{Data: []T{}}, min(cmp.Or(part.Limit, api.DefaultPageSize), api.MaxPageSize)
	if _, _ = fmt.Sscanf(part.Cursor, cursorFormat, &at.micros, &at.id); part.Cursor != "" && at.String() != part.Cursor {
		return feed, invalid("%.64q is not a cursor; give an earlier answer's next field, or no cursor to begin with the newest", part.Cursor)
	}
	records, err := fetch(at, limit+1)
	for _, record := range records[:min(len(records), limit)] {
		var item T
		item, at = view(record)
		feed.Data = append(feed.Data, item)
	}
	if len(records) > limit {
		feed.Next = at.String()
	}
	return feed, err
}
