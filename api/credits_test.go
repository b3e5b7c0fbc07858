package api

import (
	"math/big"
	"testing"

	"pgregory.net/rapid"
)

func TestCreditsAreReadAsTheyAreWritten(t *testing.T) {
	for text, want := range map[string]Credits{"0": 0, "500": 500 * Credit, "0.25": 250_000, "-0.000001": -1, "10.1": 10_100_000} {
		if got, err := ParseCredits(text); got != want || err != nil || want.String() != text {
			t.Errorf("%s: read as %d (%v), and %d is written %s", text, got, err, want, want)
		}
	}
	for _, text := range []string{"", ".", "1.", "1e3", "0.0000001", "1,000", " 1", "NaN", "9999999999999", "٣"} {
		if got, err := ParseCredits(text); err == nil {
			t.Errorf("%q was read as %d", text, got)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		want := Credits(rapid.Int64Range(-1e18+1, 1e18-1).Draw(t, "amount"))
		if got, err := ParseCredits(want.String()); got != want || err != nil {
			t.Fatalf("%s came back as %d: %v", want, got, err)
		}
	})
}

func TestAPriceIsExactAtAnyRate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rate, seconds := rapid.Int64Range(0, 24*MaxRateCredits*int64(Credit)).Draw(t, "rate"), rapid.Int64Range(0, 10*365*86400).Draw(t, "seconds")
		want := new(big.Int).Mul(big.NewInt(rate), big.NewInt(seconds))
		if got := Credits(rate).For(seconds); big.NewInt(int64(got)).Cmp(want.Div(want, big.NewInt(3600))) != 0 {
			t.Fatalf("got %d, want %v", got, want)
		}
	})
}
