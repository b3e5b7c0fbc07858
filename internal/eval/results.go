package eval

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"

	"github.com/mayfly-vm/mayfly/api"
)

// ResultsPath is where the reference harness puts the results for a samples file.
func ResultsPath(samplesPath string) string { return samplesPath + "_results.jsonl" }

// WriteResults writes each sample's row, in order and with all its fields, plus
// result and passed, as the reference harness does. After a system error, passed is null.
func WriteResults(w io.Writer, samples []Sample, verdicts []api.Verdict) error {
	out := bufio.NewWriter(w)
	member := func(name string, value []byte, end string) {
		_, _ = out.Write(quoted(name)) // Flush reports a failure
		_, _ = out.WriteString(": ")
		_, _ = out.Write(value)
		_, _ = out.WriteString(end)
	}
	for i, sample := range samples {
		_ = out.WriteByte('{')
		for _, f := range sample.row.fields {
			if f.name != "result" && f.name != "passed" {
				member(f.name, f.value, ", ")
			}
		}
		result, passed := describe(verdicts[i])
		member("result", quoted(result), ", ")
		member("passed", []byte(passed), "}\n")
	}
	return out.Flush()
}

func quoted(text string) []byte {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return bytes.TrimSpace(buf.Bytes())
}

func describe(verdict api.Verdict) (result, passed string) {
	switch verdict.Outcome {
	case api.OutcomePassed:
		return "passed", "true"
	case api.OutcomeFailed:
		return "failed: " + verdict.Detail, "false"
	case api.OutcomeTimedOut:
		return "timed out", "false"
	case api.OutcomeOutOfMemory:
		return "failed: out of memory", "false"
	default:
		return "system error: " + verdict.Detail, "null"
	}
}
