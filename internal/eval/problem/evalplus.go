package problem

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
)

func init() {
	register(format{
		name: "EvalPlus", needs: "prompt, entry_point, canonical_solution, base_input, plus_input",
		fit: having("prompt", "entry_point", "canonical_solution", "base_input"), read: readEvalPlus,
	})
}

// The names of an EvalPlus problem's suites.
const (
	BaseSuite = "base"
	PlusSuite = "plus"
)

const evalPlusCallMS = 4000

//go:embed evalplus.py
var evalPlusChecker string

func readEvalPlus(r *records.Reader, p *Problem) {
	prompt := r.Text("prompt")
	p.prompt, p.function, p.prefers = strings.TrimSpace(prompt), r.Text("entry_point"), Solution
	p.DefaultLimitMS, p.Setting.DisableOSCalls = evalPlusCallMS, true
	p.wantsBody = p.definedAt(prompt) >= 0
	var tolerance float64
	r.Get("atol", "a number", &tolerance)
	task := 0
	if digits, ok := strings.CutPrefix(p.ID, "Mbpp/"); ok {
		task, _ = strconv.Atoi(digits)
		p.aliases = []string{digits}
	}
	if task == 255 { // one of its outputs takes over 1 GiB
		p.DefaultShape = "s-2vcpu-4gb"
	}
	reference := &api.Reference{
		Code: prompt + r.Text("canonical_solution"), Function: p.function,
		Checker: fmt.Sprintf("%s\nMBPP_TASK, FUNCTION, tolerance = %d, %s, %v\n", evalPlusChecker, task, records.Encode(p.function), tolerance),
	}
	for _, suite := range []string{BaseSuite, PlusSuite} {
		inputs := string(r.Raw(suite + "_input"))
		if inputs != "{}" && !strings.HasPrefix(inputs, "[") { // one of MBPP+'s is an empty object
			r.Fail("%q must be an array with the arguments of each call", suite+"_input")
		}
		reference.Suites = append(reference.Suites, api.Suite{Name: suite, Inputs: inputs})
	}
	p.program = func(a Answer) api.Program { return api.Program{Code: p.joined(prompt, a), Reference: reference} }
}
