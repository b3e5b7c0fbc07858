package protocol

import (
	"encoding/binary"
	"errors"
)

// Stream is where a piece of a managed process's output was written.
type Stream byte

// The streams.
const (
	Stdout Stream = iota
	Stderr
	Terminal
)

const (
	pieceHeaderSize = 1 + 8 + 2
	// MaxPieceSize is the most data that fits a frame as one Piece.
	MaxPieceSize = ChunkSize - pieceHeaderSize
)

// Piece is some of a managed process's output. Each of OpFollow's data frames has whole ones.
type Piece struct {
	Seq    int64
	Stream Stream
	Data   []byte
}

// Size is how much of a frame p takes.
func (p Piece) Size() int { return pieceHeaderSize + len(p.Data) }

// Append adds p to a frame.
func (p Piece) Append(frame []byte) []byte {
	frame = binary.BigEndian.AppendUint64(append(frame, byte(p.Stream)), uint64(p.Seq))
	return append(binary.BigEndian.AppendUint16(frame, uint16(len(p.Data))), p.Data...)
}

// CutPiece returns a frame's first piece, and the rest of it.
func CutPiece(frame []byte) (Piece, []byte, error) {
	if len(frame) > pieceHeaderSize {
		piece := Piece{Stream: Stream(frame[0]), Seq: int64(binary.BigEndian.Uint64(frame[1:]))}
		size, rest := int(binary.BigEndian.Uint16(frame[9:])), frame[pieceHeaderSize:]
		if piece.Stream <= Terminal && size > 0 && size <= len(rest) {
			piece.Data = rest[:size]
			return piece, rest[size:], nil
		}
	}
	return Piece{}, nil, errors.New("a malformed piece of output")
}
