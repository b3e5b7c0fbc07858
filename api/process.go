package api

import "errors"

// ProcessKind says what a process's input and output are joined to.
type ProcessKind string

// The kinds of process.
const (
	KindPipes    ProcessKind = "process"
	KindTerminal ProcessKind = "pty"
)

// ProcessState is how far a process has got.
type ProcessState string

// The states of a process. One that cannot start is refused, and has no record.
const (
	ProcessRunning     ProcessState = "running"
	ProcessTerminating ProcessState = "terminating"
	ProcessExited      ProcessState = "exited"
)

// What a wait for a process waits for.
const (
	ScopeLeader = "leader"
	ScopeTree   = "tree"
)

// TerminalSize is in characters. Zero is 24 rows, or 80 columns.
type TerminalSize struct {
	Rows int `json:"rows,omitempty" minimum:"0" maximum:"65535"`
	Cols int `json:"cols,omitempty" minimum:"0" maximum:"65535"`
}

// ProcessRequest starts a process that outlives the request.
type ProcessRequest struct {
	Cmd  string            `json:"cmd,omitempty" doc:"A path, or a name to find on PATH. With pty it may be left out, for a login shell"`
	Args []string          `json:"args,omitempty"`
	Cwd  string            `json:"cwd,omitempty" doc:"An absolute path; the image's WORKDIR, or /, if absent"`
	Env  map[string]string `json:"env,omitempty" doc:"Adds to and overrides the sandbox's envs"`
	User string            `json:"user,omitempty" doc:"A name or uid, optionally with :group; the image's USER, or root, if absent"`
	PTY  *TerminalSize     `json:"pty,omitempty" doc:"Give it a terminal, in place of pipes"`
}

// Process describes a managed process.
type Process struct {
	ID           string        `json:"process_id"`
	Kind         ProcessKind   `json:"kind" enum:"process,pty"`
	PID          int           `json:"pid"`
	State        ProcessState  `json:"state" enum:"running,terminating,exited"`
	Cmd          string        `json:"cmd"`
	Args         []string      `json:"args,omitempty"`
	ArgsCut      bool          `json:"args_cut,omitempty" doc:"args has only their first 8 KiB"`
	Cwd          string        `json:"cwd"`
	Foreground   *Foreground   `json:"foreground,omitempty" doc:"What has the terminal now"`
	LeaderExited bool          `json:"leader_exited"`
	TreeExited   bool          `json:"tree_exited" doc:"All that it started has ended too"`
	CreatedAt    Time          `json:"created_at" format:"date-time"`
	FinishedAt   *Time         `json:"finished_at" format:"date-time"`
	ExitCode     *int          `json:"exit_code" doc:"null while it runs, and if a signal ended it"`
	Signal       string        `json:"signal,omitempty"`
	OOMKilled    bool          `json:"oom_killed,omitempty"`
	Output       ProcessOutput `json:"output"`
}

// Foreground leads a terminal's foreground process group.
type Foreground struct {
	PID  int      `json:"pid"`
	Cmd  string   `json:"cmd"`
	Args []string `json:"args,omitempty"`
}

// ProcessOutput says what can be replayed. Pieces are numbered from 1.
type ProcessOutput struct {
	OldestSeq int64 `json:"oldest_seq"`
	NewestSeq int64 `json:"newest_seq"`
	Bytes     int64 `json:"bytes"`
}

// Processes lists a sandbox's managed processes, oldest first.
type Processes struct {
	Processes []Process `json:"processes"`
}

// ProcessInput is written to a process's stdin or terminal.
type ProcessInput struct {
	Data []byte `json:"data_base64"`
}

// InputTaken acknowledges a ProcessInput.
type InputTaken struct {
	InputSeq int64 `json:"input_seq" doc:"Counts the inputs that this process has been given"`
}

// The types of a ProcessFrame.
const (
	FrameData      = "data"
	FrameHeartbeat = "heartbeat"
	FrameExit      = "exit"
	FrameError     = "error"
)

// The streams of a ProcessFrame.
const (
	StreamStdout   = "stdout"
	StreamStderr   = "stderr"
	StreamTerminal = "pty"
)

// ProcessFrame is one line of a process's output. The last is an exit or an error.
type ProcessFrame struct {
	Type      string `json:"type" enum:"data,heartbeat,exit,error"`
	Seq       int64  `json:"seq,omitempty"`
	Stream    string `json:"stream,omitempty" enum:"stdout,stderr,pty"`
	Data      []byte `json:"data_base64,omitempty"`
	ExitCode  *int   `json:"exit_code,omitempty"`
	Signal    string `json:"signal,omitempty"`
	OOMKilled bool   `json:"oom_killed,omitempty"`
	Error     string `json:"error,omitempty"`
	Reason    Reason `json:"reason,omitempty"`
	OldestSeq int64  `json:"oldest_available_seq,omitempty"`
}

const oldestSeqField = "oldest_available_seq"

// OutputExpired is the error for output that is no longer kept.
func OutputExpired(oldestSeq int64) *Error {
	err := Errorf(ReasonOutputExpired, "that output is no longer kept; the oldest has seq %d, so connect with after=%d", oldestSeq, oldestSeq-1)
	err.Fields = map[string]any{"error": ReasonOutputExpired, oldestSeqField: oldestSeq}
	return err
}

// OldestSeq returns the first piece of output that is still kept, or zero unless err has ReasonOutputExpired.
func OldestSeq(err error) int64 {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		return 0
	}
	if decoded, ok := e.Fields[oldestSeqField].(float64); ok {
		return int64(decoded)
	}
	seq, _ := e.Fields[oldestSeqField].(int64)
	return seq
}

// CheckTunnelPort refuses the ports that CreateOS does.
func CheckTunnelPort(port int) error {
	if port >= 1023 && port <= 1029 {
		return Errorf(ReasonForbidden, "ports 1023 to 1029 are reserved; serve on another")
	}
	return nil
}
