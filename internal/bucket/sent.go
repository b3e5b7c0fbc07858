//go:build linux

package bucket

import (
	"crypto/sha256"
	"maps"
	"sync"
	"time"
)

// maxSent covers 256 GiB of chunks.
const maxSent = 1 << 17

// sentChunks remembers the chunks of unfinished Puts, for their next attempt.
type sentChunks struct {
	mu     sync.Mutex
	chunks map[sentKey]sentChunk
}

type sentKey struct {
	tree   string
	digest [sha256.Size]byte
}

type sentChunk struct {
	id    string
	began time.Time
}

// begin is called before an upload, and what it returns after a successful one.
func (s *sentChunks) begin(tree string, digest [sha256.Size]byte, id string) (remember func()) {
	began := time.Now().Round(0) // the wall clock, which also runs while a machine sleeps
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.chunks == nil {
			s.chunks = map[sentKey]sentChunk{}
		}
		if len(s.chunks) < maxSent {
			s.chunks[sentKey{tree, digest}] = sentChunk{id, began}
		}
	}
}

func (s *sentChunks) find(tree string, digest [sha256.Size]byte) (id string, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	chunk, ok := s.chunks[sentKey{tree, digest}]
	return chunk.id, ok
}

// expire drops the chunks that Collect might delete before a Put that begins now ends.
func (s *sentChunks) expire(age time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.chunks, func(_ sentKey, chunk sentChunk) bool { return time.Since(chunk.began) > age })
}

func (s *sentChunks) forget(tree string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.chunks, func(key sentKey, _ sentChunk) bool { return key.tree == tree })
}
