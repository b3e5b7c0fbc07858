package builder

import (
	"bytes"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/dockerfile"
)

// An error quotes this much of the end of a step's output.
const (
	maxTailLines = 20
	maxTailBytes = 4 << 10
)

// transcript splits buildah's output into lines, and follows which step it is at.
type transcript struct {
	plan  *dockerfile.Plan
	names *strings.Replacer // back to those that the Dockerfile has
	log   func(string)

	partial []byte
	step    dockerfile.Step
	recent  []string
}

func newTranscript(plan *dockerfile.Plan, local map[string]string, log func(string)) *transcript {
	var pairs []string
	for written, name := range local {
		pairs = append(pairs, name, written)
	}
	return &transcript{plan: plan, names: strings.NewReplacer(pairs...), log: log}
}

func (t *transcript) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		piece := rest[:min(len(rest), api.MaxBuildLogLineBytes-len(t.partial))]
		// A progress bar goes back to the start of its line.
		end := bytes.IndexAny(piece, "\r\n")
		if end >= 0 {
			piece, rest = piece[:end], rest[1:]
		}
		t.partial, rest = append(t.partial, piece...), rest[len(piece):]
		if end >= 0 || len(t.partial) == api.MaxBuildLogLineBytes {
			t.flush()
		}
	}
	return len(p), nil
}

func (t *transcript) flush() {
	if len(t.partial) == 0 {
		return
	}
	line := t.names.Replace(strings.ToValidUTF8(string(t.partial), "?"))
	t.partial = t.partial[:0]
	if step, announced := t.plan.StepIn(line); announced {
		t.step, t.recent = step, nil
	} else {
		t.recent = append(t.recent[max(0, len(t.recent)+1-maxTailLines):], line)
	}
	t.log(line)
}

func (t *transcript) tail() string {
	text := strings.Join(t.recent, "\n")
	return strings.ToValidUTF8(text[max(0, len(text)-maxTailBytes):], "")
}
