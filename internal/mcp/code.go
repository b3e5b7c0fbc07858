package mcp

import (
	"cmp"
	"context"
	"fmt"

	"github.com/mayfly-vm/mayfly/api"
)

func (s *server) addCodeTool() {
	add(s, tool{
		name: "run_code", title: "Run Python", runsCode: true, timed: true,
		description: fmt.Sprintf("Run Python in a sandbox, as a notebook's cell: variables and imports last between calls. You get what it printed, the value of its last expression "+
			"or its traceback, and up to %d matplotlib figures as images. Long output is cut as for run_command. There is no ! or %%: use run_command to install packages.", maxImages),
	}, (*call).runCode)
}

type codeInput struct {
	target
	Code           string `json:"code"`
	Reset          bool   `json:"reset,omitempty" jsonschema:"First restart the interpreter, which loses its variables"`
	TimeoutSeconds int    `json:"timeout_seconds,omitempty" jsonschema:"Interrupt it after this long. Default: 45; your client may give up after 60"`
}

func (c *call) runCode(ctx context.Context, in codeInput) (out content, _ error) {
	timeout, err := seconds("timeout_seconds", in.TimeoutSeconds, defaultTimeout)
	if err == nil && in.Reset {
		err = c.Client.ResetCode(ctx, in.SandboxID)
	}
	if err != nil {
		return nil, err
	}
	result, err := c.Client.RunCode(ctx, in.SandboxID, api.CodeRequest{Code: in.Code, TimeoutMS: timeout.Milliseconds()})
	if err != nil {
		return nil, err
	}
	section := func(name, text string) {
		if text != "" {
			shown, _ := c.show(ctx, in.SandboxID, captured(text))
			out.say("[%s]\n%s", name, shown)
		}
	}
	section("stdout", result.Stdout)
	section("stderr", result.Stderr)
	if result.Error != nil {
		section("error", cmp.Or(result.Error.Traceback, result.Error.Name+": "+result.Error.Message))
	} else if result.Value != nil {
		section("value", *result.Value)
	}
	out.addFigures(result.Figures)
	if result.Truncated {
		out.say("[The interpreter dropped some of this: it keeps the first %d MiB of each stream, and %d KiB of a value. Write more than that to a file.]", api.MaxOutputBytes>>20, api.MaxCodeTextBytes>>10)
	}
	if result.TimedOut {
		out.say("[It was interrupted after %v. For longer work, use run_command with background.]", timeout)
	}
	if result.StateLost {
		out.say("[The interpreter died, perhaps for lack of memory, and its earlier variables are gone. Files are kept.]")
	}
	if len(out) == 0 {
		out.say("[It ran, with no output.]")
	}
	return out, nil
}

func (c *content) addFigures(figures []api.Figure) {
	shown := figures[:min(len(figures), maxImages)]
	for i, figure := range shown {
		if err := c.addImage(figure.PNG, maxImageBytes/len(shown)); err != nil {
			c.say("[Figure %d is not shown: %v.]", i+1, err)
		}
	}
	if len(figures) > maxImages {
		c.say("[Only %d of the %d figures are shown. Draw fewer in a call, or save them and use read_file.]", maxImages, len(figures))
	}
}
