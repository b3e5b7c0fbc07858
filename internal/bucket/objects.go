//go:build linux

package bucket

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	attempts     = 5
	firstBackoff = 100 * time.Millisecond
	reads        = 3 // of an object that seems damaged
	maxObject    = 256 << 20
)

// objects is the S3 API, with retries and this package's errors. Its keys leave
// out the prefix.
type objects struct {
	core         *minio.Core
	name, prefix string
	stall        *time.Duration
}

func openObjects(c Config, stall *time.Duration) (objects, error) {
	endpoint, err := c.check()
	if err != nil {
		return objects{}, err
	}
	options := minio.Options{
		Creds:  credentials.NewStaticV4(c.AccessKey, c.SecretKey, c.SessionToken),
		Secure: endpoint.Scheme == "https", Region: cmp.Or(c.Region, defaultRegion),
		Transport: newTransport(), BucketLookup: minio.BucketLookupDNS, MaxRetries: 1,
	}
	if c.PathStyle || net.ParseIP(endpoint.Hostname()) != nil {
		options.BucketLookup = minio.BucketLookupPath
	}
	o := objects{name: c.Name, stall: stall}
	if c.Prefix != "" {
		o.prefix = strings.TrimRight(c.Prefix, "/") + "/"
	}
	if o.core, err = minio.NewCore(endpoint.Host, &options); err != nil {
		return objects{}, fmt.Errorf("a bucket's endpoint: %w", err)
	}
	return o, nil
}

func (o objects) retry(ctx context.Context, request func(context.Context) error) error {
	patience := *o.stall
	for attempt := 1; ; attempt++ {
		err := request(context.WithValue(ctx, patienceKey{}, patience))
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if errors.Is(err, errStalled) {
			patience *= 2
		}
		if err = classify(err); !errors.Is(err, ErrUnavailable) || attempt == attempts || patience > *o.stall*2 {
			return err
		}
		backoff := firstBackoff << (attempt - 1)
		select {
		case <-time.After(backoff/2 + rand.N(backoff/2)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func classify(err error) error {
	answer := minio.ToErrorResponse(err)
	switch status := answer.StatusCode; {
	case errors.Is(err, ErrCorrupt):
		return err
	case answer.Code == minio.NoSuchKey:
		return ErrNotFound
	case status == http.StatusRequestedRangeNotSatisfiable:
		return fmt.Errorf("%w: it is empty", ErrCorrupt)
	case status < 300, status >= 499,
		status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooManyRequests,
		answer.Code == "RequestTimeout", answer.Code == "BadDigest", answer.Code == "IncompleteBody":
		// Not wrapped: a network's timeout must not pass for the caller's deadline.
		return fmt.Errorf("%w: %s", ErrUnavailable, err.Error())
	}
	return fmt.Errorf("%w: %s: %w", ErrRefused, answer.Code, err)
}

// get reads an object, or its first limit bytes if limit is not zero.
func (o objects) get(ctx context.Context, key string, limit int64) (data []byte, err error) {
	var options minio.GetObjectOptions
	if limit > 0 {
		options.Set("Range", fmt.Sprintf("bytes=0-%d", limit-1))
	}
	err = o.retry(ctx, func(ctx context.Context) error {
		body, info, _, err := o.core.GetObject(ctx, o.name, o.prefix+key, options)
		if err != nil {
			return err
		}
		defer body.Close()
		if info.Size > maxObject {
			return fmt.Errorf("%w: it has %d bytes", ErrCorrupt, info.Size)
		}
		buffer := bytes.NewBuffer(make([]byte, 0, max(0, info.Size)+bytes.MinRead))
		_, err = buffer.ReadFrom(io.LimitReader(body, maxObject))
		data = buffer.Bytes()
		return err
	})
	return data, err
}

// reread repeats a read whose result makes no sense, since the fault may lie on the way.
func reread[T any](read func() (T, error)) (value T, err error) {
	for range reads {
		value, err = read()
		if !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrForeign) && !errors.Is(err, ErrNewerFormat) {
			break
		}
	}
	return value, err
}

func (o objects) put(ctx context.Context, key string, data []byte) error {
	return o.retry(ctx, func(ctx context.Context) error { return o.send(ctx, key, data, false) })
}

// create is a put that leaves an existing object alone, on servers that can. Only
// reading it back tells whose it is: an attempt may succeed and lose its answer.
func (o objects) create(ctx context.Context, key string, data []byte) error {
	return o.retry(ctx, func(ctx context.Context) error {
		err := o.send(ctx, key, data, true)
		switch minio.ToErrorResponse(err).StatusCode {
		case http.StatusPreconditionFailed:
			return nil
		case http.StatusNotImplemented:
			return o.send(ctx, key, data, false)
		}
		return err
	})
}

func (o objects) send(ctx context.Context, key string, data []byte, ifAbsent bool) error {
	options := minio.PutObjectOptions{DisableContentSha256: true} // the signature covers the MD5
	if ifAbsent {
		options.SetMatchETagExcept("*")
	}
	sum := md5.Sum(data)
	_, err := o.core.PutObject(ctx, o.name, o.prefix+key, bytes.NewReader(data), int64(len(data)), base64.StdEncoding.EncodeToString(sum[:]), "", options)
	return err
}

func (o objects) remove(ctx context.Context, key string) error {
	err := o.retry(ctx, func(ctx context.Context) error {
		return o.core.RemoveObject(ctx, o.name, o.prefix+key, minio.RemoveObjectOptions{})
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// listed is an object, and when it was written by the bucket's clock.
type listed struct {
	key     string
	written time.Time
}

func (o objects) list(ctx context.Context, prefix string) (found []listed, err error) {
	err = o.retry(ctx, func(ctx context.Context) error {
		found = nil
		for object := range o.core.ListObjectsIter(ctx, o.name, minio.ListObjectsOptions{Prefix: o.prefix + prefix, Recursive: true}) {
			if object.Err != nil {
				return object.Err
			}
			found = append(found, listed{strings.TrimPrefix(object.Key, o.prefix), object.LastModified})
		}
		return ctx.Err() // a listing that is cancelled just ends
	})
	return found, err
}
