package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
)

func (s *server) addCommandTools() {
	add(s, tool{
		name: "run_command", title: "Run a command", runsCode: true, timed: true,
		description: fmt.Sprintf("Run a shell command in a sandbox, with bash if the image has it. Each call has a new shell, so cd and export do not last, and there is no terminal or input. "+
			"A non-zero exit_code is an ordinary result. Over %d KiB of stdout or stderr is cut to its start and end, and saved in a file that the result names. "+
			"For a server, or work that may take over %.0f s, set background and then use read_process.", maxShownBytes>>10, defaultTimeout.Seconds()),
	}, (*call).runCommand)
	add(s, tool{
		name: "read_process", title: "Read a background command's output", readOnly: true, timed: true,
		description: "Get what a background command has printed since you last looked, and its exit_code if it has ended. Output is cut as for run_command.",
	}, (*call).readProcess)
	add(s, tool{
		name: "stop_process", title: "Stop a background command", destructive: true, idempotent: true,
		description: "Stop a background command and all that it started, by SIGTERM and then SIGKILL, and get its last output.",
	}, (*call).stopProcess)
}

type commandInput struct {
	target
	Command        string `json:"command" jsonschema:"A shell script, of one line or many"`
	Cwd            string `json:"cwd,omitempty" jsonschema:"An absolute path. Default: the image's WORKDIR, or /"`
	User           string `json:"user,omitempty" jsonschema:"Default: the image's USER, or root"`
	Background     bool   `json:"background,omitempty" jsonschema:"Leave it running, with no time limit, and return its process_id"`
	TimeoutSeconds int    `json:"timeout_seconds,omitempty" jsonschema:"Kill it after this long. Default: 45; your client may give up after 60. With background: only how long to watch it before returning, by default 2"`
}

// outcome is what a command has done so far.
type outcome struct {
	ExitCode     *int   `json:"exit_code,omitempty" jsonschema:"Absent while it runs, and if a signal ended it"`
	Stdout       string `json:"stdout"`
	Stderr       string `json:"stderr"`
	OmittedBytes int64  `json:"omitted_bytes,omitempty" jsonschema:"Cut from the middles of stdout and stderr"`
	Signal       string `json:"signal,omitempty"`
	TimedOut     bool   `json:"timed_out,omitempty"`
	OOMKilled    bool   `json:"oom_killed,omitempty"`
	ProcessID    string `json:"process_id,omitempty"`
	Running      bool   `json:"running,omitempty"`
	Note         string `json:"note,omitempty"`
}

func (o *outcome) note(text string) { o.Note = strings.TrimSpace(o.Note + " " + text) }

// report fills in the output, and what follows from the rest.
func (c *call) report(ctx context.Context, id string, o outcome, stdout, stderr *capture) outcome {
	var fromStdout, fromStderr int64
	o.Stdout, fromStdout = c.show(ctx, id, stdout)
	o.Stderr, fromStderr = c.show(ctx, id, stderr)
	o.OmittedBytes, o.Signal = fromStdout+fromStderr, shorten(o.Signal, maxNoteBytes)
	if o.OOMKilled {
		o.note("The sandbox ran out of memory. Use less, or create one with a larger shape.")
	}
	return o
}

// inShell gives the arguments with which sh hands a script to bash, if there is one.
func inShell(script string) []string {
	return []string{"-c", `command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1"`, "sh", script}
}

func (c *call) runCommand(ctx context.Context, in commandInput) (outcome, error) {
	if len(in.Command) > api.MaxArgBytes {
		return outcome{}, fmt.Errorf("command may have %d bytes; put a longer script in a file with write_file, and run that", api.MaxArgBytes)
	}
	if in.Background {
		return c.startProcess(ctx, in)
	}
	timeout, err := seconds("timeout_seconds", in.TimeoutSeconds, defaultTimeout)
	if err != nil {
		return outcome{}, err
	}
	command, err := c.Client.Start(ctx, in.SandboxID, api.ExecRequest{Cmd: "sh", Args: inShell(in.Command), Cwd: in.Cwd, User: in.User, TimeoutMS: timeout.Milliseconds()})
	if err != nil {
		return outcome{}, err
	}
	var stdout, stderr capture
	exit, err := command.Wait(&stdout, &stderr)
	if err != nil {
		return outcome{}, err
	}
	if exit.Error != "" {
		return outcome{}, errors.New("the command did not start: " + exit.Error)
	}
	o := outcome{Signal: exit.Signal, TimedOut: exit.TimedOut, OOMKilled: exit.OOMKilled}
	if exit.ExitCode >= 0 {
		o.ExitCode = &exit.ExitCode
	}
	if exit.TimedOut {
		o.note(fmt.Sprintf("It was killed after %v, with all that it started. For longer work, set background.", timeout))
	}
	return c.report(ctx, in.SandboxID, o, &stdout, &stderr), nil
}
