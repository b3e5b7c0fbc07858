package dockerfile

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/command"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

var (
	linkFlag      = regexp.MustCompile(`()--link(?:=\w+)?()`)
	secretMount   = regexp.MustCompile(`(?i)(?:^--mount=|,)type=(?:secret|ssh)(?:,|$)`)
	requiredMount = regexp.MustCompile(`(?i)(?:^--mount=|,)required(?:=(?:true|t|1))?(?:,|$)`)
)

const noSecrets = "a build is given no secrets and no SSH agent"

// adapt makes up for what buildah 1.39 lacks, by changing an instruction's lines in place.
func (r *reader) adapt(s *stage, kind string, node *parser.Node) {
	lines := r.lines[node.StartLine-1 : min(node.EndLine, len(r.lines))]
	for _, flag := range node.Flags {
		switch name, _, _ := strings.Cut(flag, "="); name {
		case "--link": // which changes how a layer is cached, and hardly ever what is in it
			for i := 0; i < len(lines) && !replaceFirst(&lines[i], linkFlag, ""); i++ {
			}
		case "--parents", "--keep-git-dir":
			s.problem = cmp.Or(s.problem, at(node.StartLine, "the builder does not support %s", name))
		case "--mount":
			if secretMount.MatchString(flag) && requiredMount.MatchString(flag) {
				s.problem = cmp.Or(s.problem, at(node.StartLine, "the mount is required, and %s", noSecrets))
			} else if secretMount.MatchString(flag) {
				s.warnings = append(s.warnings, at(node.StartLine, "the step runs without its mount, since %s", noSecrets).Error())
			}
		}
	}
	if kind == command.Run {
		markHeredocs(lines, node.Heredocs)
	}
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
