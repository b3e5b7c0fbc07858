//go:build linux

package judge

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/api"
)

func TestOnlyTheRunnersReportsCount(t *testing.T) {
	noise := rapid.SliceOf(rapid.SampledFrom([]string{"\x00", "passed", "\x00passed\x00\x00\x00", "TOKE", "TOKENS\x00", "\xff", "."}))
	rapid.Check(t, func(t *rapid.T) {
		some := func() string { return strings.Join(noise.Draw(t, "noise"), "") }
		first, second := some()+"TOKEN\x00passed\x00\x00\x00", some()+"TOKEN\x00failed\x00ValueError\x00no €\x00"
		want := []api.TestResult{{Outcome: api.OutcomePassed}, {Outcome: api.OutcomeFailed, Exception: "ValueError", Detail: "no €"}}
		end := rapid.IntRange(0, len(first+second)).Draw(t, "end")
		if end < len(first) {
			want = nil
		} else if end < len(first+second) {
			want = want[:1]
		}
		if got := readReports([]byte((first + second)[:end]), "TOKEN"); !slices.Equal(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

func TestOutputsAreComparedAsContestsDo(t *testing.T) {
	for _, c := range []struct {
		got, want string
		tolerance float64
		says      string
	}{
		{"1 2 \r\n3\n\n\n", "1 2\n3", 0, ""},
		{"", "\n", 0, ""},
		{"1  2", "1 2", 0, `line 1 is "1  2", not "1 2"`},
		{"\n1", "1", 0, `line 1 is "", not "1"`},
		{"1", "1\n2", 0, `it ends before line 2, which should be "2"`},
		{"1\n\n2", "1", 0, "it goes on at line 2"},
		{"1.0", "1", 0, "line 1"},
		{"yes\n 0.3333334 1e9", "yes 0.333333 1000000100", 1e-6, ""},
		{"0.3334", "0.3333", 1e-6, `word 1 is "0.3334"`},
		{"nan", "1", 1e-6, "word 1"},
		{"1e300", "inf", 1e-6, "word 1"},
	} {
		if got := differ(c.got, c.want, c.tolerance); (got == "") != (c.says == "") || !strings.Contains(got, c.says) {
			t.Errorf("%q against %q: got %q, want %q", c.got, c.want, got, c.says)
		}
	}
}
