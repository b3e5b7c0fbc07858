//go:build linux

package eqvps

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/api"
)

// piecesOf cuts output as the supervisor does, but smaller.
func piecesOf(output []byte, size int) (s stream) {
	for start := 0; start < len(output); start += size {
		s = append(s, piece{start: int64(start), end: int64(min(start+size, len(output)))})
	}
	return s
}

func TestPollsAddUpToTheOutput(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOf(rapid.SampledFrom([]string{"a", "é", "€", "😀", "\xff", "\x82", "\xe2\x82", "\xf0"})).Draw(t, "parts")
		var output []byte
		for _, part := range parts {
			output = append(output, part...)
		}
		size := rapid.IntRange(1, 20).Draw(t, "piece size")
		fetch := func(p piece) ([]byte, error) { return output[p.start:min(int(p.start)+size, len(output))], nil }
		var got []rune
		for offset, written := int64(0), 0; offset < int64(len(output)); {
			written = min(len(output), written+rapid.IntRange(1, 30).Draw(t, "written"))
			limit, ended := rapid.Int64Range(1, 40).Draw(t, "limit"), written == len(output)
			text, start, _ := piecesOf(output[:written], size).read(offset, limit, ended, fetch)
			if start != offset || (ended && len(text) == 0) || (int64(len(text)) > limit && utf8.RuneCount(text) > 1) {
				t.Fatalf("%q at %d, for %d bytes at %d", text, start, limit, offset)
			}
			got, offset = append(got, bytes.Runes(text)...), offset+int64(len(text))
		}
		if !slices.Equal(got, bytes.Runes(output)) {
			t.Fatalf("got %q of %q", string(got), output)
		}
	})
}

// The package polls a task that has ended, with no pause, until it has reached the total.
func TestPollsGetPastWhatIsLost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		output := []byte(rapid.StringOf(rapid.SampledFrom([]rune("aé€😀"))).Draw(t, "output"))
		s := slices.DeleteFunc(piecesOf(output, rapid.IntRange(1, 20).Draw(t, "piece size")), func(piece) bool { return rapid.Bool().Draw(t, "gone") })
		held := map[piece][]byte{}
		for _, p := range s {
			held[p] = output[p.start:rapid.Int64Range(p.start, p.end).Draw(t, "cut")]
		}
		for offset := int64(0); offset < s.total(); {
			text, start, _ := s.read(offset, rapid.Int64Range(1, 40).Draw(t, "limit"), true, func(p piece) ([]byte, error) { return held[p], nil })
			next := start + int64(len(text))
			if start < offset || next == offset || !bytes.Equal(text, output[start:next]) || (start > offset && len(text) > 0 && !utf8.RuneStart(text[0])) {
				t.Fatalf("%q at %d, for %d", text, start, offset)
			}
			offset = next
		}
	})
}

func TestAListingIsPutInOrder(t *testing.T) {
	s := streamOf("stdout", []api.FileInfo{
		{Name: "stdout.10", Size: 7}, {Name: "stdout.9", Size: 1 << 40}, {Name: "stdout.-1"}, {Name: "stdout.99999999999"}, {Name: "stderr.11"}, {Name: "12"},
	})
	if want := (stream{{"stdout.9", 9 * pieceBytes, 10 * pieceBytes}, {"stdout.10", 10 * pieceBytes, 10*pieceBytes + 7}}); !slices.Equal(s, want) {
		t.Errorf("got %v", s)
	}
}

func TestModes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bits := rapid.IntRange(0, 0o7777).Draw(t, "bits")
		mode, err := parseMode(fmt.Sprintf(rapid.SampledFrom([]string{"%o", "%04o", "%O"}).Draw(t, "form"), bits))
		if valid := bits > 0 && bits <= 0o777; valid != (err == nil) || (valid && int(mode) != bits) {
			t.Fatalf("got %o, %v", mode, err)
		}
	})
}
