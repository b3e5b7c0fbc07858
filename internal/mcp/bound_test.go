package mcp

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/api"
)

var anyText = rapid.StringOf(rapid.SampledFrom([]rune("ab\n\né€😀")))

func TestOutputIsCutBetweenCharactersAndCounted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, limit := anyText.Draw(t, "text"), rapid.IntRange(1, 40).Draw(t, "limit")
		var output capture
		for piece := range slices.Chunk([]byte(text), rapid.IntRange(1, 9).Draw(t, "piece")) {
			_, _ = output.Write(piece)
		}
		shown, omitted := output.within(limit, "")
		if len(text) <= limit {
			if shown != text || omitted != 0 {
				t.Fatalf("got %q and %d", shown, omitted)
			}
			return
		}
		head, tail, cut := strings.Cut(shown, fmt.Sprintf("\n[... %d bytes left out ...]\n", omitted))
		size := len(head) + len(tail)
		if !cut || !utf8.ValidString(shown) || !strings.HasPrefix(text, head) || !strings.HasSuffix(text, tail) ||
			size > limit || size < limit-2*utf8.UTFMax || size+int(omitted) != len(text) {
			t.Fatalf("got %q and %d", shown, omitted)
		}
	})
}

func TestEndlessOutputTakesBoundedMemory(t *testing.T) {
	var output capture
	var all []byte
	for i := 0; len(all) < 4*maxKeptBytes; i++ {
		piece := fmt.Appendf(nil, "%*d", 1+i*79190%300_000, i)
		_, _ = output.Write(piece)
		all = append(all, piece...)
		if held := cap(output.head) + cap(output.tail); held > 3*maxKeptBytes {
			t.Fatalf("it holds %d bytes", held)
		}
		kept, omitted := output.within(maxKeptBytes, "")
		half := min(len(all), maxKeptBytes/2)
		if omitted != int64(max(0, len(all)-maxKeptBytes)) || kept[:half] != string(all[:half]) || kept[len(kept)-half:] != string(all[len(all)-half:]) {
			t.Fatalf("after %d bytes, the ends or the count of %d are wrong", len(all), omitted)
		}
	}
}

func TestBinaryOutputDoesNotSwell(t *testing.T) {
	if got := legible("a\x00\x00\xff\x01b\t\r\n\x1b[0m€"); got != "a\uFFFDb\t\r\n\x1b[0m€" {
		t.Errorf("got %q", got)
	}
}

func TestACharacterSplitAcrossReadsOfAProcessComesWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := anyText.Draw(t, "text")
		var p process
		var got [2]string
		for piece := range slices.Chunk([]byte(text), rapid.IntRange(1, 5).Draw(t, "piece")) {
			r := reading{process: p}
			r.take(api.ProcessFrame{Stream: api.StreamStdout, Data: piece})
			r.take(api.ProcessFrame{Stream: api.StreamStderr, Data: piece})
			for i := range got {
				got[i] += legible(string(r.streams[i].head))
			}
			p = r.process
		}
		if got != [2]string{text, text} {
			t.Fatalf("got %q", got)
		}
	})
}

func TestListsAreBounded(t *testing.T) {
	shown, omitted := fit(slices.Repeat([]string{"a.example.com"}, 5000))
	if size := len(asJSON(shown)); size > maxListBytes+1 || size < maxListBytes-20 || len(shown)+omitted != 5000 {
		t.Errorf("%d bytes, with %d shown and %d omitted", size, len(shown), omitted)
	}
}
