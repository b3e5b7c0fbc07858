package chars

import "testing"

func TestWhole(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "a": "a", "é": "é", "😀": "😀", "aé"[:2]: "a", "a😀"[:2]: "a", "a😀"[:4]: "a", "€"[:2]: "",
		// Nothing could complete these.
		"\xff": "\xff", "\x80\x80\x80": "\x80\x80\x80", "\xe2a": "\xe2a",
	} {
		if got := string(Whole([]byte(text))); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
