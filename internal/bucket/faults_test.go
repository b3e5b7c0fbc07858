//go:build linux

package bucket

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

func TestDamageOnTheWayIsReadAgain(t *testing.T) {
	t.Parallel()
	f, dir := newFixture(t), noisyDir(t, 1, 4)
	put(t, f.Bucket, "tree", dir, PutOptions{})
	f.faults.CorruptChunks(reads - 1)
	wantTree(t, f.Bucket, "tree", dir, GetOptions{})
	f.faults.CorruptChunks(-1)
	wantError(t, getError(t, f.Bucket, "tree"), ErrCorrupt)
}

func TestDamageInTheBucketIsFound(t *testing.T) {
	t.Parallel()
	f, dir := newFixture(t), noisyDir(t, 1, 4)
	f.chunkBlocks = 2
	put(t, f.Bucket, "tree", dir, PutOptions{})
	put(t, f.Bucket, "other", "", PutOptions{})
	chunks := f.list(t, chunksDir)
	for key, twin := range map[string]string{chunks[0]: chunks[1], treesDir + "tree": treesDir + "other"} {
		good, err := f.objects.get(t.Context(), key, 0)
		check(t, err)
		swapped, err := f.objects.get(t.Context(), twin, 0)
		check(t, err)
		for _, bad := range [][]byte{flipLast(slices.Clone(good)), good[:len(good)-1], good[:30], good[:3], nil, swapped} {
			check(t, f.objects.put(t.Context(), key, bad))
			wantError(t, getError(t, f.Bucket, "tree"), ErrCorrupt)
		}
		check(t, f.objects.put(t.Context(), key, good))
	}
	wantTree(t, f.Bucket, "tree", dir, GetOptions{})
	check(t, f.objects.remove(t.Context(), chunks[0]))
	wantError(t, getError(t, f.Bucket, "tree"), ErrCorrupt)
}

func TestADamagedBaseIsNotBuiltOn(t *testing.T) {
	t.Parallel()
	f, dir := newFixture(t), noisyDir(t, 1, 4)
	f.pageRecords = 2
	put(t, f.Bucket, "base", dir, PutOptions{})
	put(t, f.Bucket, "child", dir, PutOptions{Base: "base"})
	x, err := f.readIndex(t.Context(), "base", treesDir+"base")
	check(t, err)
	for name, key := range map[string]string{"page": chunksDir + x.Pages[1], "index": treesDir + "base"} {
		f.alter(t, key, flipLast)
		if head, _ := put(t, f.Bucket, name, dir, PutOptions{Base: "base"}); head.Base != "" {
			t.Errorf("a base with a damaged %s was used", name)
		}
		wantTree(t, f.Bucket, name, dir, GetOptions{})
		wantError(t, getError(t, f.Bucket, "child"), ErrCorrupt)
		f.alter(t, key, flipLast)
	}
}

func TestRefusalsAreNotRetried(t *testing.T) {
	t.Parallel()
	for _, change := range []func(*Config){
		func(c *Config) { c.SecretKey = "wrong" }, func(c *Config) { c.AccessKey = "wrong" }, func(c *Config) { c.Name = "missing" },
	} {
		f := newFixture(t)
		change(&f.config)
		_, err := open(t, f.config).Claim(t.Context())
		if wantError(t, err, ErrRefused); f.faults.Counts().Gets != 1 {
			t.Errorf("%v took %+v", err, f.faults.Counts())
		}
	}
}

