//go:build linux

package control

import (
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
)

func TestADenialNamesTheRuleThatIsMissing(t *testing.T) {
	for _, c := range []struct {
		endpoint       string
		pathStyle      bool
		egress, wanted string
	}{
		{"https://s3.test", false, "", ""},
		{"https://s3.test", false, "*.s3.test", ""},
		{"https://S3.test:443/", false, "s3.test", "data.s3.test:443"},
		{"https://s3.test", true, "s3.test", ""},
		{"http://s3.test:9000", true, "s3.test", "s3.test:9000"},
		{"http://s3.test:9000", true, "s3.test 203.0.113.0/24", ""}, // it may resolve to there
		{"http://s3.test:9000", true, "203.0.113.0/24", "s3.test:9000"},
		{"http://203.0.113.9", false, "203.0.113.0/24", ""},
		{"http://203.0.113.9", false, "203.0.113.9:443", "203.0.113.9:80"},
		{"http://203.0.113.9", false, "@none", "203.0.113.9:80"},
	} {
		place, err := locateBucket(api.DiskConfig{Bucket: "data", Endpoint: c.endpoint, UsePathStyle: c.pathStyle})
		got := place.denial(strings.Fields(c.egress))
		if err != nil || (got == "") != (c.wanted == "") || (got != "" && !strings.Contains(got, "rule "+c.wanted+",")) {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
