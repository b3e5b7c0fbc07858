package api

// JudgeRequest is a batch of programs to run against their tests.
type JudgeRequest struct {
	Programs  []Program `json:"programs" required:"false"`
	Language  string    `json:"language,omitempty" doc:"python if absent; see docs/judge.md for the others. Commands need none"`
	Isolation string    `json:"isolation,omitempty" enum:"vm,process" doc:"vm, the default, gives each program a fresh VM; process, a fresh process and scratch filesystem"`

	Rootfs      string     `json:"rootfs,omitempty" doc:"If absent, a built-in image that has the language"`
	Shape       string     `json:"shape,omitempty" doc:"s-1vcpu-1gb if absent"`
	Setup       string     `json:"setup,omitempty" doc:"A shell command, run once as root with a network. What it installs is kept for later batches"`
	SetupEgress []string   `json:"setup_egress,omitempty" doc:"What it may reach, as for a sandbox"`
	Workspace   *Workspace `json:"workspace,omitempty" doc:"Where commands run"`
	Preload     []string   `json:"preload,omitempty" doc:"Python modules to import before the snapshot"`

	TimeLimitMS    int64  `json:"time_limit_ms,omitempty" doc:"CPU time divided by the slowdown, plus time asleep. 3000 if absent"`
	Jobs           int    `json:"jobs,omitempty" minimum:"0" doc:"Programs to run at once; the server's maximum if absent or above it"`
	DisableOSCalls bool   `json:"disable_os_calls,omitempty" doc:"Remove exit, subprocess.Popen, os.system and the like, as the HumanEval harness does"`
	Seed           *int64 `json:"seed,omitempty" doc:"With it, a Python program draws the same random numbers each time"`
	Deduplicate    bool   `json:"deduplicate,omitempty" doc:"Run identical programs once"`
	FailFast       bool   `json:"fail_fast,omitempty" doc:"Skip a program's other cases once one has not passed"`
}

// Workspace is a directory that is prepared once, after JudgeRequest.Setup.
type Workspace struct {
	Dir   string            `json:"dir,omitempty" doc:"/workspace if absent"`
	Files map[string]string `json:"files,omitempty" doc:"Text by relative path"`
	Setup string            `json:"setup,omitempty" doc:"A shell command, run there once as root with a network"`
}

// DefaultWorkspaceDir is where a command runs unless its Workspace says otherwise.
const DefaultWorkspaceDir = "/workspace"

// Program is code, and one way to test it: Tests, Cases, a Reference or a Command.
type Program struct {
	ID   string `json:"id,omitempty" doc:"Returned in the verdict"`
	Code string `json:"code" required:"false"`
	// Tests follow Code after a newline. The program passes if that reaches its end. With
	// Cases that have a Test, they come before each.
	Tests     string     `json:"tests" required:"false" doc:"Source that follows the code, and must run to its end"`
	Cases     *Cases     `json:"cases,omitempty" doc:"Tests that each get a result"`
	Reference *Reference `json:"reference,omitempty"`
	Command   *Command   `json:"command,omitempty"`

	TimeLimitMS int64 `json:"time_limit_ms,omitempty" doc:"In place of the batch's"`
}

// Bytes is what counts towards MaxProgramDataBytes.
func (p Program) Bytes() int {
	n := len(p.Code) + len(p.Tests)
	for _, c := range p.Cases.All() {
		n += len(c.Name) + len(c.Test) + len(c.Stdin) + len(c.Stdout)
	}
	if r := p.Reference; r != nil {
		n += len(r.Code) + len(r.Function) + len(r.Checker)
		for _, suite := range r.Suites {
			n += len(suite.Name) + len(suite.Inputs)
		}
	}
	if c := p.Command; c != nil {
		n += len(c.Run) + len(c.Expect)
		for path, text := range c.Files {
			n += len(path) + len(text)
		}
	}
	return n
}

// Cases either all have a Test, or all have none.
type Cases []Case

// All returns none for a nil c.
func (c *Cases) All() []Case {
	if c == nil {
		return nil
	}
	return *c
}

// Case is source that follows the code, or else the input and output of one run.
type Case struct {
	Name   string `json:"name,omitempty"`
	Test   string `json:"test,omitempty" doc:"Source that must run to its end"`
	Stdin  string `json:"stdin,omitempty"`
	Stdout string `json:"stdout,omitempty" doc:"Compared line by line, without spaces at the ends of lines or blank lines at the end"`
	// Tolerance, if set, has the output compared word by word.
	Tolerance float64 `json:"tolerance,omitempty" minimum:"0" doc:"If set, words are compared, and numbers may differ by this much, absolutely or relatively"`
}

// Reference is a Python function that the code's own must agree with.
type Reference struct {
	Code     string  `json:"code"`
	Function string  `json:"function" doc:"The name that both define"`
	Suites   []Suite `json:"suites" doc:"Each gets a process and a result. The time limit is for each call"`
	Checker  string  `json:"checker,omitempty" doc:"Python that may define arguments(input), expected(output) and same(output, expected, arguments)"`
}

