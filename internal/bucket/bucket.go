//go:build linux

// Package bucket keeps immutable directory trees in an S3-compatible bucket,
// compressed and encrypted. Under the prefix are:
//
//	marker                     the prefix's id
//	trees/NAME                 a tree's index, which is written last
//	chunks/ID                  blocks of files, or a page of a long block table
//	retired/NAME/SERIAL-NONCE  an index that Collect is about to delete
//	clock                      rewritten by Collect, to read the bucket's time
//
// A chunk's id is random, not a digest: no name is ever written twice, so a
// deletion cannot overtake an upload of the same data.
package bucket

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"
)

// Errors that callers branch on.
var (
	ErrNotFound    = errors.New("not in the bucket")
	ErrCorrupt     = errors.New("damaged in the bucket")
	ErrForeign     = errors.New("written under another secret key; give each cluster a prefix of its own, and all its replicas the same secret.key")
	ErrRefused     = errors.New("refused by the bucket")
	ErrUnavailable = errors.New("the bucket is unavailable")
	ErrNewerFormat = errors.New("written by a newer version of Mayfly")
)

// Bucket is safe for concurrent use. Its fields may be changed before its first use.
type Bucket struct {
	// Grace is how long Collect waits before each of its steps. A Put may take half
	// of it, so it must be no longer where Put runs than where Collect does.
	Grace time.Duration
	// Stall is how long a request may make no progress. Its one retry has twice that.
	Stall time.Duration

	objects objects
	keys    keys
	sent    sentChunks

	// What Put aims for. A reader takes chunks and pages of any size.
	chunkBlocks, pageRecords int

	// These bound memory. Reading has its own, so that no upload holds up a resume.
	puts, uploads, gets, downloads slots
}

// Stats says what a call moved.
type Stats struct {
	Sent, Received int64 // bytes of bodies, retries included
	Chunks         int   // of data, uploaded or downloaded
}

// Open checks the settings. It sends nothing.
func Open(c Config) (*Bucket, error) {
	keys, err := newKeys(c.Key)
	if err != nil {
		return nil, err
	}
	b := &Bucket{
		Grace: 2 * time.Hour, Stall: 4 * time.Second, keys: keys, chunkBlocks: chunkBlocks, pageRecords: pageRecords,
		puts: make(slots, 8), uploads: make(slots, 8), gets: make(slots, 16), downloads: make(slots, 32),
	}
	if b.objects, err = openObjects(c, &b.Stall); err != nil {
		return nil, err
	}
	return b, nil
}

var validName = regexp.MustCompile(`^[A-Za-z0-9._@+-]{1,200}$`)

func checkNames(names ...string) error {
	for _, name := range names {
		// Servers and proxies resolve these two as they would in a path.
		if !validName.MatchString(name) || name == "." || name == ".." {
			return fmt.Errorf("%q is not a tree's name, which is 1 to 200 letters, digits and ._@+-", name)
		}
	}
	return nil
}

// slots is a semaphore.
type slots chan struct{}

func (s slots) take(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s slots) release() { <-s }
