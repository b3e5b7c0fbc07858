package problem

import (
	"cmp"
	"maps"
	"regexp"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
	"github.com/mayfly-vm/mayfly/internal/language"
)

// The fields that hold a sample's code.
const (
	Completion = "completion"
	Solution   = "solution"
)

// Answer is what a model wrote.
type Answer struct {
	Text string
	// Whole says that Text does not continue the prompt.
	Whole bool
	// Fenced says that it was written as Markdown.
	Fenced bool
	// Unindented says that it should go on with a Python function's body, and begins at the margin.
	Unindented bool
	// Overreached says that some of its files were dropped, as not its to write.
	Overreached bool
	// Language is what it is to be judged as.
	Language string

	hasText bool
	files   map[string]string
	// lacksPreamble says that it is whole, but may rely on what the prompt has before the function.
	lacksPreamble bool
}

// Answer reads a sample. With extract, it takes the code out of any Markdown.
func (p *Problem) Answer(r *records.Reader, extract bool) Answer {
	a := Answer{Language: p.Setting.Language}
	if p.anyLanguage {
		a.Language = cmp.Or(r.Optional("language"), a.Language)
	}
	if p.mayWrite != nil {
		r.Get("files", filesKind, &a.files)
		offered := len(a.files)
		maps.DeleteFunc(a.files, func(path, _ string) bool { return !p.mayWrite(path) })
		if a.Overreached = len(a.files) < offered; a.files != nil && !r.Has(Completion) && !r.Has(Solution) {
			return a
		}
		if p.needsFiles {
			r.Fail(`its task has no "solution_file", so it must have "files", and no %q or %q`, Completion, Solution)
		}
	}
	field := r.First(Completion, Solution)
	switch both := r.Has(Completion, Solution); {
	case both && p.prefers != "":
		field = p.prefers
	case both && r.Text(Completion) != r.Text(Solution):
		r.Fail("it has both %q and %q, and they differ; keep the one that is to be scored", Completion, Solution)
	case !r.Has(field) && len(r.Without(Completion, Solution)) == len(r.Row):
		r.Fail("no %q or %q field among %s", Completion, Solution, r.Names())
	case !r.Has(field) && len(r.Without(Completion)) == len(r.Row):
		field = Solution
	}
	a.Text, a.Whole, a.hasText = r.Text(field), field == Solution, true
	if a.Fenced = fence.MatchString(a.Text); a.Fenced && extract {
		var l *language.Language
		if a.Language != "" || p.mayWrite == nil {
			l, _ = language.Find(a.Language) // a command's may be any
		}
		a.Text = extractCode(a.Text, l, p.function)
		a.Whole = a.Whole || p.definedAt(a.Text) >= 0
		a.lacksPreamble = a.Whole
	}
	a.Unindented = p.wantsBody && !a.Whole && (extract || !a.Fenced) && atMargin.MatchString(a.Text) && p.definedAt(a.Text) < 0
	return a
}

// atMargin matches Python whose first statement is not indented.
var atMargin = regexp.MustCompile(`\A(?:[ \t\r]*(?:#.*)?\n)*[^\s#]`)

// Program joins an answer to the problem.
func (p *Problem) Program(a Answer) api.Program { return p.program(a) }

func definition(function string) *regexp.Regexp {
	name := regexp.QuoteMeta(function)
	return regexp.MustCompile(`(?m)^(?:(?:async |pub |export )*(?:def|function|func|fn|class|const|let|var) +` + name + `\b|` + name + ` *\(\) *\{)`)
}

// definedAt returns where the line that defines the problem's function begins, or -1.
func (p *Problem) definedAt(source string) int {
	if p.function != "" && strings.Contains(source, p.function) {
		if at := definition(p.function).FindStringIndex(source); at != nil {
			return at[0]
		}
	}
	return -1
}

// preamble returns what a prompt has before the problem's function.
func (p *Problem) preamble(prompt string) string { return prompt[:max(0, p.definedAt(prompt))] }

// joined returns an answer as a whole program, untrimmed.
func (p *Problem) joined(prompt string, a Answer) string {
	switch {
	case !a.Whole:
		return prompt + a.Text
	case a.lacksPreamble && !strings.Contains(a.Text, "from __future__"): // that must come first
		return p.preamble(prompt) + a.Text
	}
	return a.Text
}
