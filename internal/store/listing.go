package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/mayfly-vm/mayfly/api"
)

// Live sandboxes are few, and are searched. Ended ones may be millions, and are found and counted
// by their tags. The judge's ended sandboxes have none, and so are never listed.

// tag is a label, or with no key a name. Every sandbox has the empty tag.
type tag struct{ key, value string }

func tagsOf(name string, labels map[string]string) (tags []tag) {
	if name != "" {
		tags = append(tags, tag{"", name})
	}
	for key, value := range labels {
		tags = append(tags, tag{key, value})
	}
	return tags
}

const thisTag = `owner = $1 AND key = $2 AND value = $3 AND status = $4`

// indexEnded enters a sandbox that has ended, or with remove takes it out.
func indexEnded(ctx context.Context, tx *sql.Tx, sb *Sandbox, remove bool) error {
	if sb.Kind != KindUser {
		return nil
	}
	var all []stmt
	for _, t := range append(tagsOf(sb.Name, sb.Labels), tag{}) {
		args := []any{sb.Owner, t.key, t.value, sb.Status, sb.ID}
		if remove {
			all = append(all, statement(`DELETE FROM ended_tags WHERE `+thisTag+` AND sandbox_id = $5`, args...),
				statement(`DELETE FROM ended_counts WHERE `+thisTag+` AND count = 1`, args[:4]...),
				statement(`UPDATE ended_counts SET count = count - 1 WHERE `+thisTag, args[:4]...))
		} else {
			all = append(all, statement(`INSERT INTO ended_tags VALUES ($1, $2, $3, $4, $5)`, args...),
				statement(`INSERT INTO ended_counts VALUES ($1, $2, $3, $4, 1) ON CONFLICT (owner, key, value, status) DO UPDATE SET count = count + 1`, args[:4]...))
		}
	}
	return execAll(ctx, tx, all...)
}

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

// endedIDs returns all that could be on the page or before it, and how many match. With several
// tags it must look at every sandbox that has the rarest.
func (f Filter) endedIDs(ctx context.Context, tx *sql.Tx, owner string, status api.Status) (ids []string, count int, err error) {
	tags, counts := tagsOf(f.Name, f.Labels), map[tag]int{}
	if len(tags) == 0 {
		tags = []tag{{}}
	}
	for _, t := range tags {
		err := tx.QueryRowContext(ctx, `SELECT coalesce(sum(count), 0) FROM ended_counts WHERE `+thisTag, owner, t.key, t.value, status).Scan(&count)
		if counts[t] = count; err != nil || count == 0 {
			return nil, 0, err
		}
	}
	slices.SortFunc(tags, func(a, b tag) int { return counts[a] - counts[b] })
	from, args := ` FROM ended_tags AS rarest WHERE `+thisTag, arguments{owner, tags[0].key, tags[0].value, status}
	for _, t := range tags[1:] {
		from += ` AND EXISTS (SELECT 1 FROM ended_tags WHERE owner = $1 AND key = ` + args.bind(t.key) + ` AND value = ` + args.bind(t.value) +
			` AND status = $4 AND sandbox_id = rarest.sandbox_id)`
	}
	if len(tags) > 1 {
		if err := tx.QueryRowContext(ctx, `SELECT count(*)`+from, args...).Scan(&count); err != nil {
			return nil, 0, err
		}
	}
	query := `SELECT sandbox_id` + from + ` AND sandbox_id < ` + args.bind(f.Before) + ` ORDER BY sandbox_id DESC LIMIT ` + args.bind(min(f.Offset, count)+f.Limit)
	ids, err = queryTexts(ctx, tx, query, args...)
	return ids, count, err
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
	return s.countByStatus(ctx, `SELECT status, count(*) FROM sandboxes WHERE owner = $1 AND ended_at IS NULL GROUP BY +status
		UNION ALL SELECT status, count FROM ended_counts WHERE owner = $1 AND key = '' AND value = ''`, owner)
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
