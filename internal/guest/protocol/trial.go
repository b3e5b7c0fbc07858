package protocol

import "github.com/mayfly-vm/mayfly/api"

// A guest of the judge's is equipped once, before its snapshot. A program is then one or more
// steps, taken one at a time. OpRenew readies the guest for another program, and fails if the
// last has left something that it cannot remove. OpHalt ends a step whose call was abandoned,
// with SIGVTALRM.

// TrialDir is where the steps of a confined guest run.
const TrialDir = "/tmp/work"

// Runner says how a guest is equipped.
type Runner struct {
	// Confined runs steps as an unprivileged user, who can write only to a scratch
	// filesystem at /tmp. Otherwise they run as root, and the guest cannot be renewed.
	Confined bool              `json:"confined,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	// Version is a command that prints that of the language's tool.
	Version []string `json:"version,omitempty"`
	// Warm is a shell script. What it leaves in /tmp is in every scratch filesystem.
	Warm string `json:"warm,omitempty"`
	// Forker is left running as root, and starts the steps that have no Argv.
	//
	// Its stdin is a packet socket, on which it first sends 0. A request has five descriptors: the cgroup.procs that
	// the child must join, and the child's stdin, output, answer and job. The child sends
	// its process id when it is ready for its job, and the forker its wait status, negated.
	Forker []string `json:"forker,omitempty"`
}

// Step is one process. The call's data frames carry its files, its stdin and its job, and
// bring back what it writes to descriptor 3, which is its answer.
type Step struct {
	Argv       []string   `json:"argv,omitempty"`
	Dir        string     `json:"dir"`
	Files      []StepFile `json:"files,omitempty"`
	StdinBytes int64      `json:"stdin_bytes,omitempty"`
	// Capture makes the stdout of an Argv its answer.
	Capture bool `json:"capture,omitempty"`
	// Until, if set, ends the step once the answer has it, which is quicker than an exit.
	Until string `json:"until,omitempty"`
	// MaxAnswer is how much it may answer before it is ended.
	MaxAnswer int64 `json:"max_answer"`
}

// StepFile is written in a step's directory.
type StepFile struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
}

// StepEnd says how a step went.
type StepEnd struct {
	// Exit has only OOMKilled if the process was still running.
	Exit    api.Exit `json:"exit"`
	Overran bool     `json:"overran,omitempty"`
	// Output is the end of its stdout and stderr.
	Output    []byte `json:"output,omitempty"`
	PeakBytes int64  `json:"peak_bytes,omitempty"`
}
