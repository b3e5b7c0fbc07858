package protocol

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// Kind is the type of a frame.
type Kind byte

// The kinds of frame.
const (
	KindRequest Kind = 1 + iota // JSON Request
	KindStarted                 // JSON Reply: the call was accepted, and output follows
	KindData                    // file contents, stdin or stdout
	KindStderr
	KindEnd    // the sender's data is complete
	KindReply  // JSON Reply
	KindResult // a part of the interpreter's JSON
)

const (
	headerSize = 5
	// ChunkSize bounds a data frame. With the headers of every layer it fits
	// the 32 KiB that a virtio-serial port takes in one write.
	ChunkSize = 32<<10 - 64
	// maxMessageSize bounds a request or a listing, and maxSmallReplySize any other reply.
	maxMessageSize    = 16 << 20
	maxSmallReplySize = 128 << 10
)

// Frames reads and writes the frames of one call. Reads need one goroutine, and
// so do writes.
type Frames struct {
	rw         io.ReadWriter
	in, out    []byte
	maxMessage int
}

// NewFrames frames rw.
func NewFrames(rw io.ReadWriter) *Frames { return &Frames{rw: rw, maxMessage: maxMessageSize} }

// Write sends one frame.
func (f *Frames) Write(kind Kind, payload []byte) error {
	f.out = append(f.out[:0], byte(kind))
	f.out = binary.BigEndian.AppendUint32(f.out, uint32(len(payload)))
	f.out = append(f.out, payload...)
	_, err := f.rw.Write(f.out)
	return err
}

// WriteJSON sends v as one frame.
func (f *Frames) WriteJSON(kind Kind, v any) error {
	payload, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return f.Write(kind, payload)
}

// Read returns the next frame. The payload is valid until the next call. A call
// always ends with a frame that says so, so Read never returns io.EOF.
func (f *Frames) Read() (Kind, []byte, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(f.rw, header[:]); err != nil {
		return 0, nil, noEOF(err)
	}
	kind, size := Kind(header[0]), int(binary.BigEndian.Uint32(header[1:]))
	limit := ChunkSize
	if kind == KindRequest || kind == KindReply {
		limit = f.maxMessage
	}
	if size > limit {
		return 0, nil, fmt.Errorf("frame of %d bytes is over the limit of %d", size, limit)
	}
	// Memory is committed as bytes arrive, not as a header claims.
	f.in = f.in[:0]
	for len(f.in) < size {
		have := len(f.in)
		f.in = append(f.in, make([]byte, min(size-have, ChunkSize))...)
		if _, err := io.ReadFull(f.rw, f.in[have:]); err != nil {
			return 0, nil, noEOF(err)
		}
	}
	return kind, f.in, nil
}

func noEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// DataWriter sends what is written to it as data frames.
func (f *Frames) DataWriter() io.Writer { return dataWriter{f} }

type dataWriter struct{ frames *Frames }

func (w dataWriter) Write(p []byte) (int, error) {
	for sent := 0; sent < len(p); sent += ChunkSize {
		if err := w.frames.Write(KindData, p[sent:min(len(p), sent+ChunkSize)]); err != nil {
			return sent, err
		}
	}
	return len(p), nil
}

// DataReader yields the payloads of data frames. It returns io.EOF only after
// an end frame, so a transfer that is cut short never looks complete.
func (f *Frames) DataReader() io.Reader { return &dataReader{frames: f} }

type dataReader struct {
	frames *Frames
	rest   []byte
	err    error
}

func (r *dataReader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		kind, payload, err := r.frames.Read()
		switch {
		case err != nil:
			r.err = err
		case kind == KindData:
			r.rest = payload
		case kind == KindEnd:
			r.err = io.EOF
		default:
			r.err = fmt.Errorf("frame of kind %d among data", kind)
		}
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
