package dockerfile

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/command"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

var linkFlag = regexp.MustCompile(`()--link(?:=\w+)?()`)

// adapt makes up for what buildah 1.39 lacks, by changing an instruction's lines in place.
func (r *reader) adapt(kind string, node *parser.Node) error {
	lines := r.lines[node.StartLine-1 : min(node.EndLine, len(r.lines))]
	for _, flag := range node.Flags {
		switch name, _, _ := strings.Cut(flag, "="); name {
		case "--link": // which changes how a layer is cached, and hardly ever what is in it
			for i := 0; i < len(lines) && !replaceFirst(&lines[i], linkFlag, ""); i++ {
			}
		case "--parents", "--keep-git-dir":
			return at(node.StartLine, "the builder does not support %s", name)
		}
	}
	if kind == command.Run {
		markHeredocs(lines, node.Heredocs)
	}
	return nil
}

// markHeredocs puts a digest of each body in its delimiter. Once an ARG has a value, buildah
// leaves the bodies out of a step's cache key, and would not notice an edit.
func markHeredocs(lines []string, heredocs []parser.Heredoc) {
	body := len(lines)
	for _, doc := range heredocs {
		body -= strings.Count(doc.Content, "\n") + 1
	}
	if body < 1 {
		return
	}
	head := lines[:body]
	for _, doc := range heredocs {
		body += strings.Count(doc.Content, "\n") + 1
		name := fmt.Sprintf("%s_%.6x", doc.Name, sha256.Sum256([]byte(doc.Content)))
		opening := regexp.MustCompile(`(<<-?[ \t]*["'\\]?)` + regexp.QuoteMeta(doc.Name) + `(["']?(?:\s|$))`)
		for i := range head {
			if replaceFirst(&head[i], opening, name) {
				lines[body-1] = name
				break
			}
		}
	}
}
