package api

// CodeRequest runs Python in a sandbox's interpreter, whose variables last between calls.
type CodeRequest struct {
	Code      string `json:"code"`
	Language  string `json:"language,omitempty" enum:"python" doc:"python if absent"`
	TimeoutMS int64  `json:"timeout_ms,omitempty" doc:"After this the code is interrupted; one hour if absent"`
}

// CodeResult is what some code did. An exception is a result, and not a failed request.
type CodeResult struct {
	Stdout         string     `json:"stdout"`
	Stderr         string     `json:"stderr"`
	Value          *string    `json:"value" doc:"The repr of the last statement, if that is an expression and is not None"`
	Error          *CodeError `json:"error"`
	Figures        []Figure   `json:"figures"`
	Truncated      bool       `json:"truncated" doc:"Some output, text or figures passed a limit, and were left out"`
	ExecutionCount int        `json:"execution_count" doc:"Counts this interpreter's calls, from 1"`
	TimedOut       bool       `json:"timed_out"`
	StateLost      bool       `json:"state_lost" doc:"The interpreter died during this call or since the last, and its variables with it"`
	ExecMS         float64    `json:"exec_ms"`
}

// InterpreterDied is the Name of a CodeError that is not an exception.
const InterpreterDied = "InterpreterDied"

// CodeError is an exception that the code did not catch.
type CodeError struct {
	Name      string `json:"name" doc:"Its class, such as KeyError. KeyboardInterrupt follows an interrupt or a timeout"`
	Message   string `json:"message"`
	Traceback string `json:"traceback"`
}

// Figure is a plot or an image.
type Figure struct {
	PNG []byte `json:"png_base64"`
}

// Interrupted answers an interrupt.
type Interrupted struct {
	WasRunning bool `json:"was_running"`
}
