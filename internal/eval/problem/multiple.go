package problem

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
	"github.com/mayfly-vm/mayfly/internal/language"
)

func init() {
	register(format{name: "MultiPL-E", needs: "language, prompt, tests (source)", read: readMultiPLE, fit: func(row records.Row) int {
		if tests := row.Raw("tests"); tests == nil || tests[0] != '"' {
			return 0
		}
		return having("language", "prompt", "tests")(row)
	}})
}

// multiPLELimitsMS has the limits that differ from the usual one.
var multiPLELimitsMS = map[string]int64{"javascript": 5000, "rust": 5000, "go": 30_000}

const usualMultiPLELimitMS = 15_000

var (
	candidate = regexp.MustCompile(`candidate :?= (\w+)|candidate\(\) \{\s+(\w+)|\bcheck\((\w+)\)\s`)
	goPackage = regexp.MustCompile(`(?m)^package \w+`)
)

func readMultiPLE(r *records.Reader, p *Problem) {
	prompt, tests := r.Text("prompt"), r.Text("tests")
	l, err := language.Find(r.Text("language"))
	if err != nil {
		r.Fail("%w", err)
		return
	}
	p.prompt, p.Setting.Language, p.DefaultLimitMS = strings.TrimSpace(prompt), l.Name(), cmp.Or(multiPLELimitsMS[l.Name()], usualMultiPLELimitMS)
	if match := candidate.FindStringSubmatch(tests); match != nil {
		p.function = match[1] + match[2] + match[3]
	}
	p.program = func(a Answer) api.Program {
		program := api.Program{Code: p.joined(prompt, a), Tests: tests}
		// Where generation stops at the function's closing brace, the tests begin with that.
		rest, hasPrompt := strings.CutPrefix(strings.TrimSpace(a.Text), p.prompt)
		closed := strings.Contains(rest, "\n}") || (strings.HasSuffix(rest, "}") && strings.Count(rest, "}") > strings.Count(rest, "{"))
		if a.Whole && (!hasPrompt || closed) {
			program.Tests = strings.TrimPrefix(tests, "}")
		}
		if a.Whole && l.Name() == "go" {
			program.Code = withGoTestImports(prompt, a.Text)
		}
		return program
	}
}

// withGoTestImports gives a whole solution the package clause and the imports that the prompt has for the tests' sake.
func withGoTestImports(prompt, code string) string {
	if !goPackage.MatchString(code) {
		code = goPackage.FindString(prompt) + "\n" + code
	}
	clause := goPackage.FindStringIndex(code)
	for _, name := range []string{`"fmt"`, `"testing"`} {
		if clause != nil && strings.Contains(prompt, name) && !strings.Contains(code, name) {
			code = code[:clause[1]] + "; import " + name + code[clause[1]:]
		}
	}
	return code
}
