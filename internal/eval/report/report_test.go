package report

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
)

// page returns the elements and attributes, and the text, of a report in which all that users and models can write is word.
func pageWith(t *testing.T, word string) (markup []string, text string) {
	t.Helper()
	summary, r := &eval.Summary{GroupBy: []string{word}}, new(Report)
	for i, outcome := range []api.Outcome{api.OutcomePassed, api.OutcomeFailed, api.OutcomeTimedOut, api.Outcome(word)} {
		result := eval.Result{
			Row: records.Row{}.With(word, word).With("completion", word), Task: word, Text: word, Outcome: outcome, Exception: word, Output: word, TimeMS: float64(i * 900),
			Tests: &api.TestResults{Results: []api.TestResult{{Name: word, Outcome: api.Outcome(word)}}},
		}
		summary.Add(result)
		r.Add(result, summary.GroupBy)
	}
	input := eval.Input{Path: word, SHA256: word, Formats: []string{word}}
	manifest := &eval.Manifest{Samples: input, Problems: input, Options: eval.Options{Setup: word}, Environments: []eval.Environment{{JudgeStart: api.JudgeStart{Interpreter: word}}}}
	var out strings.Builder
	if err := r.Write(&out, word, summary, []int{1, 3, 100}, manifest); err != nil {
		t.Fatal(err)
	}
	root, err := html.Parse(strings.NewReader(out.String()))
	if err != nil {
		t.Fatal(err)
	}
	for node := range root.Descendants() {
		if node.Type == html.TextNode {
			text += node.Data
			continue
		}
		markup = append(markup, node.Data)
		for _, attribute := range node.Attr {
			if markup = append(markup, attribute.Key); strings.Contains(attribute.Val, "ZgotmplZ") || strings.Contains(attribute.Val, "NaN") {
				t.Errorf("%s has %s=%q", node.Data, attribute.Key, attribute.Val)
			}
		}
	}
	return markup, text
}

func TestWhatAModelWritesStaysText(t *testing.T) {
	const hostile = `"'></pre></title><script src=//a.test></script><!--`
	plain, _ := pageWith(t, "word")
	markup, text := pageWith(t, hostile)
	if !slices.Equal(markup, plain) || slices.Contains(markup, "script") || slices.Contains(markup, "src") {
		t.Errorf("the page has %q", markup)
	}
	if !slices.Contains(markup, "polyline") || !strings.Contains(text, "33.3%") || strings.Count(text, hostile) < 20 {
		t.Errorf("the page says %s", text)
	}
}
