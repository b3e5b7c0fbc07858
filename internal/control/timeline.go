//go:build linux

package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// maxWordBytes bounds a signal's or an errno's name, and a process's id, from a guest.
const maxWordBytes = 64

// deed is what a call to a guest means to its owner. The zero value is nothing worth recording.
type deed struct {
	kind api.EventKind
	// ref, if set, names its event.
	ref  string
	argv []string
	text string
	env  map[string]string
}

var deedKinds = map[protocol.Op]api.EventKind{
	protocol.OpExec: api.EventCommand, protocol.OpSpawn: api.EventProcess, protocol.OpShell: api.EventShell, protocol.OpSSH: api.EventSSH,
	protocol.OpUpload: api.EventUpload, protocol.OpUnpack: api.EventUpload, protocol.OpDownload: api.EventDownload, protocol.OpPack: api.EventDownload,
	protocol.OpSync: api.EventSync,
}

func deedOf(request protocol.Request) deed {
	d := deed{kind: deedKinds[request.Op]}
	switch {
	case request.Op == protocol.OpDial && len(request.SSHKeys) > 0:
		d.kind = api.EventSSH
	case request.Exec != nil:
		d.ref, d.argv, d.env = request.Exec.ID, request.Exec.Argv, request.Exec.Env
	case request.Op == protocol.OpSync: // one line for all of a client's rounds
		d.ref, d.text = fmt.Sprintf("sync %.128s", request.Tree), request.File.Path
	case request.File != nil:
		d.text = request.File.Path
	}
	return d
}

// eventOf returns a deed's event, as it is at the start.
func (c *Control) eventOf(sb *store.Sandbox, d deed) store.Event {
	event := store.Event{SandboxID: sb.ID, Ref: cmp.Or(d.ref, rand.Text()), Event: api.Event{At: api.Time{Time: time.Now()}, Kind: d.kind}}
	if env, err := c.envOf(sb); err == nil { // without it, nothing could be masked
		event.Subject = commandLine(d.argv, env, d.env) + masked(d.text, env)
	}
	return event
}

type countingWriter struct {
	io.Writer
	count atomic.Int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.count.Add(int64(n))
	return n, err
}

// perform makes a call that is a deed: it is held to the quota of commands, and goes in the timeline.
func (c *Control) perform(ctx context.Context, sb *store.Sandbox, d deed, request protocol.Request, streams protocol.Streams) (protocol.Reply, error) {
	event := c.eventOf(sb, d)
	place := slot{refOf(sb), event.Ref}
	if err := c.takeSlot(ctx, sb.Owner, d.kind, place); err != nil {
		return protocol.Reply{}, err
	}
	c.noteEvent(event)
	out := &countingWriter{Writer: streams.Out}
	if d.kind == api.EventDownload {
		streams.Out = out
	}
	reply, err := c.host.Call(ctx, refOf(sb), request, streams)
	if d.kind == api.EventProcess && err == nil && reply.Process != nil {
		c.workers.Go(func() { c.watchProcess(place, event) })
		return reply, nil
	}
	c.commands.free(place)
	if d.kind == api.EventSync {
		return reply, err
	}
	event.EventEnd = endOf(reply, err)
	event.DurationMS = new(api.Millis(time.Since(event.At.Time)))
	if d.kind == api.EventDownload {
		event.Bytes = new(out.count.Load())
	} else if d.kind == api.EventUpload && err == nil {
		event.Bytes = new(max(0, reply.Bytes))
	}
	c.noteEvent(event)
	return reply, err
}

func word(text string) string { return fmt.Sprintf("%.*s", maxWordBytes, text) }

// endOf leaves out every message, since one may quote a secret.
func endOf(reply protocol.Reply, err error) api.EventEnd {
	end := api.EventEnd{TimedOut: reply.TimedOut}
	if failure, ok := errors.AsType[*api.Error](err); ok {
		end.Error = cmp.Or(failure.Errno, string(failure.Reason))
	} else if err != nil {
		end.Error = "interrupted"
	} else if p := reply.Process; p != nil {
		end.ExitCode, end.Signal, end.OOMKilled = p.ExitCode, word(p.Signal), p.OOMKilled
	} else if exit := reply.Exit; exit != nil {
		end.Signal, end.TimedOut, end.OOMKilled = word(exit.Signal), end.TimedOut || exit.TimedOut, exit.OOMKilled
		if exit.Error != "" {
			end.Error = cmp.Or(word(exit.Errno), string(api.ReasonInvalid))
		} else if exit.Signal == "" {
			end.ExitCode = &exit.ExitCode
		}
	}
	return end
}

// noteDenied copies the refusals from a sandbox's egress log.
func (c *Control) noteDenied(id string, log []api.Contact) {
	for _, contact := range log {
		if contact.Allowed {
			continue
		}
		subject := contact.Host
		if contact.Port != 0 {
			subject += fmt.Sprint(":", contact.Port)
		}
		subject += " (" + contact.Protocol + ")"
		c.noteEvent(store.Event{
			SandboxID: id, Ref: fmt.Sprint(subject, contact.Reason, contact.FirstAt.UnixMilli()),
			Event: api.Event{At: contact.FirstAt, Kind: api.EventDenied, Reason: contact.Reason, Subject: subject, EventEnd: api.EventEnd{Attempts: contact.Count}},
		})
	}
}

// Timeline returns a part of what has happened in a sandbox, live or ended.
func (c *Control) Timeline(ctx context.Context, owner, id string, part Part) (api.Feed[api.Event], error) {
	sb, err := c.record(ctx, owner, id)
	if err != nil {
		return api.Feed[api.Event]{}, err
	}
	if sb.Status == api.StatusRunning && part.Cursor == "" {
		traffic, _, _ := c.host.Traffic(ctx, refOf(sb), false) // or it comes with the VM's end
		c.noteDenied(id, traffic.Log)
	}
	if err := c.flushNotes(ctx); err != nil {
		return api.Feed[api.Event]{}, err
	}
	return feedOf(part, func(before position, limit int) ([]*store.Event, error) {
		return c.store.Timeline(ctx, id, before.micros, before.id, limit)
	}, func(e *store.Event) (api.Event, position) { return e.Event, position{e.At.UnixMicro(), e.ID} })
}

// ForkTree returns the sandboxes that one is related to by forks. They all have its owner.
func (c *Control) ForkTree(ctx context.Context, owner, id string) (api.ForkTree, error) {
	if _, err := c.record(ctx, owner, id); err != nil {
		return api.ForkTree{}, err
	}
	return c.store.Relatives(ctx, id, api.MaxRelatives)
}
