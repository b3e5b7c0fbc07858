package treesync

import (
	"encoding/binary"
	"io"
	"math/rand/v2"
	"os"
	"reflect"

	"github.com/mayfly-vm/mayfly/api"
)

// Server is the sandbox's side, for one client. Its process must have no umask.
type Server struct {
	tree *tree
	// cursor names the listing that the client was last given.
	cursor uint64
	// serial counts the listings given. If the client has seen a later one, the sandbox has gone back.
	serial uint64
	mark   *os.File
}

// NewServer serves dir. mark, which may be nil, carries the serial from one server to the next.
func NewServer(dir string, mark *os.File) *Server {
	s := &Server{tree: newTree(dir, outerRules{}), cursor: rand.Uint64(), mark: mark}
	if watcher, err := newInotify(); err == nil {
		s.tree.watcher = watcher
	}
	s.tree.noUmask = true
	var saved [8]byte
	_, _ = mark.ReadAt(saved[:], 0)
	s.serial = binary.BigEndian.Uint64(saved[:])
	return s
}

// Serve reads all of a request, and then answers it.
func (s *Server) Serve(r io.Reader, w io.Writer) error {
	in, out := newDecoder(r), newEncoder(w)
	err := s.tree.open()
	if err == nil {
		defer s.tree.close()
		err = s.serve(in, out)
	}
	if err != nil {
		if _, err := io.Copy(io.Discard, in.Reader); err != nil {
			return err
		}
		out.number(uint64(unreadable))
		out.text(reasonOf(err))
	}
	return out.Flush()
}

// serve fails only before it has written anything.
func (s *Server) serve(in *decoder, out encoder) error {
	t, state := s.tree, inStep
	switch cursor, serial := in.number(), in.number(); {
	case cursor != s.cursor && serial > s.serial:
		state = wentBack
	case cursor != s.cursor:
		state = outOfStep
	case serial > s.serial: // the client has heard, and no snapshot may have a later serial than it
		s.advance(serial)
	}
	if outer := in.rules(); !reflect.DeepEqual(outer, t.outer.outerRules) {
		t.outer = newRules(outer)
	}
	failed, index := map[int]error{}, 0
	in.each(2*api.MaxSyncEntries, func() {
		o := in.op()
		in.content(o, func(content io.Reader) {
			if state != inStep {
				return
			}
			if err := t.apply(o, content); err != nil {
				failed[index] = err
			}
		})
		index++
	})
	var wanted []op
	in.each(api.MaxSyncEntries, func() { wanted = append(wanted, op{path: in.path(), to: Entry{Size: int64(in.upTo(1 << 62))}}) })
	if err := in.end(); err != nil {
		return err
	}
	if err := t.refresh(); err != nil {
		return err
	}

	out.number(uint64(state))
	changes := t.entries
	if state == inStep {
		out.count(len(failed))
		for index, err := range failed {
			out.count(index)
			out.text(failureOf(err))
		}
		for _, o := range wanted {
			_ = t.send(out, o.path, o.to.Size) // Flush fails too
		}
		changes = Listing{}
		for path := range t.changed {
			changes[path] = t.entries[path]
		}
	}
	if t.changed = map[string]bool{}; len(changes) > 0 || state != inStep {
		if s.cursor = rand.Uint64(); state != wentBack { // which is said until the client has heard it
			s.advance(s.serial)
		}
	}
	out.number(s.cursor)
	out.number(s.serial)
	out.listing(changes)
	return nil
}

func (s *Server) advance(past uint64) {
	s.serial = past + 1
	_, _ = s.mark.WriteAt(binary.BigEndian.AppendUint64(nil, s.serial), 0)
}
