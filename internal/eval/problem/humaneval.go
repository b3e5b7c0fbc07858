package problem

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
	"github.com/mayfly-vm/mayfly/internal/language"
)

func init() {
	register(format{name: "HumanEval", needs: "prompt, test, entry_point", fit: having("prompt", "test", "entry_point"), read: readHumanEval})
}

var pythonFunction = regexp.MustCompile(`(?m)^def (\w+)`)

func readHumanEval(r *records.Reader, p *Problem) {
	prompt, test := r.Text("prompt"), r.Text("test")
	p.prompt, p.function, p.prefers, p.Setting.DisableOSCalls = strings.TrimSpace(prompt), r.Text("entry_point"), Completion, true
	p.wantsBody = p.definedAt(prompt) >= 0
	// Each would fail every sample, and look like the model's fault.
	switch l, _ := language.Find(r.Label("language")); {
	case l != language.Python && !strings.Contains(test, "def check"):
		r.Fail("its language is %.40q, and this format is only for Python", r.Label("language"))
	case !strings.Contains(test, "check"):
		r.Fail(`"test" does not define check`)
	case strings.TrimSpace(p.function) == "":
		r.Fail(`"entry_point" is empty`)
	}
	preamble := p.preamble(prompt)
	helpers := pythonFunction.FindAllStringSubmatch(preamble, -1)
	p.program = func(a Answer) api.Program {
		program := api.Program{Code: p.joined(prompt, a), Tests: test + "\ncheck(" + p.function + ")"}
		// A few tests call a function of the prompt's, which a whole solution has no reason to keep.
		if slices.ContainsFunc(helpers, func(m []string) bool {
			return strings.Contains(test, m[1]+"(") && !strings.Contains(program.Code, m[0]+"(")
		}) {
			program.Tests = preamble + "\n" + program.Tests
		}
		return program
	}
}
