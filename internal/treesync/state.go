package treesync

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"os"

	"github.com/cespare/xxhash/v2"

	"github.com/mayfly-vm/mayfly/api"
)

// state is what a client remembers. Losing it costs no content: with no base, nothing
// is deleted or overwritten.
type state struct {
	// id tells this client's server from another's.
	id             string
	cursor, serial uint64
	remote, base   Listing
	guards         guards
}

func newState() state {
	id := sha256.Sum256([]byte(rand.Text()))
	return state{id: hex.EncodeToString(id[:16]), remote: Listing{}, base: Listing{}, guards: guards{}}
}

// loadState also returns the local files that were read last time.
func loadState(file string) (state, map[string]*node) {
	data, _ := os.ReadFile(file)
	end := len(data) - 8
	if end < 0 || binary.BigEndian.Uint64(data[end:]) != xxhash.Sum64(data[:end]) {
		return newState(), nil
	}
	in := newDecoder(bytes.NewReader(data[:end]))
	in.room = end
	s := state{id: in.text(64), cursor: in.number(), serial: in.number(), remote: in.listing(), base: in.listing(), guards: guards{}}
	in.each(2*api.MaxSyncEntries, func() {
		dir := in.text(api.MaxPathBytes)
		s.guards[dir] = in.text(uint64(end))
	})
	files := map[string]*node{}
	in.each(api.MaxSyncEntries, func() {
		path := in.text(api.MaxPathBytes)
		files[path] = &node{Entry: Entry{Hash: in.number()}, stamp: stamp{in.number(), int64(in.number()), int64(in.number()), int64(in.number())}}
	})
	if in.end() != nil {
		return newState(), nil
	}
	return s, files
}

func (s *state) save(file string, local *tree) error {
	var data bytes.Buffer
	out := newEncoder(&data)
	out.text(s.id)
	out.number(s.cursor)
	out.number(s.serial)
	out.listing(s.remote)
	out.listing(s.base)
	out.count(len(s.guards))
	for dir, text := range s.guards {
		out.text(dir)
		out.text(text)
	}
	var files []*node
	for _, dir := range local.dirs {
		for _, n := range dir.children {
			if n.stamp != (stamp{}) && n.stamp.size == n.Size {
				files = append(files, n)
			}
		}
	}
	out.count(len(files))
	for _, n := range files {
		out.text(n.path)
		for _, number := range []uint64{n.Hash, n.stamp.inode, uint64(n.stamp.size), uint64(n.stamp.mtime), uint64(n.stamp.ctime)} {
			out.number(number)
		}
	}
	_ = out.Flush() // to memory
	err := os.WriteFile(file+".new", binary.BigEndian.AppendUint64(data.Bytes(), xxhash.Sum64(data.Bytes())), 0o600)
	if err == nil {
		err = os.Rename(file+".new", file)
	}
	if err != nil { // an older base could undo an edit
		return errors.Join(err, os.Remove(file))
	}
	return nil
}
