package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"maps"
	"math/big"
	"math/bits"
	"slices"

	"modernc.org/sqlite"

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

// In SQL, bit(n) is a bitmap that has only n, and flip(a, b) is a with the bits of b changed.
func init() {
	sqlite.MustRegisterDeterministicScalarFunction("bit", 1, func(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
		n, _ := args[0].(int64)
		return new(big.Int).SetBit(new(big.Int), int(n), 1).Bytes(), nil
	})
	sqlite.MustRegisterDeterministicScalarFunction("flip", 2, func(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
		a, _ := args[0].([]byte)
		b, _ := args[1].([]byte)
		set := new(big.Int).SetBytes(a)
		return set.Xor(set, new(big.Int).SetBytes(b)).Bytes(), nil
	})
}

// indexEnded enters a sandbox that has ended. The caller writes its serial.
func indexEnded(ctx context.Context, tx *sql.Tx, sb *Sandbox) error {
	if sb.Kind != KindUser {
		return nil
	}
	if err := tx.QueryRowContext(ctx, `UPDATE accounts SET ended = ended + 1 WHERE id = $1 RETURNING ended`, sb.Owner).Scan(&sb.serial); err != nil {
		return err
	}
	return forEachTag(ctx, tx, sb, `INSERT INTO ended_tags VALUES ($1, $2, $3, $4, $5)`,
		`INSERT INTO ended_sets VALUES ($1, $2, $3, $4, $6, 1, bit($7))
			ON CONFLICT (owner, key, value, status, block) DO UPDATE SET count = count + 1, members = flip(members, excluded.members)`)
}

func unindexEnded(ctx context.Context, tx *sql.Tx, sb *Sandbox) error {
	if sb.Kind != KindUser {
		return nil
	}
	return forEachTag(ctx, tx, sb, `DELETE FROM ended_tags WHERE `+thisTag+` AND sandbox_id = $5`,
		`DELETE FROM ended_sets WHERE `+thisTag+` AND block = $6 AND count = 1`,
		`UPDATE ended_sets SET count = count - 1, members = flip(members, bit($7)) WHERE `+thisTag+` AND block = $6`)
}

// forEachTag gives each query the arguments of thisTag, and then the sandbox's id, block and bit.
func forEachTag(ctx context.Context, tx *sql.Tx, sb *Sandbox, queries ...string) error {
	for _, query := range queries {
		prepared, err := tx.PrepareContext(ctx, query)
		if err != nil {
			return err
		}
		defer prepared.Close()
		for _, t := range append(tagsOf(sb.Name, sb.Labels), tag{}) {
			if _, err := prepared.ExecContext(ctx, sb.Owner, t.key, t.value, sb.Status, sb.ID, sb.serial/blockSerials, sb.serial%blockSerials); err != nil {
				return err
			}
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
			query += ` AND block IN (SELECT value FROM json_each(` + args.bind(asJSON{slices.Collect(maps.Keys(found))}) + `))`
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
			ids, err = queryTexts(ctx, tx, `SELECT id FROM sandboxes WHERE owner = $1 AND serial IN (SELECT value FROM json_each($2)) AND serial > 0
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
