//go:build linux

package eqvps

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/chars"
)

// Commands run as root, and start in its home, whatever the image says.
const root, home = "0", "/root"

// interpreters read their program from stdin: all of it first, or a command in it could take the rest as its input.
var interpreters = map[string][]string{"python": {"python3", "-"}, "node": {"node", "-"}, "bash": {"bash", "-c", `eval "$(cat)"`}}

// options are what run and exec share.
type options struct {
	Cwd     string            `json:"cwd"`
	Env     map[string]string `json:"env"`
	Timeout *float64          `json:"timeout"`
	Async   bool              `json:"async"`
}

func runCode(c *call) (any, error) {
	var in struct {
		Language string  `json:"language"`
		Code     *string `json:"code"`
		options
	}
	if err := c.decode(&in, api.MaxExecBodyBytes); err != nil {
		return nil, err
	}
	argv, known := interpreters[cmp.Or(in.Language, "python")]
	switch {
	case !known:
		return nil, invalid("unknown language %.64q; choose python, node or bash", in.Language)
	case in.Code == nil:
		return nil, invalid("code is missing; give the program to run")
	}
	return c.run(argv, *in.Code, in.options)
}

func runCommand(c *call) (any, error) {
	var in struct {
		Command string   `json:"command"`
		Argv    []string `json:"argv"`
		Stdin   string   `json:"stdin"`
		options
	}
	if err := c.decode(&in, api.MaxExecBodyBytes); err != nil {
		return nil, err
	}
	switch {
	case (in.Command == "") == (len(in.Argv) == 0):
		return nil, invalid("give either command, for the shell, or argv")
	case in.Command != "":
		in.Argv = []string{"bash", "-lc", in.Command}
	case in.Argv[0] == "":
		return nil, invalid("argv begins with an empty string; name the program to run")
	}
	return c.run(in.Argv, in.Stdin, in.options)
}

type resultView struct {
	ExitCode   *int   `json:"exit_code"`
	Stdout     string `json:"stdout"`
	Stderr     string `json:"stderr"`
	TimedOut   bool   `json:"timed_out"`
	Truncated  bool   `json:"truncated"`
	DurationMS int64  `json:"duration_ms"`
}

func (c *call) run(argv []string, stdin string, o options) (any, error) {
	o.Cwd = cmp.Or(o.Cwd, home)
	if o.Async {
		return c.startTask(argv, stdin, o)
	}
	timeout, err := seconds("unless it runs in the background, a command's timeout", o.Timeout, defaultTimeout, maxTimeout)
	if err != nil {
		return nil, err
	}
	response, err := c.mayfly.Exec(c.ctx, c.sandbox.ID, api.ExecRequest{
		Cmd: argv[0], Args: argv[1:], Stdin: stdin, Env: o.Env, Cwd: o.Cwd, User: root, TimeoutMS: int64(math.Ceil(timeout * 1000)),
	})
	if err != nil {
		return nil, err
	}
	result := response.Result
	if result.Error != "" && result.Errno == "" { // not the program's fault, but the directory's
		return nil, invalid("%s", result.Error)
	}
	view := resultView{
		ExitCode: shellStatus(result.Exit), Stdout: uncut(result.Stdout), Stderr: uncut(result.Stderr),
		TimedOut: result.TimedOut, Truncated: result.Truncated, DurationMS: int64(response.ExecMS),
	}
	if result.Error != "" {
		view.Stderr = result.Error + "\n"
	}
	return view, nil
}

// uncut drops the part of a character with which a stream that has reached its limit may end.
func uncut(stream string) string {
	if len(stream) < api.MaxOutputBytes {
		return stream
	}
	return string(chars.Whole([]byte(stream)))
}

// shellStatus is what a shell would say, or nil after a timeout.
func shellStatus(exit api.Exit) *int {
	switch {
	case exit.TimedOut:
		return nil
	case exit.Errno == "ENOENT":
		return new(127)
	case exit.Errno != "":
		return new(126)
	case exit.Signal == "":
		return &exit.ExitCode
	}
	nameless, _ := strconv.Atoi(strings.TrimPrefix(exit.Signal, "SIG"))
	return new(128 + cmp.Or(int(unix.SignalNum(exit.Signal)), nameless))
}
