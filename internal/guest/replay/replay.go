// Package replay keeps the recent output of managed processes, for any number of
// readers that come and go.
package replay

import (
	"bytes"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

const (
	// pieceCost is the memory that a piece takes, beyond its data.
	pieceCost = 64
	// strictLead is how far a process may get ahead of a strict reader.
	strictLead = 64 << 10
)

// Pool holds the logs of one sandbox within api.MaxSandboxReplayBytes.
type Pool struct {
	// Resized, if set, is told how many MiB the logs take, whenever that changes.
	Resized func(mib int)

	mu   sync.Mutex
	logs []*Log // oldest first
	cost int
	mib  int
}

// Log is one process's output.
type Log struct {
	pool    *Pool
	pieces  []protocol.Piece
	next    int64 // the Seq of the piece to come
	bytes   int   // in pieces
	written int64 // ever
	exited  bool  // so a strict reader is no longer waited for
	ended   bool
	endSeq  int64 // next, when it ended
	readers map[*Reader]struct{}
	// expectUntil is how long the first reader, who is probably on the way, is waited for.
	expectUntil time.Time
	changed     chan struct{} // if set, it is closed at the next change
}

// NewLog adds an empty log.
func (p *Pool) NewLog() *Log {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := &Log{pool: p, next: 1, readers: map[*Reader]struct{}{}, expectUntil: time.Now().Add(api.MaxFollowerStall)}
	p.logs = append(p.logs, l)
	return l
}

// trim takes from processes that have ended, oldest first, and then from whichever has most.
func (p *Pool) trim() {
	for p.cost > api.MaxSandboxReplayBytes {
		if i := slices.IndexFunc(p.logs, func(l *Log) bool { return l.ended && len(l.pieces) > 0 && len(l.readers) == 0 }); i >= 0 {
			p.logs[i].evict()
		} else {
			slices.MaxFunc(p.logs, func(a, b *Log) int { return a.cost() - b.cost() }).evict()
		}
	}
	if mib := p.cost >> 20; (mib > p.mib || mib < p.mib-1) && p.Resized != nil {
		p.mib = mib
		p.Resized(mib)
	}
}

func (l *Log) cost() int     { return l.bytes + pieceCost*len(l.pieces) }
func (l *Log) oldest() int64 { return l.next - int64(len(l.pieces)) }

func (l *Log) evict() {
	size := len(l.pieces[0].Data)
	l.bytes, l.pool.cost = l.bytes-size, l.pool.cost-size-pieceCost
	l.pieces[0].Data = nil
	if l.pieces = l.pieces[1:]; len(l.pieces) == 0 {
		l.pieces = nil
	}
}

func (l *Log) announce() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// await gives up the lock until the log changes, or one of the channels is ready.
func (l *Log) await(timeout <-chan time.Time, cancel <-chan struct{}) (changed bool) {
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	change := l.changed
	l.pool.mu.Unlock()
	defer l.pool.mu.Lock()
	select {
	case <-change:
		return true
	case <-timeout:
	case <-cancel:
	}
	return false
}

// Write adds up to protocol.MaxPieceSize bytes. Before it drops what a reader has
// yet to see, it waits for that reader, unless the reader has stalled.
func (l *Log) Write(stream protocol.Stream, data []byte) {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	for !l.exited && l.strictReaderLags() {
		l.await(nil, nil)
	}
	for len(l.pieces) >= api.MaxReplayPieces || l.bytes+len(data) > api.MaxReplayBytes {
		if wait := time.Until(l.wantedUntil()); wait > 0 {
			l.await(time.After(wait), nil)
		} else {
			l.evict()
		}
	}
	l.pieces = append(l.pieces, protocol.Piece{Seq: l.next, Stream: stream, Data: bytes.Clone(data)})
	l.next, l.bytes, l.written = l.next+1, l.bytes+len(data), l.written+int64(len(data))
	l.pool.cost += len(data) + pieceCost
	l.pool.trim()
	l.announce()
}

func (l *Log) strictReaderLags() bool {
	for r := range l.readers {
		if r.strict && (l.written-r.read > strictLead || l.next-r.next >= api.MaxReplayPieces/2) {
			return true
		}
	}
	return false
}

// wantedUntil says how long the oldest piece is kept for someone who has not read it.
func (l *Log) wantedUntil() time.Time {
	until := l.expectUntil
	for r := range l.readers {
		if stalls := r.active.Add(api.MaxFollowerStall); r.next == l.oldest() && stalls.After(until) {
			until = stalls
		}
	}
	return until
}

// Exited lets the last output be written, and the exit be recorded, however stalled a strict reader is.
func (l *Log) Exited() {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.exited = true
	l.announce()
}

// End has readers stop here. What the process left running may still write, for later readers.
func (l *Log) End() {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.ended, l.endSeq = true, l.next
	l.announce()
}

// Drop frees a log to which nothing will be written.
func (l *Log) Drop() {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	for len(l.pieces) > 0 {
		l.evict()
	}
	l.pool.logs = slices.DeleteFunc(l.pool.logs, func(other *Log) bool { return other == l })
	l.pool.trim()
}

// Extent says what is kept.
func (l *Log) Extent() api.ProcessOutput {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	extent := api.ProcessOutput{NewestSeq: l.next - 1, Bytes: int64(l.bytes)}
	if l.next > 1 {
		extent.OldestSeq = l.oldest()
	}
	return extent
}

// Expired is the error for output that is gone. It is the Seq of the oldest that is not.
type Expired int64

func (Expired) Error() string { return "the output is no longer kept" }

// Reader follows a log. It must be closed.
type Reader struct {
	log    *Log
	next   int64
	until  int64 // what had been written when it came is read, even past the end
	active time.Time
	strict bool
	read   int64
}

// Follow reads the pieces that come after a Seq.
func (l *Log) Follow(after int64) (*Reader, error) {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	if after+1 < l.oldest() {
		return nil, Expired(l.oldest())
	}
	r := &Reader{log: l, next: after + 1, until: l.next, active: time.Now()}
	l.readers[r], l.expectUntil = struct{}{}, time.Time{}
	return r, nil
}

// FollowStrictly reads a log that is still empty. However slow this reader is, the
// process waits for it, as for a terminal.
func (l *Log) FollowStrictly() *Reader {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	r := &Reader{log: l, next: l.next, read: l.written, strict: true}
	l.readers[r], l.expectUntil = struct{}{}, time.Time{}
	return r
}

// Read waits for output, and returns as many pieces as fit a frame. It fails with io.EOF
// after the last, with Expired, or with io.ErrClosedPipe once cancel is closed.
func (r *Reader) Read(cancel <-chan struct{}) ([]protocol.Piece, error) {
	l := r.log
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	for r.next >= l.next && !l.ended {
		if !l.await(nil, cancel) {
			return nil, io.ErrClosedPipe
		}
	}
	if l.ended && r.next >= max(l.endSeq, r.until) {
		return nil, io.EOF
	}
	if r.next < l.oldest() {
		return nil, Expired(l.oldest())
	}
	var pieces []protocol.Piece
	room := protocol.ChunkSize
	for _, piece := range l.pieces[r.next-l.oldest():] {
		if room -= piece.Size(); room < 0 {
			break
		}
		pieces, r.next, r.read = append(pieces, piece), r.next+1, r.read+int64(len(piece.Data))
	}
	r.active = time.Now()
	l.announce()
	return pieces, nil
}

// Close lets the process go on without this reader.
func (r *Reader) Close() {
	r.log.pool.mu.Lock()
	defer r.log.pool.mu.Unlock()
	delete(r.log.readers, r)
	r.log.announce()
}
