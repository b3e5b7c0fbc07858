//go:build linux

package services

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"time"
)

// Faults is a proxy for an S3 server that misbehaves on request.
type Faults struct {
	proxy httputil.ReverseProxy

	mu      sync.Mutex
	down    bool
	delay   time.Duration
	corrupt int
	counts  Counts
}

// Counts is what has passed through a Faults. Bytes are those of bodies.
type Counts struct {
	Puts, Gets           int
	ChunkPuts, ChunkGets int // those of Puts and Gets that were for chunks
	BytesPut, BytesGot   int64
}

// Faults returns a new proxy, which has no faults yet.
func (s *S3) Faults() *Faults {
	f := new(Faults)
	f.proxy = httputil.ReverseProxy{
		// The Host header is signed, so it stays.
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(s.Endpoint, "http://")
		},
		Transport:      &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 32, IdleConnTimeout: 10 * time.Second},
		ModifyResponse: f.relay,
		ErrorLog:       log.New(io.Discard, "", 0),
	}
	return f
}

// SetDown has every request's connection dropped without an answer.
func (f *Faults) SetDown(down bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.down = down
}

// SetDelay has every request wait first.
func (f *Faults) SetDelay(delay time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.delay = delay
}

// CorruptChunks flips a byte in each of the next n chunks that are read; -1 is all.
func (f *Faults) CorruptChunks(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.corrupt = n
}

// Counts returns the totals of the requests that the server has answered.
func (f *Faults) Counts() Counts {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.counts
}

func (f *Faults) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	down, delay := f.down, f.delay
	f.mu.Unlock()
	if down {
		panic(http.ErrAbortHandler)
	}
	if delay > 0 {
		// A client's leaving is noticed only once its body has been read.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		select {
		case <-time.After(delay):
		case <-r.Context().Done():
			return
		}
	}
	f.proxy.ServeHTTP(w, r)
}

func (f *Faults) relay(answer *http.Response) error {
	if !f.count(answer) {
		return nil
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	if len(body) > 0 {
		body[len(body)/2] ^= 0xff
	}
	answer.Body = io.NopCloser(bytes.NewReader(body))
	return err
}

// count records an answer, and reports whether it is to be corrupted.
func (f *Faults) count(answer *http.Response) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	chunk := answer.StatusCode < 300 && strings.Contains(answer.Request.URL.Path, "/chunks/")
	switch answer.Request.Method {
	case http.MethodPut:
		f.counts.Puts++
		f.counts.BytesPut += max(0, answer.Request.ContentLength)
		if chunk {
			f.counts.ChunkPuts++
		}
	case http.MethodGet:
		f.counts.Gets++
		f.counts.BytesGot += max(0, answer.ContentLength)
		if chunk {
			f.counts.ChunkGets++
			if f.corrupt != 0 {
				f.corrupt = max(-1, f.corrupt-1)
				return true
			}
		}
	}
	return false
}
