package builder

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/dockerfile"
)

func transcribe(t rapid.TB, writes ...string) (output *transcript, lines []string) {
	t.Helper()
	plan, err := dockerfile.Parse("FROM alpine\n\nRUN make\nRUN test", dockerfile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	output = newTranscript(plan, map[string]string{"alpine": "localhost/base"}, func(line string) { lines = append(lines, line) })
	for _, text := range writes {
		if n, err := output.Write([]byte(text)); n != len(text) || err != nil {
			t.Fatal(n, err)
		}
	}
	output.flush()
	return output, lines
}

func TestOutputBecomesLines(t *testing.T) {
	full := strings.Repeat("x", api.MaxBuildLogLineBytes)
	for text, want := range map[string][]string{
		"":                     nil,
		"a\r\n\n b\n10%\r99%":  {"a", " b", "10%", "99%"},
		"é\xff\n":              {"é?"},
		"FROM localhost/base":  {"FROM alpine"},
		full + "\na":           {full, "a"},
		full + full + "a\nb\n": {full, full, "a", "b"},
	} {
		if _, got := transcribe(t, text); !slices.Equal(got, want) {
			t.Errorf("%.40q: %.40q", text, got)
		}
	}
}

func TestTheTailIsTheEndOfTheCurrentStep(t *testing.T) {
	var numbers []string
	for i := range 2 * maxTailLines {
		numbers = append(numbers, fmt.Sprint(i))
	}
	for _, c := range []struct {
		text string
		line int
		tail string
	}{
		{"before any step", 0, "before any step"},
		{"STEP 1/3: FROM localhost/base\nold\nSTEP 2/3: RUN make\na\nb", 3, "a\nb"},
		{"STEP 2/3: RUN make\nno newlineSTEP 3/3: RUN test\n", 4, ""},
		{"STEP 2/3: RUN make\nSTEP 9/3: of make's own", 3, "STEP 9/3: of make's own"},
		{strings.Join(numbers, "\n"), 0, strings.Join(numbers[maxTailLines:], "\n")},
		{strings.Repeat("é", maxTailBytes) + "!", 0, strings.Repeat("é", maxTailBytes/2-1) + "!"},
	} {
		if output, _ := transcribe(t, c.text); output.step.Line != c.line || output.tail() != c.tail {
			t.Errorf("%.60q: line %d, %.60q", c.text, output.step.Line, output.tail())
		}
	}
}

func TestLinesDoNotDependOnHowTheyAreWritten(t *testing.T) {
	piece := rapid.SampledFrom([]string{"\n", "\r", "a", "é", "\xff", "localhost/base", "STEP 2/3: ", strings.Repeat("x", api.MaxBuildLogLineBytes-1)})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(piece, 0, 12).Draw(t, "pieces"), "")
		var writes []string
		rest := text
		for _, size := range rapid.SliceOf(rapid.OneOf(rapid.IntRange(0, 9), rapid.IntRange(api.MaxBuildLogLineBytes-3, api.MaxBuildLogLineBytes+3))).Draw(t, "sizes") {
			size = min(size, len(rest))
			writes, rest = append(writes, rest[:size]), rest[size:]
		}
		whole, want := transcribe(t, text)
		split, got := transcribe(t, append(writes, rest)...)
		if !slices.Equal(got, want) || split.step != whole.step || split.tail() != whole.tail() {
			t.Fatalf("got %.40q, want %.40q", got, want)
		}
		for _, line := range got {
			if line == "" || len(line) > api.MaxBuildLogLineBytes || !utf8.ValidString(line) || strings.ContainsAny(line, "\r\n") {
				t.Fatalf("%.40q, of %d bytes", line, len(line))
			}
		}
	})
}
