//go:build linux

package server

import (
	"encoding/json"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/api"
)

// Decoding each frame alone gives what decoding the whole output would.
func TestChunksDecodeLikeTheWhole(t *testing.T) {
	piece := rapid.SampledFrom([]string{"a", "é", "€", "😀", "\xff", "\xe2", "\xe2\x82", "\x82", "\xf0\x9f"})
	rapid.Check(t, func(t *rapid.T) {
		whole := strings.Join(rapid.SliceOf(piece).Draw(t, "text"), "")
		var got []rune
		encoder := &chunkEncoder{emit: func(text string) error { got = append(got, []rune(text)...); return nil }}
		for rest := []byte(whole); len(rest) > 0; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "chunk")
			_, _ = encoder.Write(rest[:n])
			rest = rest[n:]
		}
		if _ = encoder.finish(); !slices.Equal(got, []rune(whole)) {
			t.Fatalf("got %q", string(got))
		}
	})
}

func TestTheCapDoesNotSplitACharacter(t *testing.T) {
	whole := strings.Repeat("€", api.MaxOutputBytes/3)
	if got := encodeCapped([]byte(whole + "€")[:api.MaxOutputBytes+1], ""); got != whole+truncationNotice {
		t.Fatalf("it ends in %q", got[len(whole)-3:])
	}
}

func TestAFrameIsOneLineToAnyReader(t *testing.T) {
	const breaks = "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029"
	rapid.Check(t, func(t *rapid.T) {
		text, answer := rapid.StringOf(rapid.RuneFrom([]rune(breaks+`\"u…Â`))).Draw(t, "text"), httptest.NewRecorder()
		_ = (&exchange{w: answer}).beginLines().close(text)
		line, got := strings.TrimSuffix(answer.Body.String(), "\n"), ""
		if err := json.Unmarshal([]byte(line), &got); err != nil || got != text || strings.ContainsAny(line, breaks) {
			t.Fatalf("%v: %q", err, line)
		}
	})
}