// Suite is a list of calls.
type Suite struct {
	Name   string `json:"name,omitempty"`
	Inputs string `json:"inputs" doc:"JSON text: an array with an array of arguments for each call"`
}

// Command tests files. It runs as root, so it always has a fresh VM.
type Command struct {
	Run    string            `json:"run" doc:"A shell command that must exit with 0"`
	Files  map[string]string `json:"files,omitempty" doc:"Text to write first, by path in the workspace"`
	Expect string            `json:"expect,omitempty" doc:"Text that the end of its output must have, as evidence that the tests ran"`
}

// Outcome is the kind of a verdict.
type Outcome string

// Outcomes. A system error is Mayfly's fault, or the tests', and says nothing about the
// program. Only a single test can be skipped.
const (
	OutcomePassed      Outcome = "passed"
	OutcomeFailed      Outcome = "failed"
	OutcomeTimedOut    Outcome = "timed_out"
	OutcomeOutOfMemory Outcome = "out_of_memory"
	OutcomeSystemError Outcome = "system_error"
	OutcomeSkipped     Outcome = "skipped"
)

// Exceptions that are not Python's.
const (
	ExceptionCompile  = "CompileError" // its compiler refused the program
	ExceptionSlowCall = "SlowCall"     // one call of a suite timed out
)

// Verdict is the result of one program. With several tests, it is that of the first that did not pass.
type Verdict struct {
	Index       int          `json:"index" doc:"The program's position in the batch"`
	ID          string       `json:"id,omitempty"`
	Outcome     Outcome      `json:"outcome" enum:"passed,failed,timed_out,out_of_memory,system_error"`
	Exception   string       `json:"exception,omitempty" doc:"The exception's type, if one was raised"`
	Detail      string       `json:"detail,omitempty" doc:"The exception's text, or what else went wrong"`
	TimeMS      float64      `json:"time_ms" doc:"As the time limit counts it, over all its runs, without compiling"`
	MemoryBytes int64        `json:"memory_bytes" doc:"The most that it held at once, beyond what was loaded before the snapshot"`
	Output      string       `json:"output,omitempty" doc:"The end of its stdout and stderr"`
	Tests       *TestResults `json:"tests,omitempty" doc:"For cases and suites"`
	Attempts    int          `json:"attempts" doc:"Above 1 if system errors were retried"`
}

// TestResults are those of a program's cases or suites, in order.
type TestResults struct {
	Passed  int          `json:"passed"`
	Results []TestResult `json:"results"`
}

// TestResult is that of a case or a suite.
type TestResult struct {
	Name      string  `json:"name,omitempty"`
	Outcome   Outcome `json:"outcome" enum:"passed,failed,timed_out,out_of_memory,skipped"`
	Exception string  `json:"exception,omitempty"`
	Detail    string  `json:"detail,omitempty"`
	TimeMS    float64 `json:"time_ms,omitempty" doc:"If it had a process of its own"`
}

// JudgeStart opens a stream of verdicts, and says what they are reached on.
type JudgeStart struct {
	Slowdown    float64 `json:"slowdown" doc:"How many times slower Python runs in a guest than on the host"`
	Jobs        int     `json:"jobs"`
	TimeLimitMS int64   `json:"time_limit_ms"`
	Isolation   string  `json:"isolation"`
	Rootfs      string  `json:"rootfs"`
	ImageDigest string  `json:"image_digest" doc:"Of the root filesystem, after any setup"`
	Interpreter string  `json:"interpreter,omitempty" doc:"What the language's tool gives as its version"`
	Shape       string  `json:"shape"`
	MemMiB      int     `json:"mem_mib"`
	VMM         string  `json:"vmm"`
	Version     string  `json:"version" doc:"The server's"`
}

// The kinds of isolation.
const (
	IsolationVM      = "vm"
	IsolationProcess = "process"
)

// JudgeFrame is one line of the judge's answer: start first, a verdict for each program in
// the order they finish, and done last, or stopped if the account may run no more.
type JudgeFrame struct {
	Start     *JudgeStart `json:"start,omitempty"`
	Verdict   *Verdict    `json:"verdict,omitempty"`
	Heartbeat bool        `json:"hb,omitempty"`
	Done      bool        `json:"done,omitempty"`
	Stopped   *JudgeStop  `json:"stopped,omitempty" doc:"In place of done. The remaining programs get no verdict"`
	Cost      *Credits    `json:"cost_microcredits,omitempty" doc:"With done or stopped, if billing is on: what the batch was charged"`
}

// JudgeStop says why a batch was not finished.
type JudgeStop struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

// DebugSandbox holds one program, ready to be run by hand.
type DebugSandbox struct {
	Sandbox Sandbox `json:"sandbox"`
	Dir     string  `json:"dir" doc:"Where its files are"`
	Rerun   string  `json:"rerun" doc:"The command that runs its tests"`
}
