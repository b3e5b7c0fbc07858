package treesync

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/mayfly-vm/mayfly/api"
)

// A round is one request and its answer, both of varints and counted strings:
//
//	request: magic, cursor, serial, outer rules, ops (each with its content), files wanted
//	answer:  magic, outcome, ops that failed, the contents wanted, cursor, serial, changes
//
// Snapshots freeze old servers, so a client must go on speaking each magic that has been released.
const magic = "mayfly sync 1\n"

// outcome says whether the server is as the client last left it.
type outcome byte

const (
	// inStep has the ops done, and only the changes listed.
	inStep outcome = iota
	// outOfStep has nothing done, and everything listed.
	outOfStep
	// wentBack is outOfStep for a sandbox that has lost what the client saw in it.
	wentBack
	// unreadable is followed by the reason alone.
	unreadable
)

const maxOuterFiles = 1024

var errMalformed = errors.New("the sync data is malformed")

// encoder keeps its first error for Flush.
type encoder struct{ *bufio.Writer }

func newEncoder(w io.Writer) encoder {
	e := encoder{bufio.NewWriterSize(w, 256<<10)}
	_, _ = e.WriteString(magic)
	return e
}

func (e encoder) number(n uint64) { _, _ = e.Write(binary.AppendUvarint(e.AvailableBuffer(), n)) }
func (e encoder) count(n int)     { e.number(uint64(n)) }

func (e encoder) text(s string) {
	e.count(len(s))
	_, _ = e.WriteString(s)
}

func (e encoder) entry(entry Entry) {
	e.number(uint64(entry.Kind))
	switch entry.Kind {
	case File:
		e.number(uint64(entry.Mode))
		e.number(uint64(entry.Size))
		e.number(entry.Hash)
	case Dir:
		e.number(uint64(entry.Mode))
	case Link, Ignored:
		e.text(entry.Text)
	}
}

func (e encoder) listing(l Listing) {
	e.count(len(l))
	for path, entry := range l {
		e.text(path)
		e.entry(entry)
	}
}

func (e encoder) op(o op) {
	e.text(o.path)
	e.entry(o.was)
	e.entry(o.to)
	e.text(o.aside)
}

func (e encoder) rules(r outerRules) {
	e.text(r.prefix)
	e.text(r.exclude)
	e.count(len(r.files))
	for _, file := range r.files {
		e.text(file.dir)
		e.text(file.text)
	}
	e.count(len(r.tracked))
	for _, path := range r.tracked {
		e.text(path)
	}
}

// decoder yields zeros after its first error. All of its strings together have a limit.
type decoder struct {
	*bufio.Reader
	room int
	err  error
}

func newDecoder(r io.Reader) *decoder {
	d := &decoder{Reader: bufio.NewReaderSize(r, 256<<10), room: api.MaxSyncListingBytes}
	if d.take(len(magic)) != magic {
		d.fail(errMalformed)
	}
	return d
}

func (d *decoder) fail(err error) {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if d.err == nil {
		d.err = err
	}
}

func (d *decoder) number() (n uint64) {
	if d.err == nil {
		var err error
		n, err = binary.ReadUvarint(d.Reader)
		d.fail(err)
	}
	return n
}

func (d *decoder) upTo(most uint64) uint64 {
	n := d.number()
	if n > most {
		d.fail(errMalformed)
	}
	if d.err != nil {
		return 0
	}
	return n
}

// each reads a count, and calls item that often, unless it fails.
func (d *decoder) each(most uint64, item func()) {
	for n := d.upTo(most); n > 0 && d.err == nil; n-- {
		item()
	}
}

func (d *decoder) take(size int) string {
	if d.room -= size; d.room < 0 {
		d.fail(fmt.Errorf("the names are over the limit of %d bytes", api.MaxSyncListingBytes))
	}
	if d.err != nil {
		return ""
	}
	data := make([]byte, size)
	_, err := io.ReadFull(d.Reader, data)
	d.fail(err)
	return string(data)
}

func (d *decoder) text(most uint64) string { return d.take(int(d.upTo(most))) }

func (d *decoder) path() string {
	path := d.text(api.MaxPathBytes)
	if !validPath(path) {
		d.fail(fmt.Errorf("%w: the path %q is not allowed", errMalformed, path))
	}
	return path
}

func (d *decoder) entry() (e Entry) {
	switch e.Kind = Kind(d.upTo(uint64(Ignored))); e.Kind {
	case File:
		e.Mode, e.Size, e.Hash = fs.FileMode(d.number()).Perm(), int64(d.upTo(1<<62)), d.number()
	case Dir:
		e.Mode = fs.FileMode(d.number()).Perm() | ownerBits
	case Link, Ignored:
		e.Text = d.text(api.MaxPathBytes)
	}
	return e
}

// listing keeps entries that are None, as changes have them.
func (d *decoder) listing() Listing {
	l := Listing{}
	d.each(2*api.MaxSyncEntries, func() {
		path := d.path()
		l[path] = d.entry()
	})
	return l
}

func (d *decoder) op() op {
	return op{path: d.path(), was: d.entry(), to: d.entry(), aside: d.text(api.MaxPathBytes)}
}

func (d *decoder) rules() outerRules {
	r := outerRules{prefix: d.text(api.MaxPathBytes), exclude: d.text(api.MaxIgnoreFileBytes)}
	d.each(maxOuterFiles, func() {
		r.files = append(r.files, ignoreFile{d.text(api.MaxPathBytes), d.text(api.MaxIgnoreFileBytes)})
	})
	d.each(api.MaxSyncEntries, func() { r.tracked = append(r.tracked, d.path()) })
	return r
}

// content lends use the bytes that follow for an op, and skips what it leaves.
func (d *decoder) content(o op, use func(io.Reader)) {
	content := &io.LimitedReader{R: d.Reader}
	if o.carries() {
		content.N = o.to.Size
	}
	if d.err != nil {
		return
	}
	if use(content); content.N > 0 {
		_, err := io.CopyN(io.Discard, content, content.N)
		d.fail(err)
	}
}

// end checks that nothing follows.
func (d *decoder) end() error {
	if d.err == nil {
		if _, err := d.ReadByte(); err == nil {
			d.err = errMalformed
		} else if !errors.Is(err, io.EOF) {
			d.err = err
		}
	}
	return d.err
}
