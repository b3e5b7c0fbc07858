//go:build linux

package bucket

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

func only(names ...string) func(context.Context, []string) (map[string]bool, error) {
	return func(_ context.Context, all []string) (map[string]bool, error) {
		wanted := map[string]bool{}
		for _, name := range all {
			wanted[name] = slices.Contains(names, name)
		}
		return wanted, nil
	}
}

// With no grace, each collection takes one step.
func (f *fixture) collector(t *testing.T, grace time.Duration) *Bucket {
	b := open(t, f.config)
	b.Grace = grace
	return b
}

func (f *fixture) wantCollected(t *testing.T, grace time.Duration, want int, wanted ...string) {
	t.Helper()
	if deleted, err := f.collector(t, grace).Collect(t.Context(), only(wanted...)); err != nil || deleted != want {
		t.Fatalf("deleted %d, want %d; error %v", deleted, want, err)
	}
}

func (f *fixture) wantLive(t *testing.T, want string) {
	t.Helper()
	if got := strings.ReplaceAll(strings.Join(f.list(t, treesDir), " "), treesDir, ""); got != want {
		t.Fatalf("the trees are %q, want %q", got, want)
	}
}

func TestCollectKeepsWhatIsWantedAndWhatThatNeeds(t *testing.T) {
	t.Parallel()
	f, base := newFixture(t), noisyDir(t, 1, 8)
	f.pageRecords = 6
	first := changedCopy(t, base, 2, 0, 2)
	second := changedCopy(t, first, 3, 4, 1)
	put(t, f.Bucket, "image", noisyDir(t, 4, 1), PutOptions{})
	put(t, f.Bucket, "junk", noisyDir(t, 5, 1), PutOptions{})
	put(t, f.Bucket, "base", base, PutOptions{Needs: []string{"image", "missing"}})
	put(t, f.Bucket, "first", first, PutOptions{Base: "base"})
	put(t, f.Bucket, "second", second, PutOptions{Base: "base", Like: []string{"first"}})
	check(t, f.writeChunk(t.Context(), newID(), []byte("of a Put that died")))
	strangers := []string{chunksDir + "readme", retiredDir + "readme", treesDir + "a/b"}
	for _, key := range strangers {
		check(t, f.objects.put(t.Context(), key, []byte("not ours")))
	}

	f.wantCollected(t, time.Hour, 0)
	f.wantLive(t, "a/b base first image junk second")
	f.wantCollected(t, 0, 1, "second")
	f.wantLive(t, "a/b base image second")
	wantError(t, getError(t, f.Bucket, "first"), ErrNotFound)
	f.wantCollected(t, time.Hour, 0, "second")
	f.wantCollected(t, 0, 3, "second") // two indexes, and the junk's chunk
	wantTree(t, f.Bucket, "second", second, GetOptions{})

	f.wantCollected(t, 0, 0)
	f.wantCollected(t, 0, 8)
	if left := f.list(t, ""); len(left) != len(strangers)+1 {
		t.Errorf("left: %v", left)
	}
}

func TestARetiredTreeIsPutBack(t *testing.T) {
	t.Parallel()
	f, dir := newFixture(t), noisyDir(t, 1, 2)
	put(t, f.Bucket, "base", dir, PutOptions{})
	put(t, f.Bucket, "wanted", dir, PutOptions{Base: "base"})
	put(t, f.Bucket, "needed", dir, PutOptions{})
	f.wantCollected(t, 0, 0)
	f.wantLive(t, "")
	put(t, f.Bucket, "young", "", PutOptions{Needs: []string{"needed"}})
	f.wantCollected(t, time.Hour, 0, "wanted")
	f.wantLive(t, "base needed wanted young")
	f.wantCollected(t, 0, 3, "wanted", "young") // the retired copies
	wantTree(t, f.Bucket, "wanted", dir, GetOptions{})
	wantTree(t, f.Bucket, "needed", dir, GetOptions{})
}

func TestAPutSurvivesTheRetiringOfItsSources(t *testing.T) {
	t.Parallel()
	f, base := newFixture(t), noisyDir(t, 1, 8)
	like := changedCopy(t, base, 2, 0, 4)
	dir, other := changedCopy(t, like, 3, 0, 1), noisyDir(t, 4, 8)
	put(t, f.Bucket, "base", base, PutOptions{})
	put(t, f.Bucket, "like", like, PutOptions{Base: "base"})
	b := f.through(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if isPut(r, chunksDir) {
			f.wantCollected(t, 0, 0)
			f.wantLive(t, "")
			put(t, f.Bucket, "base", other, PutOptions{})
		}
		if isPut(r, treesDir) {
			f.wantCollected(t, time.Hour, 0)
		}
		next.ServeHTTP(w, r)
	})
	put(t, b, "tree", dir, PutOptions{Base: "base", Like: []string{"like"}})
	f.wantCollected(t, 0, 1, "tree", "base")
	f.wantCollected(t, 0, 0, "tree", "base")
	wantTree(t, f.Bucket, "tree", dir, GetOptions{})
	wantTree(t, f.Bucket, "base", other, GetOptions{})
}

func TestCollectDeletesNoChunkWhileInDoubt(t *testing.T) {
	t.Parallel()
	f, failed := newFixture(t), errors.New("no database")
	put(t, f.Bucket, "image", noisyDir(t, 1, 1), PutOptions{})
	put(t, f.Bucket, "damaged", noisyDir(t, 2, 1), PutOptions{Needs: []string{"image"}})
	_, err := f.collector(t, 0).Collect(t.Context(), func(context.Context, []string) (map[string]bool, error) { return nil, failed })
	wantError(t, err, failed)

	newer := func(object []byte) []byte { object[lengthSize+len(magic)] ^= 2; return object }
	f.alter(t, treesDir+"damaged", newer)
	_, err = f.collector(t, 0).Collect(t.Context(), only())
	wantError(t, err, ErrNewerFormat)
	f.alter(t, treesDir+"damaged", newer)

	f.alter(t, treesDir+"damaged", flipLast)
	_, err = f.collector(t, 0).Collect(t.Context(), only("damaged"))
	wantError(t, err, ErrCorrupt)
	f.wantLive(t, "damaged image")

	// Once it is unwanted it goes the way of any other, so it cannot stop collection for good.
	_, err = f.collector(t, 0).Collect(t.Context(), only("image"))
	if wantError(t, err, ErrCorrupt); len(f.list(t, chunksDir)) != 2 {
		t.Error("a chunk was deleted")
	}
	f.wantCollected(t, 0, 2, "image")
}
