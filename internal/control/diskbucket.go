//go:build linux

package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/network/rules"
)

const maxProbeBytes = 1 << 20

// These end up among s3fs's options, so they admit no comma.
var (
	endpointForm = regexp.MustCompile(`^(https?)://([a-z0-9][a-z0-9.-]{0,252})(?::([0-9]{1,5}))?/?$`)
	bucketForm   = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{1,61}[a-z0-9]$`)
	regionForm   = regexp.MustCompile(`^[A-Za-z0-9_-]{0,64}$`)
	keyForm      = regexp.MustCompile(`^[!-~]+$`)
)

// bucketPlace is a disk's configuration, checked and with its defaults.
type bucketPlace struct {
	api.DiskConfig
	// host and port are what a client connects to.
	host string
	port uint16
}

// locateBucket never quotes the endpoint, which may have been given with a password.
func locateBucket(config api.DiskConfig) (bucketPlace, error) {
	parts := endpointForm.FindStringSubmatch(strings.ToLower(config.Endpoint))
	if parts == nil {
		return bucketPlace{}, invalid("endpoint must be http:// or https://, a host's name or IPv4 address, and perhaps a port, with no user and no path")
	}
	scheme, usual := parts[1], map[string]string{"http": "80", "https": "443"}[parts[1]]
	port, err := strconv.ParseUint(cmp.Or(parts[3], usual), 10, 16)
	p := bucketPlace{config, parts[2], uint16(port)}
	p.Endpoint = strings.TrimSuffix(fmt.Sprintf("%s://%s:%d", scheme, p.host, port), ":"+usual)
	p.Region, p.UsePathStyle = cmp.Or(p.Region, "us-east-1"), p.UsePathStyle || net.ParseIP(p.host) != nil
	switch {
	case err != nil || port == 0:
		return p, invalid("the endpoint's port must be from 1 to 65535")
	case !bucketForm.MatchString(p.Bucket):
		return p, invalid("bucket %.100q is not valid; a bucket's name has 3 to 63 lower-case letters, digits, dots, dashes and underscores", p.Bucket)
	case !regionForm.MatchString(p.Region):
		return p, invalid("region %.100q is not valid; give one such as eu-west-1", p.Region)
	case p.UsePathStyle:
	case scheme == "https" && strings.Contains(p.Bucket, "."):
		return p, invalid("a bucket with a dot in its name needs use_path_style, since no certificate would cover it")
	default:
		p.host = p.Bucket + "." + p.host
	}
	return p, nil
}

func checkKeys(keys api.DiskCredentials) error {
	for _, key := range []string{keys.AccessKey, keys.SecretKey} {
		if len(key) > api.MaxDiskKeyBytes || !keyForm.MatchString(key) {
			return invalid("access_key and secret_key must each have 1 to %d printable ASCII characters, and no space", api.MaxDiskKeyBytes)
		}
	}
	return nil
}

// denial says that a sandbox's rules keep it from the bucket, if they are sure to.
func (p bucketPlace) denial(egress []string) string {
	set, _ := rules.Compile(egress) // rules that cannot be read deny all
	address, notAddress := netip.ParseAddr(p.host)
	if set.Allows(p.host, p.port) || slices.ContainsFunc(set.Targets, func(t rules.Target) bool {
		return (t.Port == 0 || t.Port == p.port) && (t.Prefix.Contains(address) || (notAddress != nil && set.Resolves(p.host)))
	}) {
		return ""
	}
	return fmt.Sprintf("the sandbox's egress rules deny the endpoint; add the rule %s:%d, and attach the disk again", p.host, p.port)
}

// probe lists one object. It connects only by dial, and follows no redirect.
func (p bucketPlace) probe(ctx context.Context, dial func(ctx context.Context, network, address string) (net.Conn, error), keys api.DiskCredentials) error {
	ctx, cancel := context.WithTimeout(ctx, api.MaxDiskProbeTime)
	defer cancel()
	scheme, address, _ := strings.Cut(p.Endpoint, "://")
	options := &minio.Options{
		Creds: credentials.NewStaticV4(keys.AccessKey, keys.SecretKey, ""), Secure: scheme == "https", Region: p.Region, BucketLookup: minio.BucketLookupDNS, MaxRetries: 1,
		Transport: boundedAnswers{&http.Transport{DialContext: dial, DisableKeepAlives: true, MaxResponseHeaderBytes: maxProbeBytes}},
	}
	if p.UsePathStyle {
		options.BucketLookup = minio.BucketLookupPath
	}
	client, err := minio.New(address, options)
	if err == nil {
		for object := range client.ListObjectsIter(ctx, p.Bucket, minio.ListObjectsOptions{MaxKeys: 1, Recursive: true, UseV1: true}) {
			err = object.Err
			break
		}
	}
	if err = cmp.Or(ctx.Err(), err); err == nil {
		return nil
	}
	why := keys.Mask(p.explain(err))
	return invalid("bucket %s cannot be listed at %s: %.400s", p.Bucket, p.Endpoint, why)
}

// explain repeats nothing of an endpoint's answer but its status and its code.
func (p bucketPlace) explain(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Sprint("no answer came within ", api.MaxDiskProbeTime)
	}
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal.Message
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound && !p.UsePathStyle {
		return p.host + " is not a known name; check the endpoint, or set use_path_style"
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err.Error()
	}
	answer := minio.ToErrorResponse(err)
	remedy := map[int]string{3: "check the endpoint and the region, since no redirect is followed", 4: "check the bucket, the region and the credentials"}[answer.StatusCode/100]
	if answer.StatusCode == 0 {
		return "it does not answer as S3 does"
	}
	return fmt.Sprintf("it answered %d %q; %s", answer.StatusCode, answer.Code, cmp.Or(remedy, "try again"))
}

// boundedAnswers keeps an endpoint from filling the daemon's memory.
type boundedAnswers struct{ http.RoundTripper }

func (b boundedAnswers) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxProbeBytes)
	}
	return response, err
}