func TestABucketThatIsDownOrSilentIsUnavailable(t *testing.T) {
	t.Parallel()
	for name, broken := range map[string]func(*testing.T, *fixture) *Bucket{
		"down":   func(_ *testing.T, f *fixture) *Bucket { f.faults.SetDown(true); return f.Bucket },
		"silent": func(_ *testing.T, f *fixture) *Bucket { f.faults.SetDelay(time.Minute); return f.Bucket },
		"failing": func(t *testing.T, f *fixture) *Bucket {
			return f.through(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusBadGateway) })
		},
		"silent in mid-answer": func(t *testing.T, f *fixture) *Bucket {
			return f.through(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
				w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
				w.Header().Set("Content-Length", "100")
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, began := broken(t, newFixture(t)), time.Now()
			b.Stall = 200 * time.Millisecond
			if wantError(t, getError(t, b, "tree"), ErrUnavailable); time.Since(began) > 10*time.Second {
				t.Errorf("it took %v", time.Since(began))
			}
		})
	}
}

func TestTheCallersDeadlineIsItsOwnError(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.faults.SetDelay(time.Minute)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := f.Head(ctx, "tree")
	wantError(t, err, context.DeadlineExceeded)
}

// trickle passes on an answer in small pieces.
type trickle struct{ http.ResponseWriter }

func (w trickle) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, 4096) {
		time.Sleep(50 * time.Millisecond)
		_, _ = w.ResponseWriter.Write(piece)
		_ = http.NewResponseController(w.ResponseWriter).Flush()
	}
	return len(data), nil
}

func TestASlowBucketStillServes(t *testing.T) {
	t.Parallel()
	f, dir := newFixture(t), noisyDir(t, 1, 45)
	put(t, f.Bucket, "tree", dir, PutOptions{})
	b := f.through(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(trickle{w}, r) })
	b.Stall = time.Second // the chunk takes over twice that
	wantTree(t, b, "tree", dir, GetOptions{})
}

func TestPutOutlastsAFlakyBucket(t *testing.T) {
	t.Parallel()
	f, dir := newFixture(t), noisyDir(t, 1, 4)
	var chunks, indexes atomic.Int32
	b := f.through(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case isPut(r, chunksDir) && chunks.Add(1) == 1: // only Content-MD5 can catch this
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(flipLast(body)))
		case isPut(r, treesDir) && indexes.Add(1) == 1: // stored, but the answer is lost
			next.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	})
	put(t, b, "tree", dir, PutOptions{})
	wantTree(t, b, "tree", dir, GetOptions{})
}

func TestABucketWithoutConditionalWritesWillDo(t *testing.T) {
	t.Parallel()
	b := newFixture(t).through(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("If-None-Match") != "" {
			w.WriteHeader(http.StatusNotImplemented)
			return
		}
		next.ServeHTTP(w, r)
	})
	put(t, b, "tree", "", PutOptions{})
}

func TestARetriedPutResendsOnlyOldChunks(t *testing.T) {
	t.Parallel()
	f, dir := newFixture(t), noisyDir(t, 1, 6)
	var refuse atomic.Bool
	b := f.through(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if isPut(r, treesDir) && refuse.Load() {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
	b.chunkBlocks = 2
	for age, want := range map[time.Duration]int{0: 0, b.Grace / 3: 3} {
		refuse.Store(true)
		_, _, _, err := b.Put(t.Context(), age.String(), dir, PutOptions{})
		wantError(t, err, ErrRefused)
		wantError(t, getError(t, b, age.String()), ErrNotFound)
		for key, chunk := range b.sent.chunks {
			b.sent.chunks[key] = sentChunk{chunk.id, chunk.began.Add(-age)}
		}
		refuse.Store(false)
		if _, stats := put(t, b, age.String(), dir, PutOptions{}); stats.Chunks != want {
			t.Errorf("after %v it sent %d chunks, want %d", age, stats.Chunks, want)
		}
		wantTree(t, b, age.String(), dir, GetOptions{})
	}
}

func TestAPutEndsWithinTheGrace(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Grace = 200 * time.Millisecond
	f.faults.SetDelay(f.Grace)
	_, _, _, err := f.Put(t.Context(), "tree", noisyDir(t, 1, 1), PutOptions{})
	wantError(t, err, ErrUnavailable)
	wantError(t, getError(t, f.Bucket, "tree"), ErrNotFound)
}
