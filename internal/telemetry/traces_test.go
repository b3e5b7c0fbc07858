package telemetry

import (
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestHeadersAreReadAsTheyAreWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOf(rapid.StringMatching(`X-[a-z]{1,8}`), rapid.String()).Draw(t, "headers")
		var pairs []string
		for name, value := range want {
			pairs = append(pairs, name+"="+url.PathEscape(value))
		}
		got, err := parseHeaders(strings.Join(pairs, ", "))
		for name, value := range want {
			if err != nil || got.Get(name) != value {
				t.Fatalf("%s is %q, not %q: %v", name, got.Get(name), value, err)
			}
		}
	})
	for _, text := range []string{"token", "=x", "a=%zz"} {
		if _, err := parseHeaders(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}
