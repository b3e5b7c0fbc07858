//go:build linux

package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/test/services"
)

// server is nil on a machine that cannot have one.
var server *services.S3

func TestMain(m *testing.M) {
	err := services.Isolate()
	if err == nil {
		server, err = services.StartS3("127.0.0.1")
	}
	if services.CanSkipS3(err) {
		m.Run()
		return
	}
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	if err := server.MakeBucket("test"); err != nil {
		log.Panic(err)
	}
	m.Run()
}

// failer is what *testing.T, *testing.B and *rapid.T share.
type failer interface {
	Helper()
	Fatalf(string, ...any)
	Context() context.Context
}

// fixture is a prefix of its own, behind a proxy of its own.
type fixture struct {
	*Bucket
	config Config
	faults *services.Faults
}

func newFixture(t testing.TB) *fixture {
	if server == nil {
		t.Skip(services.ErrNoS3)
	}
	f := &fixture{faults: server.Faults(), config: Config{
		Name: "test", Prefix: "a/" + newID(), AccessKey: server.AccessKey, SecretKey: server.SecretKey, Key: bytes.Repeat([]byte{7}, 32),
	}}
	f.config.Endpoint = serve(t, f.faults)
	f.Bucket = open(t, f.config)
	return f
}

func serve(t testing.TB, handler http.Handler) string {
	proxy := httptest.NewServer(handler)
	t.Cleanup(proxy.Close)
	return proxy.URL
}

// through returns another client, whose requests go to a function that may pass them to next.
func (f *fixture) through(t testing.TB, handle func(w http.ResponseWriter, r *http.Request, next http.Handler)) *Bucket {
	config := f.config
	config.Endpoint = serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, f.faults) }))
	return open(t, config)
}

func isPut(r *http.Request, dir string) bool {
	return r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/"+dir)
}

func open(t failer, config Config) *Bucket {
	t.Helper()
	b, err := Open(config)
	check(t, err)
	return b
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func wantError(t failer, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func put(t failer, b *Bucket, name, dir string, o PutOptions) (Head, Stats) {
	t.Helper()
	head, mine, stats, err := b.Put(t.Context(), name, dir, o)
	if err != nil || !mine {
		t.Fatalf("put %s: mine is %t, error %v", name, mine, err)
	}
	return head, stats
}

// wantTree fetches a tree, and compares it with a directory.
func wantTree(t failer, b *Bucket, name, want string, o GetOptions) Stats {
	t.Helper()
	got, err := os.MkdirTemp("", "got")
	check(t, err)
	defer os.RemoveAll(got)
	_, stats, err := b.Get(t.Context(), name, got, o)
	check(t, err)
	if got, want := describe(t, got), describe(t, want); !slices.Equal(got, want) {
		t.Fatalf("%s came back as\n%.2000q\nnot\n%.2000q", name, got, want)
	}
	return stats
}

func getError(t *testing.T, b *Bucket, name string) error {
	_, _, err := b.Get(t.Context(), name, t.TempDir(), GetOptions{})
	return err
}

func seedWith(dir string) GetOptions {
	return GetOptions{Seed: func(string, string) string { return dir }}
}

// describe has a line for each path, and for each block that is not all zeros.
func describe(t failer, dir string) (lines []string) {
	t.Helper()
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if lines = append(lines, fmt.Sprint(path, " ", info.Mode())); entry.IsDir() {
			return nil
		}
		lines = append(lines, fmt.Sprint(info.Size()))
		file, err := os.Open(filepath.Join(dir, path))
		if err != nil {
			return err
		}
		defer file.Close()
		return fsutil.ReadData(file, func(data []byte, offset int64) error {
			for block := range slices.Chunk(data, blockSize) {
				if !bytes.Equal(block, zeros[:len(block)]) {
					lines = append(lines, fmt.Sprintf("%d %x", offset, sumBlock(block)))
				}
				offset += blockSize
			}
			return nil
		})
	}))
	return lines
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func writeAt(t failer, dir, path string, offset int64, data []byte) {
	t.Helper()
	path = filepath.Join(dir, path)
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	check(t, err)
	_, err = file.WriteAt(data, offset)
	check(t, errors.Join(err, file.Close()))
}

// noisyDir has one file, "memory", that does not compress.
func noisyDir(t *testing.T, seed byte, blocks int) string {
	dir := t.TempDir()
	writeAt(t, dir, "memory", 0, noise(seed, blocks*blockSize))
	return dir
}

// changedCopy is a noisyDir with other data in some of its blocks.
func changedCopy(t *testing.T, from string, seed byte, first, blocks int) string {
	dir := t.TempDir()
	check(t, fsutil.Clone(filepath.Join(dir, "memory"), filepath.Join(from, "memory"), 0o644))
	writeAt(t, dir, "memory", int64(first)*blockSize, noise(seed, blocks*blockSize))
	return dir
}

func (f *fixture) list(t *testing.T, prefix string) (keys []string) {
	t.Helper()
	objects, err := f.objects.list(t.Context(), prefix)
	check(t, err)
	for _, object := range objects {
		keys = append(keys, object.key)
	}
	return keys
}

// alter changes an object in the bucket itself.
func (f *fixture) alter(t *testing.T, key string, change func([]byte) []byte) {
	t.Helper()
	object, err := f.objects.get(t.Context(), key, 0)
	check(t, err)
	check(t, f.objects.put(t.Context(), key, change(object)))
}

func flipLast(object []byte) []byte {
	object[len(object)-1] ^= 1
	return object
}
