package protocol

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"
)

func TestAPieceIsReadAsWrittenOrRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		frame := Piece{Seq: rapid.Int64().Draw(t, "seq"), Stream: Terminal, Data: rapid.SliceOfN(rapid.Byte(), 1, 20).Draw(t, "data")}.Append(nil)
		damaged := rapid.Bool().Draw(t, "damaged")
		if damaged {
			frame[rapid.IntRange(0, len(frame)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "to")
			frame = frame[:rapid.IntRange(0, len(frame)).Draw(t, "cut")]
		}
		piece, rest, err := CutPiece(frame)
		if (err != nil && !damaged) || (err == nil && (piece.Stream > Terminal || !bytes.Equal(append(piece.Append(nil), rest...), frame))) {
			t.Fatal(piece, rest, err)
		}
	})
}
