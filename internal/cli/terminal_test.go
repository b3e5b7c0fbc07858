package cli

import "testing"

func TestTheEscapeCountsOnlyAtTheStartOfALine(t *testing.T) {
	for typed, want := range map[string]string{"~.": "!", "ls\r~.x": "ls\r!", "a~.": "a~.", "\r~/bin": "\r~/bin", "\r~~.": "\r~.", "~\r~.": "~\r!"} {
		got, watch := "", escapeWatcher{last: '\r'}
		for _, key := range []byte(typed) {
			rest, escaped := watch.filter([]byte{key})
			if got += string(rest); escaped {
				got += "!"
				break
			}
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", typed, got, want)
		}
	}
}
