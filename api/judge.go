package api

// JudgeRequest is a batch of Python programs to run against their tests.
type JudgeRequest struct {
	Programs       []Program `json:"programs"`
	Language       string    `json:"language,omitempty" enum:"python" doc:"python if absent"`
	Isolation      string    `json:"isolation,omitempty" enum:"vm" doc:"vm, the default, gives each program a fresh VM"`
	Rootfs         string    `json:"rootfs,omitempty" doc:"base if absent"`
	TimeLimitMS    int64     `json:"time_limit_ms,omitempty" doc:"Per program: CPU time divided by the slowdown, plus time asleep. 3000 if absent"`
	Jobs           int       `json:"jobs,omitempty" minimum:"0" doc:"Programs to run at once; the server's maximum if absent or above it"`
	DisableOSCalls bool      `json:"disable_os_calls,omitempty" doc:"Remove exit, subprocess.Popen, os.system and the like, as the HumanEval harness does"`
}

// Program is run as Code, a newline, then Tests. It passes if that reaches its
// end without an exception.
type Program struct {
	ID    string `json:"id,omitempty" doc:"Returned in the verdict"`
	Code  string `json:"code"`
	Tests string `json:"tests"`
}

// Outcome is the kind of a verdict.
type Outcome string

// Outcomes. A system error is Mayfly's fault and says nothing about the program.
const (
	OutcomePassed      Outcome = "passed"
	OutcomeFailed      Outcome = "failed"
	OutcomeTimedOut    Outcome = "timed_out"
	OutcomeOutOfMemory Outcome = "out_of_memory"
	OutcomeSystemError Outcome = "system_error"
)

// Verdict is the result of one program.
type Verdict struct {
	Index     int     `json:"index" doc:"The program's position in the batch"`
	ID        string  `json:"id,omitempty"`
	Outcome   Outcome `json:"outcome" enum:"passed,failed,timed_out,out_of_memory,system_error"`
	Exception string  `json:"exception,omitempty" doc:"The exception's type, if one was raised"`
	Detail    string  `json:"detail,omitempty" doc:"The exception's text, or what else went wrong"`
	TimeMS    float64 `json:"time_ms" doc:"How much of the time limit was spent"`
	Attempts  int     `json:"attempts" doc:"Above 1 if system errors were retried"`
}

// JudgeStart opens a stream of verdicts.
type JudgeStart struct {
	Slowdown    float64 `json:"slowdown" doc:"How many times slower Python runs in a guest than on the host"`
	Jobs        int     `json:"jobs"`
	TimeLimitMS int64   `json:"time_limit_ms"`
}

// JudgeFrame is one line of the judge's answer, with one key set: start first,
// a verdict for each program in the order they finish, and done last.
type JudgeFrame struct {
	Start     *JudgeStart `json:"start,omitempty"`
	Verdict   *Verdict    `json:"verdict,omitempty"`
	Heartbeat bool        `json:"hb,omitempty"`
	Done      bool        `json:"done,omitempty"`
}
