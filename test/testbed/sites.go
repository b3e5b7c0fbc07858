//go:build linux

package testbed

import (
	"fmt"
	"net/http"
	"strings"
)

// Unhandle gives a host its usual site back.
func (n *Internet) Unhandle(host string) { n.sites.Delete(host) }

// EmptyBucketHost has EmptyBucket, for the tests that need a disk and not its files.
const EmptyBucketHost = "203.0.113.91"

// EmptyBucket answers as an S3 server with nothing in it does, to any access key but "wrong".
func EmptyBucket(w http.ResponseWriter, r *http.Request) {
	switch {
	case strings.Contains(r.Header.Get("Authorization"), "Credential=wrong/"):
		http.Error(w, `<Error><Code>InvalidAccessKeyId</Code></Error>`, http.StatusForbidden)
	case r.Method == http.MethodGet:
		fmt.Fprint(w, `<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/"><IsTruncated>false</IsTruncated></ListBucketResult>`)
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}
