package problem

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
)

// caseFields are where contests' data sets keep tests. A problem has those of all that it has.
var caseFields = []string{"tests", "test_cases", "public_tests", "private_tests", "generated_tests", "input_output"}

func init() {
	register(format{name: "stdin and stdout", needs: "tests (an array of input and output)", read: readStdio, fit: func(row records.Row) int {
		if slices.ContainsFunc(caseFields, func(name string) bool { return row.Has(name) }) || row.Has("inputs", "outputs") {
			return 1
		}
		return 0
	}})
}

// lines is text, which some data sets give as an array of lines.
type lines string

func (l *lines) UnmarshalJSON(data []byte) error {
	var parts []string
	if string(data) == "null" {
		return errCases
	}
	if json.Unmarshal(data, &parts) == nil {
		*l = lines(strings.Join(parts, "\n") + "\n")
		return nil
	}
	return json.Unmarshal(data, (*string)(l))
}

// columns are cases with their inputs in one array, and their outputs in another.
type columns struct {
	Inputs, Outputs, Input, Output []lines
}

func readStdio(r *records.Reader, p *Problem) {
	readMachine(r, p, "tolerance")
	p.Setting.Language, p.anyLanguage = r.Optional("language"), true
	var tolerance float64
	if r.Get("tolerance", "a number", &tolerance); tolerance < 0 {
		r.Fail(`"tolerance" cannot be negative`)
	}
	var own columns
	r.Get("inputs", "an array of strings", &own.Inputs)
	r.Get("outputs", "an array of strings", &own.Outputs)
	cases, err := own.cases()
	for _, name := range caseFields {
		if err == nil && r.Has(name) {
			var more api.Cases
			more, err = readCases([]byte(r.Label(name))) // it may be JSON in a string
			cases = append(cases, more...)
		}
	}
	if r.Label("fn_name") != "" {
		r.Err, err = nil, errCalls // its inputs need not be text
	}
	switch {
	case errors.Is(err, errCalls) || (err != nil && r.Has("input_output")): // APPS has many that are odd
		p.Unusable = err
	case err != nil:
		r.Fail("%w", err)
	case len(cases) == 0:
		p.Unusable = errNoTests
	}
	for i := range cases {
		cases[i].Tolerance = tolerance
	}
	p.program = func(a Answer) api.Program { return api.Program{Code: a.Text, Cases: &cases} }
}

var (
	errCalls = errors.New("its tests call a function, and do not use stdin")
	errCases = errors.New(`its tests must be like [{"input": "1 2\n", "output": "3\n"}]; tests in source need language and prompt`)
)

func readCases(text []byte) (cases api.Cases, _ error) {
	var rows []struct {
		Name           string
		Input, Stdin   *lines
		Output, Stdout *lines
		ExpectedOutput *lines `json:"expected_output"`
		Testtype       string
	}
	if len(text) == 0 {
		return nil, nil
	}
	if json.Unmarshal(text, &rows) != nil {
		var call struct {
			Name string `json:"fn_name"`
		}
		var c columns
		if json.Unmarshal(text, &call) == nil && call.Name != "" {
			return nil, errCalls
		}
		if json.Unmarshal(text, &c) != nil {
			return nil, errCases
		}
		return c.cases()
	}
	for _, row := range rows {
		input, output := cmp.Or(row.Input, row.Stdin), cmp.Or(row.Output, row.Stdout, row.ExpectedOutput)
		if row.Testtype == "functional" {
			return nil, errCalls
		} else if input == nil || output == nil {
			return nil, errCases
		}
		cases = append(cases, api.Case{Name: row.Name, Stdin: string(*input), Stdout: string(*output)})
	}
	return cases, nil
}

func (c columns) cases() (cases api.Cases, _ error) {
	inputs, outputs := append(c.Inputs, c.Input...), append(c.Outputs, c.Output...)
	if len(inputs) != len(outputs) {
		return nil, errors.New("it does not have as many outputs as inputs")
	}
	for i := range inputs {
		cases = append(cases, api.Case{Stdin: string(inputs[i]), Stdout: string(outputs[i])})
	}
	return cases, nil
}
