package store

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"math/big"
	"math/bits"
	"slices"

	"github.com/mayfly-vm/mayfly/api"
)

// Ended sandboxes may be millions, so they are found and counted by their tags: ended_tags has each
// tag's ids in order, for a page, and ended_sets has its serials as bitmaps, for a total. The
// judge's ended sandboxes have no tags, and so are never listed.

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

const (
	thisTag = `owner = $1 AND key = $2 AND value = $3 AND status = $4`
	// blockSerials is how many a row of ended_sets spans. The migration that fills it has this number too.
	blockSerials = 2048
)

// indexEnded enters a sandbox that has ended. The caller writes its serial.
func indexEnded(ctx context.Context, tx *sql.Tx, sb *Sandbox) error {
	if sb.Kind != KindUser {
		return nil
	}
	if err := tx.QueryRowContext(ctx, `UPDATE accounts SET ended = ended + 1 WHERE id = $1 RETURNING ended`, sb.Owner).Scan(&sb.serial); err != nil {
		return err
	}
	return setTags(ctx, tx, sb, 1, `INSERT INTO ended_tags VALUES ($1, $2, $3, $4, $5)`)
}

func unindexEnded(ctx context.Context, tx *sql.Tx, sb *Sandbox) error {
	if sb.Kind != KindUser {
		return nil
	}
	return setTags(ctx, tx, sb, 0, `DELETE FROM ended_tags WHERE `+thisTag+` AND sandbox_id = $5`)
}

// setTags sets or clears a sandbox's bit for each of its tags, and runs a query with the arguments of thisTag and then its id.
func setTags(ctx context.Context, tx *sql.Tx, sb *Sandbox, bit uint, query string) error {
	block := sb.serial / blockSerials
	for _, t := range append(tagsOf(sb.Name, sb.Labels), tag{}) {
		args := func(more ...any) []any { return append([]any{sb.Owner, t.key, t.value, sb.Status}, more...) }
		var stored []byte
		if err := tx.QueryRowContext(ctx, `SELECT members FROM ended_sets WHERE `+thisTag+` AND block = $5`, args(block)...).Scan(&stored); err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		members := new(big.Int).SetBytes(stored)
		write := statement(`DELETE FROM ended_sets WHERE `+thisTag+` AND block = $5`, args(block)...)
		if members.SetBit(members, int(sb.serial%blockSerials), bit).Sign() != 0 {
			write = statement(`INSERT INTO ended_sets VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (owner, key, value, status, block) DO UPDATE SET count = $6, members = $7`,
				args(block, serialSet{0: members}.count(), members.Bytes())...)
		}
		if err := execAll(ctx, tx, write, statement(query, args(sb.ID)...)); err != nil {
			return err
		}
	}
	return nil
}

// serialSet has a bitmap for each block in which it has any.
type serialSet map[int]*big.Int

func (s serialSet) count() (count int) {
	for _, members := range s {
		for _, word := range members.Bits() {
			count += bits.OnesCount(uint(word))
		}
	}
	return count
}

func (s serialSet) list() (serials []int) {
	for block, members := range s {
		for i, word := range members.Bits() {
			for ; word != 0; word &= word - 1 {
				serials = append(serials, block*blockSerials+i*bits.UintSize+bits.TrailingZeros(uint(word)))
			}
		}
	}
	return serials
}

type setRow struct {
	block   int
	members []byte
}

func (r *setRow) fields() []any { return []any{&r.block, &r.members} }

// havingAll returns the sandboxes that have every tag. It is quickest with the rarest first.
func havingAll(ctx context.Context, tx *sql.Tx, owner string, status api.Status, tags []tag) (found serialSet, _ error) {
	for i, t := range tags {
		query, args := `SELECT block, members FROM ended_sets WHERE `+thisTag, arguments{owner, t.key, t.value, status}
		if i > 0 {
			query += ` AND block IN (SELECT CAST(value AS BIGINT) FROM json_each(` + args.bind(asJSON{slices.Collect(maps.Keys(found))}) + `))`
		}
		rows, err := queryAll[setRow](ctx, tx, query, args...)
		if err != nil {
			return nil, err
		}
		left := serialSet{}
		for _, row := range rows {
			members := new(big.Int).SetBytes(row.members)
			if i == 0 || members.And(members, found[row.block]).Sign() != 0 {
				left[row.block] = members
			}
		}
		if found = left; len(found) == 0 {
			break
		}
	}
	return found, nil
}

// endedIDs returns all that could be on the page or before it, and how many match.
func (f Filter) endedIDs(ctx context.Context, tx *sql.Tx, owner string, status api.Status) (ids []string, count int, err error) {
	tags, counts := tagsOf(f.Name, f.Labels), map[tag]int{}
	if len(tags) == 0 {
		tags = []tag{{}}
	}
	for _, t := range tags {
		err := tx.QueryRowContext(ctx, `SELECT coalesce(sum(count), 0) FROM ended_sets WHERE `+thisTag, owner, t.key, t.value, status).Scan(&count)
		if counts[t] = count; err != nil || count == 0 {
			return nil, 0, err
		}
	}
	slices.SortFunc(tags, func(a, b tag) int { return counts[a] - counts[b] })
	wanted := min(f.Offset, count) + f.Limit
	if len(tags) > 1 {
		found, err := havingAll(ctx, tx, owner, status, tags)
		if count = found.count(); err != nil || count == 0 {
			return nil, 0, err
		}
		// If matches are few, it is less work to read them all than to look for some among the rarest tag's.
		if count <= wanted*counts[tags[0]]/count {
			ids, err = queryTexts(ctx, tx, `SELECT id FROM sandboxes WHERE owner = $1 AND serial IN (SELECT CAST(value AS BIGINT) FROM json_each($2)) AND serial > 0
				AND +id < $3 ORDER BY +id DESC LIMIT $4`, owner, asJSON{found.list()}, f.Before, wanted)
			return ids, count, err
		}
	}
	query, args := `SELECT sandbox_id FROM ended_tags AS rarest WHERE `+thisTag, arguments{owner, tags[0].key, tags[0].value, status}
	for _, t := range tags[1:] {
		query += ` AND EXISTS (SELECT 1 FROM ended_tags WHERE owner = $1 AND key = ` + args.bind(t.key) + ` AND value = ` + args.bind(t.value) +
			` AND status = $4 AND sandbox_id = rarest.sandbox_id)`
	}
	query += ` AND sandbox_id < ` + args.bind(f.Before) + ` ORDER BY sandbox_id DESC LIMIT ` + args.bind(wanted)
	ids, err = queryTexts(ctx, tx, query, args...)
	return ids, count, err
}
