//go:build linux

package judge

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
)

// These read a step that gives one result. They return none if it was cut short.

var passedTest = []api.TestResult{{Outcome: api.OutcomePassed}}

func failure(format string, args ...any) []api.TestResult {
	return []api.TestResult{{Outcome: api.OutcomeFailed, Detail: fmt.Sprintf(format, args...)}}
}

func exitedWell(r control.StepResult) bool { return !r.Exceeded && !r.Overran && r.Exit.ExitCode == 0 }

// exitedBadly is false for a process that was killed, or that outlived one that was.
func exitedBadly(r control.StepResult) bool {
	return !r.Exceeded && !r.Overran && r.Exit.ExitCode > 0 && !r.Exit.OOMKilled
}

var complaint = regexp.MustCompile(`(?m)^(error.*|.*:\d+:\d+: .*)$`)

func readBuild(r control.StepResult) []api.TestResult {
	switch {
	case exitedWell(r):
		return passedTest
	case exitedBadly(r):
		return []api.TestResult{{Outcome: api.OutcomeFailed, Exception: api.ExceptionCompile, Detail: cmp.Or(string(complaint.Find(r.Output)), "it does not compile")}}
	}
	return nil
}

func readEvidence(r control.StepResult, token string) []api.TestResult {
	switch {
	case exitedWell(r) && bytes.Contains(r.Answer, []byte(token)):
		return passedTest
	case exitedBadly(r):
		return failure("the process exited with status %d", r.Exit.ExitCode)
	}
	return nil
}

func readCommand(r control.StepResult, expect string) []api.TestResult {
	switch {
	case exitedWell(r) && bytes.Contains(r.Output, []byte(expect)):
		return passedTest
	case exitedWell(r):
		return failure("the command exited with status 0, but the end of its output does not have %q", expect)
	case exitedBadly(r):
		return failure("the command exited with status %d", r.Exit.ExitCode)
	}
	return nil
}

func readOutput(r control.StepResult, want *api.Case) []api.TestResult {
	switch {
	case exitedBadly(r) && bytes.HasSuffix(r.Output, []byte("\nMemoryError\n")):
		return []api.TestResult{{Outcome: api.OutcomeOutOfMemory, Exception: "MemoryError"}}
	case exitedBadly(r):
		return failure("the process exited with status %d", r.Exit.ExitCode)
	case !exitedWell(r):
		return nil
	}
	if difference := differ(string(r.Answer), want.Stdout, want.Tolerance); difference != "" {
		return failure("wrong output: %s", difference)
	}
	return passedTest
}

// cutShort says why a step gave no result.
func cutShort(r control.StepResult, limit control.Limit) api.TestResult {
	switch exit := r.Exit; {
	case r.Exceeded && r.Time <= limit.Total && len(r.Answer) > 0:
		return api.TestResult{Outcome: api.OutcomeTimedOut, Exception: api.ExceptionSlowCall, Detail: "one call spent the time limit"}
	case r.Exceeded:
		return api.TestResult{Outcome: api.OutcomeTimedOut}
	case r.Overran:
		return failure("it wrote too much")[0]
	case exit.OOMKilled:
		return api.TestResult{Outcome: api.OutcomeOutOfMemory}
	case exit.Signal != "":
		return failure("the process was ended by %s before the tests finished", exit.Signal)[0]
	default:
		return failure("the process exited with status %d before the tests finished", exit.ExitCode)[0]
	}
}

// differ describes the first difference between two outputs, if there is one.
func differ(got, want string, tolerance float64) string {
	unit, next := "line", nextLine
	if tolerance > 0 {
		unit, next = "word", nextWord
	}
	got, want = strings.TrimRight(got, space), strings.TrimRight(want, space)
	for n := 1; got != "" || want != ""; n++ {
		if got == "" {
			missing, _ := next(want)
			return fmt.Sprintf("it ends before %s %d, which should be %.80q", unit, n, missing)
		}
		var have, should string
		have, got = next(got)
		if want == "" {
			return fmt.Sprintf("it goes on at %s %d, with %.80q", unit, n, have)
		}
		if should, want = next(want); have != should && !near(have, should, tolerance) {
			return fmt.Sprintf("%s %d is %.80q, not %.80q", unit, n, have, should)
		}
	}
	return ""
}

const space = " \t\r\n"

func nextLine(text string) (line, rest string) {
	line, rest, _ = strings.Cut(text, "\n")
	return strings.TrimRight(line, space), rest
}

func nextWord(text string) (word, rest string) {
	text = strings.TrimLeft(text, space)
	if end := strings.IndexAny(text, space); end >= 0 {
		return text[:end], text[end:]
	}
	return text, ""
}

func near(got, want string, tolerance float64) bool {
	x, xErr := strconv.ParseFloat(got, 64)
	y, yErr := strconv.ParseFloat(want, 64)
	return tolerance > 0 && xErr == nil && yErr == nil && !math.IsInf(y, 0) && math.Abs(x-y) <= tolerance*max(1, math.Abs(y))
}
