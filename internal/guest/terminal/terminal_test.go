//go:build linux

package terminal

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/api"
)

func TestFramesOfAnyKindAndSize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stream, want []byte
		var wantSizes, sizes []api.TerminalSize
		for range rapid.IntRange(0, 6).Draw(t, "frames") {
			kind, payload := rapid.ByteMax(2).Draw(t, "kind"), rapid.SliceOfN(rapid.Byte(), 0, 9).Draw(t, "payload")
			stream = append(binary.BigEndian.AppendUint32(append(stream, kind), uint32(len(payload))), payload...)
			if kind == api.ShellInput {
				want = append(want, payload...)
			} else if kind == api.ShellResize && len(payload) >= 4 {
				wantSizes = append(wantSizes, api.TerminalSize{Rows: int(payload[0])<<8 | int(payload[1]), Cols: int(payload[2])<<8 | int(payload[3])})
			}
		}
		stream = append(stream, 9, 0xff, 0xff, 0xff, 0xff, 'x') // one that is cut short
		var typed bytes.Buffer
		err := ReadFrames(iotest.OneByteReader(bytes.NewReader(stream)), &typed, func(size api.TerminalSize) { sizes = append(sizes, size) })
		if err == nil || !bytes.Equal(typed.Bytes(), want) || !slices.Equal(sizes, wantSizes) {
			t.Fatal(err, typed.Bytes(), sizes)
		}
	})
}
