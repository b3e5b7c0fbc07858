package mcp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/chars"
)

// processes are a sandbox's background commands, by id.
type processes map[string]process

// process is a background command, and how far the model has read it.
type process struct {
	id, command string
	started     time.Time
	ended       bool
	after       int64     // the last Seq that was read
	held        [2]string // for stdout and stderr, the start of a character whose rest is to come
}

func (s *session) process(in processTarget) (process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, ok := s.owned[in.SandboxID][in.ProcessID]
	if !ok {
		return p, fmt.Errorf("that sandbox has no background command %.64q; list_sandboxes gives those that run", in.ProcessID)
	}
	return p, nil
}

func (s *session) remember(id string, p process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if all, ok := s.owned[id]; ok {
		all[p.id] = p
	}
}

type listedProcess struct {
	ProcessID string `json:"process_id"`
	Command   string `json:"command"`
}

func (s *session) listProcesses(id string) (listed []listedProcess) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range slices.SortedFunc(maps.Values(s.owned[id]), func(a, b process) int { return b.started.Compare(a.started) }) {
		if !p.ended && len(listed) < maxListedProcesses {
			listed = append(listed, listedProcess{p.id, p.command})
		}
	}
	return listed
}

func (c *call) startProcess(ctx context.Context, in commandInput) (outcome, error) {
	wait, err := seconds("timeout_seconds", in.TimeoutSeconds, firstLook)
	if err != nil {
		return outcome{}, err
	}
	started, err := c.Client.StartProcess(ctx, in.SandboxID, api.ProcessRequest{Cmd: "sh", Args: inShell(in.Command), Cwd: in.Cwd, User: in.User})
	if err != nil {
		return outcome{}, err
	}
	p := process{id: started.ID, command: shorten(in.Command, maxNoteBytes), started: time.Now()}
	c.remember(in.SandboxID, p)
	return c.watch(ctx, in.SandboxID, p, wait)
}

type processTarget struct {
	target
	ProcessID string `json:"process_id" jsonschema:"From run_command with background"`
}

type readProcessInput struct {
	processTarget
	WaitSeconds int `json:"wait_seconds,omitempty" jsonschema:"First wait up to this long for it to end. Default: 0; your client may give up after 60"`
}

func (c *call) readProcess(ctx context.Context, in readProcessInput) (outcome, error) {
	wait, err := seconds("wait_seconds", in.WaitSeconds, 0)
	if err != nil {
		return outcome{}, err
	}
	p, err := c.process(in.processTarget)
	if err != nil {
		return outcome{}, err
	}
	return c.watch(ctx, in.SandboxID, p, wait)
}

func (c *call) stopProcess(ctx context.Context, in processTarget) (outcome, error) {
	p, err := c.process(in)
	if err == nil {
		_, err = c.Client.StopProcess(ctx, in.SandboxID, p.id, api.DefaultStopGrace)
	}
	if err != nil {
		return outcome{}, err
	}
	return c.watch(ctx, in.SandboxID, p, catchUpWait)
}

// watch reports a process once it has ended, or wait has passed. If the call fails or is
// cancelled, the next one gives the same output.
func (c *call) watch(ctx context.Context, id string, p process, wait time.Duration) (outcome, error) {
	r := &reading{call: c, sandbox: id, process: p}
	if wait > 0 {
		if err := r.follow(ctx, wait, 0); err != nil {
			return outcome{}, err
		}
	}
	view, err := c.Client.Process(ctx, id, p.id)
	if err == nil && r.after < view.Output.NewestSeq {
		err = r.follow(ctx, catchUpWait, view.Output.NewestSeq)
	}
	if err != nil {
		return outcome{}, err
	}
	o := outcome{ProcessID: p.id, Running: !view.LeaderExited, ExitCode: view.ExitCode, Signal: view.Signal, OOMKilled: view.OOMKilled}
	if view.LeaderExited && !view.TreeExited {
		o.note("It has ended, but something that it started is still running.")
	}
	if r.missed {
		o.note(fmt.Sprintf("Some output was dropped unread, since a process keeps only its last %d MiB. To keep it all, send it to a file.", api.MaxReplayBytes>>20))
	}
	if r.ended = view.TreeExited; r.ended {
		r.release()
	}
	if o = c.report(ctx, id, o, &r.streams[0], &r.streams[1]); ctx.Err() == nil {
		c.remember(id, r.process)
	}
	return o, nil
}

// reading is the output that one call takes from a process.
type reading struct {
	call    *call
	sandbox string
	process
	streams [2]capture
	missed  bool
}

var errCaughtUp = errors.New("caught up")

// follow reads until the process exits, limit passes, or the piece numbered until, if any, has come.
func (r *reading) follow(ctx context.Context, limit time.Duration, until int64) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for behind := 0; ; behind++ {
		_, err := r.call.Client.FollowProcess(limited, r.sandbox, r.id, r.after, func(frame api.ProcessFrame) error {
			if r.take(frame); until > 0 && r.after >= until {
				return errCaughtUp
			}
			return nil
		})
		if api.ReasonOf(err) != api.ReasonOutputExpired {
			if errors.Is(err, errCaughtUp) || (limited.Err() != nil && ctx.Err() == nil) {
				return nil
			}
			return err
		}
		r.after, r.held, r.missed = api.OldestSeq(err)-1, [2]string{}, true
		if behind > 0 { // it writes so fast that its oldest piece is gone before that can be asked for
			if view, err := r.call.Client.Process(limited, r.sandbox, r.id); err == nil {
				r.after = view.Output.NewestSeq - 1
			}
		}
	}
}

func (r *reading) take(frame api.ProcessFrame) {
	stream := 0
	if frame.Stream == api.StreamStderr {
		stream = 1
	}
	data := append([]byte(r.held[stream]), frame.Data...)
	whole := len(chars.Whole(data))
	_, _ = r.streams[stream].Write(data[:whole])
	r.after, r.held[stream] = frame.Seq, string(data[whole:])
}

// release gives up waiting for the rest of a character.
func (r *reading) release() {
	for stream, held := range r.held {
		_, _ = r.streams[stream].Write([]byte(held))
	}
	r.held = [2]string{}
}
