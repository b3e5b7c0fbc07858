//go:build linux

package bucket

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

const (
	uploadsPerPut = 4
	// A shared chunk is packed anew once less than one part in this many is used.
	repackRatio = 8
)

// packer finds each record a chunk, old or new, and uploads the new chunks and the
// table. It decides a page at a time, when it knows how much of an old chunk is left.
type packer struct {
	bucket *Bucket
	group  *errgroup.Group // runs the uploads
	tree   *index
	dir    string
	like   []*cursor

	waiting []match
	matches map[string]int    // records so far, by the id of a Like tree's chunk
	shared  map[string]uint32 // where such a chunk is among the tree's
	open    []record          // the chunk that is being filled
}

// match is a record, and where a Like tree has the same block if one does.
type match struct {
	record
	in  *cursor
	old record
}

func newPacker(b *Bucket, group *errgroup.Group, tree *index, dir string, like []*cursor) *packer {
	return &packer{bucket: b, group: group, tree: tree, dir: dir, like: like, matches: map[string]int{}, shared: map[string]uint32{}}
}

func (p *packer) add(ctx context.Context, r record) error {
	m := match{record: r}
	for _, like := range p.like {
		old, ok, err := like.seek(ctx, p.tree.Entries[r.entry].Path, int64(r.block))
		if err != nil {
			return err
		}
		if ok && m.in == nil && !r.isHole() && !old.isHole() && old.block == r.block && old.sum == r.sum {
			m.in, m.old = like, old
			p.matches[like.Chunks[old.chunk].ID]++
		}
	}
	if p.waiting = append(p.waiting, m); len(p.waiting) == p.bucket.pageRecords {
		page := p.place(ctx, false)
		p.tree.Pages = append(p.tree.Pages, p.upload(ctx, sha256.Sum256(page), func() ([]byte, error) { return page, nil }))
	}
	return nil
}

func (p *packer) finish(ctx context.Context) error {
	p.tree.lastPage = p.place(ctx, true)
	if len(p.open) > 0 {
		p.closeChunk(ctx)
	}
	return context.Cause(ctx)
}

// place turns the waiting records into a page.
func (p *packer) place(ctx context.Context, last bool) []byte {
	page := make([]byte, 0, len(p.waiting)*recordSize)
	for _, m := range p.waiting {
		if !m.isHole() {
			if chunk, ok := p.share(m, last); ok {
				m.chunk, m.slot = chunk, m.old.slot
			} else {
				m.record = p.pack(ctx, m.record)
			}
			p.tree.Chunks[m.chunk].Uses++
		}
		page = m.appendTo(page)
	}
	p.waiting = p.waiting[:0]
	return page
}

// share enters a match's chunk among the tree's, if enough of it may be used. One
// that is kept on too high a guess is dropped by the next tree in the chain.
func (p *packer) share(m match, last bool) (uint32, bool) {
	if m.in == nil {
		return 0, false
	}
	old := m.in.Chunks[m.old.chunk]
	if chunk, ok := p.shared[old.ID]; ok {
		return chunk, true
	}
	uses := p.matches[old.ID]
	if !last {
		uses += m.in.ahead(m.old.chunk)
	}
	if uses*repackRatio < old.Blocks {
		return 0, false
	}
	p.shared[old.ID] = uint32(len(p.tree.Chunks))
	p.tree.Chunks = append(p.tree.Chunks, chunkRef{ID: old.ID, Blocks: old.Blocks})
	return p.shared[old.ID], true
}

func (p *packer) pack(ctx context.Context, r record) record {
	if len(p.open) == 0 {
		r.chunk = uint32(len(p.tree.Chunks))
		p.tree.Chunks = append(p.tree.Chunks, chunkRef{})
	} else {
		r.chunk = p.open[0].chunk
	}
	r.slot = uint16(len(p.open))
	if p.open = append(p.open, r); len(p.open) == p.bucket.chunkBlocks {
		p.closeChunk(ctx)
	}
	return r
}

func (p *packer) closeChunk(ctx context.Context) {
	records := p.open
	p.open = nil
	sums := []byte("blocks")
	for _, r := range records {
		sums = append(sums, r.sum[:]...)
	}
	ref := &p.tree.Chunks[records[0].chunk]
	ref.Blocks = len(records)
	ref.ID = p.upload(ctx, sha256.Sum256(sums), func() ([]byte, error) {
		meterOf(ctx).chunks.Add(1)
		return p.readBlocks(records)
	})
}

// upload starts to store a chunk, unless an earlier attempt did, and returns its id.
func (p *packer) upload(ctx context.Context, digest [sha256.Size]byte, read func() ([]byte, error)) string {
	b, name := p.bucket, p.tree.Name
	if id, ok := b.sent.find(name, digest); ok {
		return id
	}
	id := newID()
	p.group.Go(func() error {
		if err := b.uploads.take(ctx); err != nil {
			return err
		}
		defer b.uploads.release()
		remember := b.sent.begin(name, digest, id)
		plain, err := read()
		if err != nil {
			return err
		}
		if err := b.writeChunk(ctx, id, plain); err != nil {
			return err
		}
		remember()
		return nil
	})
	return id
}

// readBlocks reads again what was scanned, so that no data waits in memory.
func (p *packer) readBlocks(records []record) ([]byte, error) {
	plain := make([]byte, len(records)*blockSize)
	for inFile := range byEntry(records) {
		if err := readFileBlocks(plain, p.dir, p.tree.Entries[inFile[0].entry], inFile); err != nil {
			return nil, err
		}
	}
	return plain, nil
}

func readFileBlocks(plain []byte, dir string, e entry, records []record) error {
	file, err := os.Open(filepath.Join(dir, e.Path))
	if err != nil {
		return err
	}
	defer file.Close()
	for run := range adjacent(records) {
		if _, err := file.ReadAt(blocksOf(plain, run), run[0].offset()); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
	}
	if !sumsHold(plain, records) {
		return errChanged(e)
	}
	return nil
}
