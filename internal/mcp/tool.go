package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

// call is one use of a tool.
type call struct {
	*session
	// Client is a copy, so that its OnWait is this call's.
	Client   *client.Client
	progress *progress
}

// target is in the input of each tool that acts on a sandbox. It is checked before the tool runs.
type target struct {
	SandboxID string `json:"sandbox_id" jsonschema:"From create_sandbox or fork_sandbox"`
}

func (t target) sandbox() string { return t.SandboxID }

// content is the output of a tool that may show images. It has no structured form,
// because some clients that are given one show the model nothing else.
type content []sdk.Content

func (c *content) say(format string, args ...any) {
	*c = append(*c, &sdk.TextContent{Text: fmt.Sprintf(format, args...)})
}

// tool describes a tool. Its effects are those on sandboxes: none touches the user's machine.
type tool struct {
	name, title, description string

	readOnly, destructive, idempotent bool
	// runsCode marks one that may reach the network, as far as a sandbox's rules allow.
	runsCode bool
	// timed marks one that sets its own time limit. Any other has defaultTimeout.
	timed bool
	// refine changes what the input's type says of its properties.
	refine func(map[string]*jsonschema.Schema)
}

func add[In, Out any](s *server, t tool, run func(*call, context.Context, In) (Out, error)) {
	input := schemaOf[In]()
	if t.refine != nil {
		t.refine(input.Properties)
	}
	offered := &sdk.Tool{Name: t.name, Title: t.title, Description: t.description, InputSchema: input, Annotations: &sdk.ToolAnnotations{
		ReadOnlyHint: t.readOnly, DestructiveHint: new(t.destructive || t.runsCode), IdempotentHint: t.idempotent, OpenWorldHint: new(t.runsCode),
	}}
	if reflect.TypeFor[Out]() != reflect.TypeFor[content]() {
		offered.OutputSchema = schemaOf[Out]()
	}
	sdk.AddTool(s.protocol, offered, func(ctx context.Context, request *sdk.CallToolRequest, in In) (*sdk.CallToolResult, any, error) {
		c := &call{session: ctx.Value(sessionKey{}).(*session), Client: new(*s.Client), progress: startProgress(ctx, request)}
		defer c.progress.stop()
		if on, ok := any(in).(interface{ sandbox() string }); ok {
			if err := c.checkOwn(on.sandbox()); err != nil {
				return nil, nil, err
			}
		}
		if err := s.Wake(ctx); err != nil {
			return nil, nil, fmt.Errorf("only the user can put this right, in the settings that start `mayfly mcp`: %w", err)
		}
		if !t.timed {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, defaultTimeout)
			defer cancel()
		}
		out, err := run(c, ctx, in)
		if err != nil {
			return nil, nil, fmt.Errorf("%w%s", err, remedy(err))
		}
		if blocks, ok := any(out).(content); ok {
			return &sdk.CallToolResult{Content: blocks}, nil, nil
		}
		return &sdk.CallToolResult{Content: content{&sdk.TextContent{Text: asJSON(out)}}}, out, nil
	})
}

func schemaOf[T any]() *jsonschema.Schema {
	schema, err := jsonschema.For[T](nil)
	if err != nil {
		panic(err) // a mistake in one of this package's types
	}
	dropNull(schema)
	return schema
}

// dropNull leaves each value one type, since not every model's API takes a list of them.
func dropNull(schema *jsonschema.Schema) {
	if len(schema.Types) == 2 {
		schema.Type, schema.Types = schema.Types[1], nil
	}
	if schema.Items != nil {
		dropNull(schema.Items)
	}
	for _, property := range schema.Properties {
		dropNull(property)
	}
}

// asJSON leaves <, > and & as they are, for a model to read.
func asJSON(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // ours are all plain data
	return strings.TrimSuffix(text.String(), "\n")
}

// remedy adds what a model can do about an error.
func remedy(err error) string {
	switch reason := api.ReasonOf(err); {
	case errors.Is(err, client.ErrConnect), errors.Is(err, client.ErrNotMayfly), reason == api.ReasonUnauthorized:
		return ". Ask the user to check that `mayfly serve` is running, and that `mayfly mcp` has its MAYFLY_URL and MAYFLY_API_KEY"
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf(". This tool has %v; for a very large file or directory, use run_command", defaultTimeout)
	case reason == api.ReasonNoCapacity, reason == api.ReasonBusy:
		return ". Nothing was done: try again shortly, or call destroy_sandbox on one that you have finished with"
	case reason == api.ReasonConflict, reason == api.ReasonGuestUnreachable:
		return ". list_sandboxes gives each sandbox's state. If this one is paused, fork_sandbox makes a running copy; if it is lost, create another"
	}
	return ""
}

// boundErrors covers the SDK's errors too, which quote the arguments at fault.
func boundErrors(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		result, err := next(ctx, method, request)
		if called, ok := result.(*sdk.CallToolResult); ok && called != nil && called.GetError() != nil {
			called.Content = content{&sdk.TextContent{Text: shorten(called.GetError().Error(), maxErrorBytes)}}
		}
		return result, err
	}
}

// seconds reads an argument, which is zero if it was left out.
func seconds(name string, given int, fallback time.Duration) (time.Duration, error) {
	if most := int(maxTimeout.Seconds()); given < 0 || given > most {
		return 0, fmt.Errorf("%s is in seconds, from 1 to %d; for longer work use run_command with background", name, most)
	}
	if given == 0 {
		return fallback, nil
	}
	return time.Duration(given) * time.Second, nil
}
