package problem

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
)

func init() {
	register(format{name: "MBPP", needs: "test_list", fit: having("test_list"), read: readMBPP})
}

// The test split.
const firstTestTask, lastTestTask = 11, 510

var pythonCall = regexp.MustCompile(`\b(\w+)\s*\(`)

func readMBPP(r *records.Reader, p *Problem) {
	var tests, imports []string
	r.Need("test_list", "an array of strings", &tests)
	r.Get("test_imports", "an array of strings", &imports)
	setup, reference := r.Optional("test_setup_code"), r.Optional("code")
	p.prompt, p.Setting.DisableOSCalls = strings.TrimSpace(r.Optional("text", "prompt")), true
	if r.Has("test") {
		r.Fail(`it has both "test_list" and "test"; for MBPP+, use EvalPlus's own file, which has "plus_input"`)
	}
	if n, err := strconv.Atoi(p.ID); err == nil {
		p.aliases, p.inSplit = []string{"Mbpp/" + p.ID, "MBPP/" + p.ID, "mbpp/" + p.ID}, n >= firstTestTask && n <= lastTestTask
	}
	var cases api.Cases
	for _, test := range tests {
		if strings.TrimSpace(test) != "" {
			cases = append(cases, api.Case{Test: test})
		}
	}
	if len(cases) == 0 {
		p.Unusable = errNoTests
		return
	}
	for _, call := range pythonCall.FindAllStringSubmatch(cases[0].Test, -1) {
		if p.function == "" && strings.Contains(reference, "def "+call[1]) {
			p.function = call[1]
		}
	}
	p.program = func(a Answer) api.Program {
		return api.Program{Code: strings.Join(append(slices.Clip(imports), a.Text), "\n"), Tests: setup, Cases: &cases}
	}
}
