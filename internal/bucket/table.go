//go:build linux

package bucket

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
)

// The block table has a record for each block that differs from the base's, in the
// order of entries and offsets. It is read and written a page at a time.
const (
	recordSize  = 30
	pageRecords = 16384

	// noChunk marks a block of zeros where the base has data.
	noChunk = math.MaxUint32
)

type record struct {
	entry, block uint32
	chunk        uint32 // among the index's
	slot         uint16 // the block's position in that chunk
	sum          blockSum
}

func (r record) isHole() bool { return r.chunk == noChunk }

func (r record) offset() int64 { return int64(r.block) * blockSize }

func (r record) appendTo(page []byte) []byte {
	page = binary.BigEndian.AppendUint32(page, r.entry)
	page = binary.BigEndian.AppendUint32(page, r.block)
	page = binary.BigEndian.AppendUint32(page, r.chunk)
	page = binary.BigEndian.AppendUint16(page, r.slot)
	return append(page, r.sum[:]...)
}

func decodeRecord(page []byte) record {
	be := binary.BigEndian
	return record{be.Uint32(page), be.Uint32(page[4:]), be.Uint32(page[8:]), be.Uint16(page[12:]), blockSum(page[14:])}
}

// cursor goes forwards through one index's table.
type cursor struct {
	*index
	bucket *Bucket
	page   []byte // what is left of it
	loaded int    // pages
	passed []int  // records, for each chunk
}

func (b *Bucket) newCursor(x *index) *cursor {
	return &cursor{index: x, bucket: b, passed: make([]int, len(x.Chunks))}
}

// peek returns the next record, if there is one.
func (c *cursor) peek(ctx context.Context) (r record, ok bool, err error) {
	for ; len(c.page) == 0; c.loaded++ {
		switch {
		case c.loaded > len(c.Pages):
			return r, false, nil
		case c.loaded == len(c.Pages):
			c.page = c.lastPage
		default:
			if c.page, err = c.bucket.readChunk(ctx, c.Pages[c.loaded]); err != nil {
				return r, false, err
			}
		}
	}
	if len(c.page) >= recordSize {
		r = decodeRecord(c.page)
		if int(r.entry) < len(c.Entries) && (r.isHole() || int(r.chunk) < len(c.Chunks) && int(r.slot) < c.Chunks[r.chunk].Blocks) {
			return r, true, nil
		}
	}
	return r, false, fmt.Errorf("%w: the block table of %s is not valid", ErrCorrupt, c.Name)
}

// pass moves beyond the record that peek returned.
func (c *cursor) pass(r record) {
	c.page = c.page[recordSize:]
	if !r.isHole() {
		c.passed[r.chunk]++
	}
}

// ahead counts the records of a chunk that have not been passed.
func (c *cursor) ahead(chunk uint32) int { return c.Chunks[chunk].Uses - c.passed[chunk] }

// seek returns a file's first record at or after a block, if there is one.
func (c *cursor) seek(ctx context.Context, path string, block int64) (record, bool, error) {
	for {
		r, ok, err := c.peek(ctx)
		if !ok {
			return r, false, err
		}
		if at := c.Entries[r.entry].Path; at > path || at == path && int64(r.block) >= block {
			return r, at == path, nil
		}
		c.pass(r)
	}
}

// overlay is a tree's cursor and then those of its bases, read as one table.
type overlay []*cursor

func (o overlay) seek(ctx context.Context, path string, block int64) (first record, found bool, err error) {
	// A layer hides what lies beyond the end of its file.
	end := int64(math.MaxInt64)
	for _, layer := range o {
		end = min(end, blocksIn(layer.size(path)))
		r, ok, err := layer.seek(ctx, path, block)
		if err != nil {
			return r, false, err
		}
		if ok && int64(r.block) < end {
			first, found, end = r, true, int64(r.block)
		}
	}
	return first, found, nil
}
