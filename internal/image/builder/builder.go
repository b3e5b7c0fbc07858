// Package builder makes root images inside a VM: of a container image's layers with
// mkfs.erofs, and of a Dockerfile with buildah. All that the VM says is a user's word.
package builder

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

//go:embed steps.sh
var steps string

// VM is the agent of one that has booted the builder image. After a sandbox's three drives it
// has the output; and for a Dockerfile the layer cache, in ext4, and then the bases.
type VM interface {
	Call(ctx context.Context, request protocol.Request, streams protocol.Streams) (protocol.Reply, error)
}

// Builder makes one image.
type Builder struct {
	VM
	// DiskBytes is the size of each of its writable drives.
	DiskBytes int64
	// Log gets progress and output, a line at a time.
	Log func(line string)
}

// exitError is a function of steps.sh that failed.
type exitError struct {
	api.Exit
	said string
}

func (e *exitError) Error() string {
	switch {
	case e.OOMKilled:
		return e.said + "\nthe builder ran out of memory; the server's --build-shape sets how much it has"
	case e.full():
		return e.said + "\nthe builder's disk is full; the server's --build-disk-mib sets its size"
	case e.said == "":
		return strings.TrimSpace(fmt.Sprintf("status %d %s %s", e.ExitCode, e.Signal, e.Exit.Error))
	}
	return e.said
}

// noSpace has GNU tar's words for it too.
var noSpace = regexp.MustCompile(`(?i)no space left|wrote only \d+ of`)

func (e *exitError) full() bool { return noSpace.MatchString(e.said) }

// run calls a function of steps.sh, with any input.
func (b *Builder) run(ctx context.Context, in io.Reader, out io.Writer, args ...string) error {
	const execID = "builder"
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	exec := &protocol.Exec{ID: execID, Argv: append([]string{"bash", "-c", steps, "builder"}, args...), KeepStdin: in != nil, TimeoutMS: api.MaxBuildTimeout.Milliseconds()}
	streams := protocol.Streams{Out: out, Stderr: io.Discard, Budget: api.MaxBuildTimeout}
	var fed chan error
	if in != nil {
		streams.Started = func(protocol.Reply) error {
			fed = make(chan error, 1)
			go func() {
				_, err := b.Call(ctx, protocol.Request{Op: protocol.OpStdin, Input: &protocol.Input{ExecID: execID}}, protocol.Streams{In: in, Budget: api.MaxBuildTimeout})
				if _, ended := errors.AsType[*protocol.Fault](err); err != nil && !ended {
					cancel(err)
				}
				fed <- err
			}()
			return nil
		}
	}
	reply, err := b.Call(ctx, protocol.Request{Op: protocol.OpExec, Exec: exec}, streams)
	switch {
	case err != nil:
		return err
	case reply.Exit == nil || (in != nil && fed == nil && reply.Exit.ExitCode == 0):
		return errNonsense
	case reply.Exit.ExitCode != 0:
		return &exitError{Exit: *reply.Exit}
	case fed != nil:
		return <-fed // which says whether all of it was read, and was right
	}
	return nil
}

var errNonsense = api.Errorf(api.ReasonGuestUnreachable, "the builder's answer makes no sense")

// ask is run for a function that says little. If that fails, the error begins with doing.
func (b *Builder) ask(ctx context.Context, doing string, in io.Reader, args ...string) (string, error) {
	said := &capped{left: api.MaxImageConfigBytes}
	err := b.run(ctx, in, said, args...)
	text := strings.TrimSpace(said.String())
	if exit, ok := errors.AsType[*exitError](err); ok {
		exit.said = strings.ToValidUTF8(text[max(0, len(text)-maxTailBytes):], "?")
		err = api.Errorf(api.ReasonInvalid, "cannot %s: %v", doing, exit)
	}
	return text, err
}

// capped drops what does not fit.
type capped struct {
	bytes.Buffer
	left int
}

func (c *capped) Write(p []byte) (int, error) {
	n, _ := c.Buffer.Write(p[:min(len(p), c.left)]) // it never fails
	c.left -= n
	return len(p), nil
}

// sizeIn reads the last line of what a function said as a size on the output drive.
func (b *Builder) sizeIn(text string) (int64, error) {
	const blockSize = 4096
	size, err := strconv.ParseInt(text[strings.LastIndexByte(text, '\n')+1:], 10, 64)
	if err != nil || size < 0 || size > b.DiskBytes || size%blockSize != 0 {
		return 0, errNonsense
	}
	return size, nil
}
