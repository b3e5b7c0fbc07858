//go:build linux

package control

import (
	"strings"

	"github.com/mayfly-vm/mayfly/api"
)

const maskText = "***"

// masked returns the start of a text, without any of the envs' values that are long enough to be secrets.
func masked(text string, envs ...map[string]string) string {
	shown := min(len(text), api.MaxSubjectBytes)
	hidden := make([]bool, shown)
	for _, env := range envs {
		for _, value := range env {
			if value = strings.TrimSpace(value); len(value) < api.MinMaskedBytes {
				continue
			}
			// One that begins in what is shown may end beyond it, or overlap another.
			searched := text[:min(len(text), shown+len(value)-1)]
			for from, marked := 0, 0; ; from++ {
				at := strings.Index(searched[from:], value)
				if at < 0 {
					break
				}
				from += at
				for marked = max(marked, from); marked < min(shown, from+len(value)); marked++ {
					hidden[marked] = true
				}
				if marked == shown {
					break
				}
			}
		}
	}
	var out strings.Builder
	for i := range shown {
		if !hidden[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			out.WriteString(maskText)
		}
	}
	if shown < len(text) {
		out.WriteString("…")
	}
	return strings.ToValidUTF8(out.String(), "\uFFFD")
}

// commandLine is masked for a command, whose words are then quoted as a shell would need.
func commandLine(argv []string, envs ...map[string]string) string {
	if len(argv) == 0 {
		return ""
	}
	words := strings.Split(masked(strings.Join(argv, "\x00"), envs...), "\x00") // which no word has
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, " \t\n'\"\\$`&|;<>(){}[]?#~!") {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
