//go:build linux

package control

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/api"
)

func TestCommandLinesAreQuotedAndMasked(t *testing.T) {
	env := map[string]string{"TOKEN": "it's secret\n", "SHORT": "curl"}
	got := commandLine([]string{"curl", "-H", "Bearer it's secret", "", "a'b"}, env)
	if want := `curl -H 'Bearer ***' '' 'a'\''b'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNoPartOfASecretIsShown(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Secrets are made of digits, and nothing else is. They overlap, repeat and straddle the cut.
		secrets := rapid.SliceOfN(rapid.StringMatching(`[01]{6,40}`), 1, 4).Draw(t, "secrets")
		env, text := map[string]string{}, strings.Repeat("é", rapid.IntRange(0, api.MaxSubjectBytes/2).Draw(t, "padding"))
		for _, secret := range secrets {
			env[secret] = secret
		}
		for _, secret := range rapid.SliceOfN(rapid.SampledFrom(secrets), 1, 30).Draw(t, "used") {
			text += secret + rapid.SampledFrom([]string{"", " ", "x"}).Draw(t, "between")
		}
		if got := masked(text, env); strings.ContainsAny(got, "01") || !utf8.ValidString(got) || len(got) > api.MaxSubjectBytes+10 {
			t.Fatalf("%q", got)
		}
	})
}

func TestACursorIsReadAsItIsWritten(t *testing.T) {
	read := func(cursor string) (got position, err error) {
		_, err = feedOf(Part{Cursor: cursor}, func(before position, _ int) ([]int, error) {
			got = before
			return nil, nil
		}, func(n int) (int, position) { return n, position{} })
		return got, err
	}
	rapid.Check(t, func(t *rapid.T) {
		want := position{rapid.Int64().Draw(t, "time"), rapid.Int64Min(1).Draw(t, "id")}
		if got, err := read(want.String()); got != want || err != nil {
			t.Fatalf("%v came back as %v: %v", want, got, err)
		}
		if _, err := read(want.String() + rapid.StringMatching(`[^0-9a-f]+`).Draw(t, "more")); api.ReasonOf(err) != api.ReasonInvalid {
			t.Fatal(err)
		}
	})
}
