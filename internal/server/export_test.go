//go:build linux

package server

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestNoCellIsAFormula(t *testing.T) {
	for text, want := range map[string]string{"=1+1": "'=1+1", "a=b-c": "a=b-c", " @x": " '@x", "a;+1": "a;'+1", "": ""} {
		if got := cell(text); got != want {
			t.Errorf("%q became %q, not %q", text, got, want)
		}
	}
	formula := regexp.MustCompile(`(^|[;\t\r\n])[\s"]*[=+@-]`)
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[=+@;a1 ,"\t\r\n-]*`).Draw(t, "text")
		if got := cell(text); formula.MatchString(got) || strings.ReplaceAll(got, "'", "") != text {
			t.Fatalf("%q", got)
		}
	})
}
