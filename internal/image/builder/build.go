package builder

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/dockerfile"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// Job is a Dockerfile to build.
type Job struct {
	Plan *dockerfile.Plan
	dockerfile.Options
	NoCache bool
	// Bases has each of the plan's images, by name.
	Bases map[string]Base
	// Context is a tar archive, or nil.
	Context io.Reader
}

// Built is what the VM says that it has built.
type Built struct {
	ID     string
	Config json.RawMessage
}

// StepError is a Dockerfile's own failure.
type StepError struct {
	dockerfile.Step
	// DiskFull says that this seems to be why.
	DiskFull bool
	output   string
	cause    error
}

// Unwrap returns what cut the step short, if anything did.
func (e *StepError) Unwrap() error { return e.cause }

func (e *StepError) Error() string {
	if e.Line == 0 {
		return "the build failed:\n" + e.output
	}
	return fmt.Sprintf("line %d of the Dockerfile failed: %s\n%s", e.Line, e.Text, e.output)
}

// ErrCache wraps a failure that a damaged layer cache would explain.
var ErrCache = errors.New("the layer cache cannot be used")

func (b *Builder) upload(ctx context.Context, path string, content io.Reader) error {
	_, err := b.Call(ctx, protocol.Request{Op: protocol.OpUpload, File: &protocol.File{Path: path}}, protocol.Streams{In: content, Budget: api.MaxBuildTimeout})
	if fault, ok := errors.AsType[*protocol.Fault](err); ok {
		return api.Errorf(api.ReasonInvalid, "the builder cannot take %s: %v", path[1:], &exitError{said: fmt.Sprintf("%.500s", fault.Message)})
	}
	return err
}

// prepare returns the names that the job's images have in the VM.
func (b *Builder) prepare(ctx context.Context, job Job) (local map[string]string, _ error) {
	if job.Context != nil {
		if err := b.upload(ctx, "/context.tar", job.Context); err != nil {
			return nil, err
		}
		if _, err := b.ask(ctx, "unpack the context", nil, "context"); err != nil {
			return nil, err
		}
	}
	var distinct []Base
	local, args := map[string]string{}, []string{"storage"}
	for name, base := range job.Bases {
		if local[name] = base.name(); !slices.ContainsFunc(distinct, func(other Base) bool { return other.Digest == base.Digest }) {
			distinct = append(distinct, base)
			for i, layer := range base.Layers {
				args = append(args, "overlay/"+base.layerID(i)+"/diff", strconv.FormatInt(base.Offset+layer.Offset, 10))
			}
		}
	}
	store, err := storeOf(distinct)
	if err != nil {
		return nil, err
	}
	if _, err := b.ask(ctx, "mount it, or an image", bytes.NewReader(store), args...); api.ReasonOf(err) == api.ReasonInvalid {
		return nil, fmt.Errorf("%w: %w", ErrCache, err)
	} else if err != nil {
		return nil, err
	}
	return local, b.upload(ctx, "/Dockerfile", strings.NewReader(job.Plan.Rewrite(local)))
}

var missingSource = regexp.MustCompile(`checking on sources under "/context`)

// Build runs a job's steps.
func (b *Builder) Build(ctx context.Context, job Job) (Built, error) {
	local, err := b.prepare(ctx, job)
	if err != nil {
		return Built{}, err
	}
	args := []string{"build", "--no-cache=" + strconv.FormatBool(job.NoCache), "--target=" + job.Plan.Target}
	for _, name := range slices.Sorted(maps.Keys(job.Args)) {
		args = append(args, "--build-arg="+name+"="+job.Args[name])
	}
	output := newTranscript(job.Plan, local, b.Log)
	err = b.run(ctx, nil, output, args...)
	output.flush()
	if exit, ok := errors.AsType[*exitError](err); ok {
		exit.said = output.tail()
		failed := &StepError{Step: output.step, DiskFull: exit.full(), output: exit.Error()}
		if missingSource.MatchString(exit.said) {
			failed.output += "\nsources are found in the context, which lacks whatever .dockerignore names"
		}
		return Built{}, failed
	} else if err != nil && ctx.Err() != nil {
		return Built{}, &StepError{Step: output.step, output: strings.TrimSpace(output.tail() + "\n" + context.Cause(ctx).Error()), cause: context.Cause(ctx)}
	} else if err != nil {
		return Built{}, err
	}
	text, err := b.ask(ctx, "find the image that was built", nil, "describe")
	if err != nil {
		return Built{}, err
	}
	var image struct{ Config json.RawMessage }
	id, config, _ := strings.Cut(text, "\n")
	if json.Unmarshal([]byte(config), &image) != nil {
		return Built{}, api.Errorf(api.ReasonInvalid, "the image's configuration cannot be read, or is over %d bytes", api.MaxImageConfigBytes)
	}
	return Built{id, image.Config}, nil
}

// Export writes what a job built to the output drive, and returns how much of it that takes.
// Unless that is the whole image, it is layers that follow those of the plan's base.
func (b *Builder) Export(ctx context.Context, job Job) (size int64, whole bool, _ error) {
	b.Log("writing the root image")
	room := -1
	if base, ok := job.Bases[job.Plan.Base]; ok {
		room = protocol.MaxRootLayers - len(base.Layers)
	}
	text, err := b.ask(ctx, "write the image", nil, "export_built", strconv.Itoa(room))
	if err != nil {
		return 0, false, err
	}
	text, whole = strings.CutSuffix(text, " whole")
	size, err = b.sizeIn(text)
	return size, whole || room < 0, err
}

// Release leaves the layer cache fit for another build.
func (b *Builder) Release(ctx context.Context) error {
	_, err := b.ask(ctx, "keep the layer cache", nil, "release")
	return err
}
