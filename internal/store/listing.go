package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/mayfly-vm/mayfly/api"
)

// Filter selects sandboxes. Empty fields match all.
type Filter struct {
	Statuses []api.Status
	Name     string
	Labels   map[string]string
	// Before, an id, begins the page after that sandbox. It does not change the total.
	Before        string
	Limit, Offset int
}

type arguments []any

func (a *arguments) bind(value any) string {
	*a = append(*a, value)
	return fmt.Sprint("$", len(*a))
}

// Sandboxes returns a page of an owner's sandboxes, newest first, and how many match in all.
func (s *Store) Sandboxes(ctx context.Context, owner string, filter Filter) (page []*Sandbox, total int, err error) {
	filter.Before = cmp.Or(filter.Before, "~") // which follows every id
	err = s.read(ctx, func(tx *sql.Tx) error {
		ids, err := filter.liveIDs(ctx, tx, owner)
		if err != nil {
			return err
		}
		total, ids = len(ids), slices.DeleteFunc(ids, func(id string) bool { return id >= filter.Before })
		for _, status := range []api.Status{api.StatusDestroyed, api.StatusFailed} {
			if len(filter.Statuses) == 0 || slices.Contains(filter.Statuses, status) {
				newest, count, err := filter.endedIDs(ctx, tx, owner, status)
				if ids, total = append(ids, newest...), total+count; err != nil {
					return err
				}
			}
		}
		slices.Sort(ids)
		slices.Reverse(ids)
		ids = ids[min(filter.Offset, len(ids)):]
		page, err = queryAll[Sandbox](ctx, tx, selectSandboxes+`id IN (SELECT value FROM json_each($1)) ORDER BY id DESC`, asJSON{ids[:min(filter.Limit, len(ids))]})
		return err
	})
	return page, total, err
}

// liveIDs returns all that match. Live sandboxes are few, and are searched.
func (f Filter) liveIDs(ctx context.Context, tx *sql.Tx, owner string) ([]string, error) {
	query, args := `SELECT id FROM sandboxes WHERE owner = $1 AND ended_at IS NULL`, arguments{owner}
	if len(f.Statuses) > 0 {
		query += ` AND +status IN (SELECT value FROM json_each(` + args.bind(asJSON{f.Statuses}) + `))`
	}
	if f.Name != "" {
		query += ` AND name = ` + args.bind(f.Name)
	}
	for key, value := range f.Labels {
		query += ` AND EXISTS (SELECT 1 FROM json_each(labels) WHERE key = ` + args.bind(key) + ` AND value = ` + args.bind(value) + `)`
	}
	return queryTexts(ctx, tx, query, args...)
}

type statusCount struct {
	status api.Status
	count  int
}

func (c *statusCount) fields() []any { return []any{&c.status, &c.count} }

func (s *Store) countByStatus(ctx context.Context, query string, args ...any) (map[api.Status]int, error) {
	all, err := queryAll[statusCount](ctx, s.readers, query, args...)
	counts := map[api.Status]int{}
	for _, one := range all {
		counts[one.status] = one.count
	}
	return counts, err
}

// Counts counts an owner's listed sandboxes by status.
func (s *Store) Counts(ctx context.Context, owner string) (map[api.Status]int, error) {
	return s.countByStatus(ctx, `SELECT +status, count(*) FROM sandboxes WHERE owner = $1 AND ended_at IS NULL GROUP BY +status
		UNION ALL SELECT status, sum(count) FROM ended_sets WHERE owner = $1 AND key = '' AND value = '' GROUP BY status`, owner)
}

// LiveCounts counts everybody's sandboxes that have not ended, by status.
func (s *Store) LiveCounts(ctx context.Context) (map[api.Status]int, error) {
	return s.countByStatus(ctx, `SELECT status, count(*) FROM sandboxes WHERE ended_at IS NULL GROUP BY status`)
}

type relative struct{ api.Relative }

func (r *relative) fields() []any {
	return []any{&r.ID, &r.Name, &r.Status, &r.ForkedFrom, asMicros{&r.CreatedAt.Time}}
}

// Relatives returns a sandbox, its ancestors, and their descendants: nearest to the sandbox first,
// up to a limit, and then in order of age.
func (s *Store) Relatives(ctx context.Context, id string, limit int) (tree api.ForkTree, err error) {
	const selectRelatives = `SELECT id, name, status, forked_from, created_at FROM sandboxes WHERE `
	err = s.read(ctx, func(tx *sql.Tx) error {
		tree = api.ForkTree{}
		seen := map[string]bool{id: true}
		queue, err := queryAll[relative](ctx, tx, selectRelatives+`id = $1`, id)
		for ; err == nil && len(queue) > 0 && len(tree.Sandboxes) < limit; queue = queue[1:] {
			one := queue[0].Relative
			if tree.Sandboxes = append(tree.Sandboxes, one); len(seen) > limit {
				continue
			}
			var near []*relative
			near, err = queryAll[relative](ctx, tx, selectRelatives+`id = $1 UNION ALL `+selectRelatives+`forked_from = $2 AND forked_from <> '' ORDER BY id LIMIT $3`, one.ForkedFrom, one.ID, limit+1)
			for _, other := range near {
				if !seen[other.ID] {
					seen[other.ID], queue = true, append(queue, other)
				}
			}
		}
		tree.Truncated = len(queue) > 0
		return err
	})
	slices.SortFunc(tree.Sandboxes, func(a, b api.Relative) int { return cmp.Compare(a.ID, b.ID) })
	return tree, err
}
