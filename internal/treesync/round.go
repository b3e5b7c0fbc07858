package treesync

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/mayfly-vm/mayfly/api"
)

// failureOf words an op's error. It is empty for one that is only stale.
func failureOf(err error) string {
	if isStale(err) {
		return ""
	}
	return reasonOf(err)
}

// round sends the sandbox's ops, does the local ones with the contents that come back, and
// updates the sandbox's listing. It reports whether any op was stale.
func (s *Session) round(ctx context.Context, ops [2][]op) (stale bool, err error) {
	request, writer := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		_ = writer.CloseWithError(s.request(writer, ops))
	}()
	answer, err := s.config.Send(ctx, s.id, request)
	_ = request.Close()
	if <-written; err != nil {
		return false, err
	}
	defer answer.Close()

	in := newDecoder(answer)
	state := outcome(in.upTo(uint64(unreadable)))
	switch {
	case state == unreadable:
		return false, fmt.Errorf("read the sandbox's directory: %s", in.text(api.MaxPathBytes))
	case state == inStep && in.err == nil:
		stale = s.receive(in, ops)
	}
	cursor, serial, changes := in.number(), in.number(), in.listing()
	if in.end() != nil {
		return false, fmt.Errorf("read the sandbox's answer: %w", cmp.Or(context.Cause(ctx), in.err))
	}
	if state != inStep {
		clear(s.remote)
	}
	if state == wentBack {
		s.report.WentBack = len(s.base) > 0
		clear(s.base)
	}
	s.unsaved = s.unsaved || cursor != s.cursor || serial > s.serial
	s.cursor, s.serial = cursor, max(s.serial, serial)
	for path, e := range changes {
		s.remote.set(path, e)
	}
	return stale, s.checkSize(len(changes))
}

// checkSize bounds what a sandbox can have the client keep, over any number of rounds.
func (s *Session) checkSize(changes int) error {
	if changes == 0 {
		return nil
	}
	size := 0
	for path, e := range s.remote {
		size += len(path) + len(e.Text)
	}
	if len(s.remote) <= api.MaxSyncEntries && size <= api.MaxSyncListingBytes {
		return nil
	}
	clear(s.remote)
	s.cursor = 0
	return fmt.Errorf("read the sandbox's directory: %w", errTooMany)
}

func (s *Session) request(w io.Writer, ops [2][]op) error {
	out := newEncoder(w)
	out.number(s.cursor)
	out.number(s.serial)
	out.rules(s.local.outer.outerRules)
	out.count(len(ops[there]))
	for _, o := range ops[there] {
		if out.op(o); o.carries() {
			if err := s.local.send(out, o.path, o.to.Size); err != nil {
				return err
			}
		}
	}
	var wanted []op
	for _, o := range ops[here] {
		if o.carries() {
			wanted = append(wanted, o)
		}
	}
	out.count(len(wanted))
	for _, o := range wanted {
		out.text(o.path)
		out.number(uint64(o.to.Size))
	}
	return out.Flush()
}

func (s *Session) receive(in *decoder, ops [2][]op) (stale bool) {
	failed := map[int]string{}
	in.each(uint64(len(ops[there])), func() {
		index := int(in.upTo(uint64(len(ops[there]))))
		failed[index] = in.text(api.MaxPathBytes)
	})
	if in.err != nil {
		return false
	}
	note := func(o op, reason, where string) {
		if stale = true; reason != "" {
			s.report.Failed[o.path] = reason + where
		}
	}
	for i, o := range ops[there] {
		if reason, found := failed[i]; found {
			note(o, reason, " in the sandbox")
		} else {
			s.done(o, s.local.entries, &s.report.Sent, &s.report.DeletedThere)
		}
	}
	for _, o := range ops[here] {
		var err error
		if in.content(o, func(content io.Reader) { err = s.local.apply(o, content) }); in.err != nil {
			break
		}
		if err != nil {
			note(o, failureOf(err), "")
		} else {
			before := s.report.DeletedHere
			if s.done(o, s.remote, &s.report.Received, &s.report.DeletedHere); s.report.DeletedHere > before {
				s.report.Deleted = append(s.report.Deleted, o.path)
			}
		}
	}
	return stale
}

// done moves the base at once, so that a further edit on either side is no conflict.
func (s *Session) done(o op, source Listing, copied, deleted *int) {
	s.unsaved = true
	switch from := source[o.path]; {
	case o.aside != "":
		dir, _ := split(o.path)
		s.report.Conflicts[o.path] = join(dir, o.aside)
	case o.to.Kind == None:
		delete(s.base, o.path)
		if o.was.isLeaf() {
			*deleted++
		}
	case from.content() == o.to.content():
		// The source's own mode, which it may yet have to give up.
		if s.base[o.path] = from; o.to.isLeaf() {
			*copied++
		}
	}
}
