//go:build linux

package bucket

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

// BenchmarkResume moves a 1 GiB guest that has 150 MiB in use, and has changed
// scattered pages of it, to a host that has its base. Each page is half noise.
func BenchmarkResume(b *testing.B) {
	f, base := newFixture(b), b.TempDir()
	f.config.Endpoint = server.Endpoint
	bucket := open(b, f.config)
	random := rand.NewChaCha8([32]byte{})
	pages := func(count int) (data []byte) {
		data = make([]byte, count*blockSize)
		for page := range slices.Chunk(data, blockSize) {
			_, _ = random.Read(page[:blockSize/2])
		}
		return data
	}
	for i := range int64(150) {
		writeAt(b, base, "memory", i*2<<20, pages(256))
	}
	check(b, os.Truncate(filepath.Join(base, "memory"), 1<<30))
	put(b, bucket, "base", base, PutOptions{})

	for _, mib := range []int{5, 20} {
		dir := b.TempDir()
		check(b, fsutil.Clone(filepath.Join(dir, "memory"), filepath.Join(base, "memory"), 0o644))
		for _, page := range rand.New(random).Perm(300 * 256)[:mib*256] {
			writeAt(b, dir, "memory", int64(page)*blockSize, pages(1))
		}
		var name string
		b.Run(fmt.Sprintf("%dMiB/put", mib), func(b *testing.B) {
			for b.Loop() {
				name = newID()
				_, stats := put(b, bucket, name, dir, PutOptions{Base: "base"})
				b.ReportMetric(float64(stats.Sent), "sent-B")
			}
		})
		for _, seed := range []string{base, ""} {
			b.Run(fmt.Sprintf("%dMiB/get/seed=%t", mib, seed != ""), func(b *testing.B) {
				var times []time.Duration
				for b.Loop() {
					got, began := b.TempDir(), time.Now()
					_, _, err := bucket.Get(b.Context(), name, got, seedWith(seed))
					times = append(times, time.Since(began))
					b.StopTimer()
					check(b, err)
					check(b, os.RemoveAll(got))
					b.StartTimer()
				}
				slices.Sort(times)
				b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
			})
		}
	}
}
