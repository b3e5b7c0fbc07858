package api

// Encodings of a command's input and output.
const (
	EncodingText   = "text"
	EncodingBase64 = "base64"
)

// ExecIDHeader is on a streamed exec's answer, and names the command for the
// stdin and signal routes.
const ExecIDHeader = "X-Exec-Id"

// ExecRequest runs a command. No shell is involved.
type ExecRequest struct {
	Cmd       string            `json:"cmd" doc:"A path, or a name to find on PATH"`
	Args      []string          `json:"args,omitempty"`
	Stdin     string            `json:"stdin,omitempty" doc:"In the request's encoding"`
	KeepStdin bool              `json:"keep_stdin,omitempty" doc:"Streamed only: leave stdin open for the stdin route"`
	Env       map[string]string `json:"env,omitempty" doc:"Adds to and overrides the sandbox's envs"`
	Cwd       string            `json:"cwd,omitempty" doc:"An absolute path; the image's WORKDIR, or /, if absent"`
	User      string            `json:"user,omitempty" doc:"A name or uid, optionally with :group; the image's USER, or root, if absent"`
	TimeoutMS int64             `json:"timeout_ms,omitempty" doc:"After this the process tree is killed; one hour if absent"`
	Encoding  string            `json:"encoding,omitempty" enum:"text,base64" doc:"Of stdin, stdout and stderr. text replaces invalid UTF-8; base64 is exact"`
	Stream    bool              `json:"stream,omitempty" doc:"Answer with NDJSON frames"`
}

// Exit says how a command ended.
type Exit struct {
	ExitCode  int    `json:"exit_code" doc:"-1 if the command did not start or a signal ended it"`
	Signal    string `json:"signal,omitempty" doc:"The signal that ended it, such as SIGKILL"`
	TimedOut  bool   `json:"timed_out"`
	OOMKilled bool   `json:"oom_killed" doc:"The guest ran out of memory and killed the command or a child of it"`
	Error     string `json:"error,omitempty" doc:"Why the command did not start"`
	Errno     string `json:"errno,omitempty" doc:"Set if the program itself could not be run: ENOENT, EACCES and the like"`
}

// ExecResult is a finished command.
type ExecResult struct {
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	Truncated bool   `json:"truncated" doc:"stdout or stderr passed 1 MiB and was cut"`
	Exit
}

// ExecResponse is the answer of a buffered exec.
type ExecResponse struct {
	Result ExecResult `json:"result"`
	ExecMS float64    `json:"exec_ms"`
}

// ExecFrame is one line of a streamed exec. The last has exit_code. A frame
// with error comes just before it if the command did not start or its sandbox
// was lost; only the latter has a reason.
type ExecFrame struct {
	Stdout    string `json:"stdout,omitempty"`
	Stderr    string `json:"stderr,omitempty"`
	Heartbeat bool   `json:"hb,omitempty"`
	Error     string `json:"error,omitempty"`
	Errno     string `json:"errno,omitempty"`
	Reason    Reason `json:"reason,omitempty"`
	ExitCode  *int   `json:"exit_code,omitempty"`
	Signal    string `json:"signal,omitempty"`
	TimedOut  bool   `json:"timed_out,omitempty"`
	OOMKilled bool   `json:"oom_killed,omitempty"`
}

// SignalRequest signals a streamed command's process group.
type SignalRequest struct {
	Signal string `json:"signal" enum:"SIGHUP,SIGINT,SIGQUIT,SIGKILL,SIGTERM,SIGUSR1,SIGUSR2,SIGWINCH,SIGSTOP,SIGCONT"`
}
