package protocol

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// chopped delivers its data in pieces of the given sizes, over and over.
type chopped struct {
	data  []byte
	sizes []int
	turn  int
}

func (c *chopped) Read(p []byte) (int, error) {
	if len(c.data) == 0 {
		return 0, io.EOF
	}
	c.turn++
	n := copy(p, c.data[:min(len(c.data), c.sizes[c.turn%len(c.sizes)])])
	c.data = c.data[n:]
	return n, nil
}

func helloOf(i int) []byte { return []byte(marker + strings.Repeat(string(rune('A'+i)), nonceSize)) }

// awkward data is full of hellos, parts of them, and packet headers.
var awkward = rapid.Custom(func(t *rapid.T) []byte {
	part := rapid.OneOf(
		rapid.SampledFrom([][]byte{helloOf(25), []byte(marker), []byte(marker[:5]), []byte(marker[5:]), {0}, {0, 1, 0}, make([]byte, maxPacket-3)}),
		rapid.SliceOfN(rapid.Byte(), 0, 20),
	)
	return bytes.Join(rapid.SliceOfN(part, 0, 8).Draw(t, "parts"), nil)
})

// However a session is cut off, the next one is found, and gets exactly its own
// bytes. The one that was cut gets a prefix of its own.
func TestLinkFindsEverySession(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			wire []byte
			sent [][]byte
			cut  []bool
		)
		for i := range rapid.IntRange(1, 4).Draw(t, "sessions") {
			wire = append(wire, helloOf(24)[:rapid.IntRange(0, helloSize-1).Draw(t, "abandoned hello")]...)
			wire = append(wire, helloOf(i)...)
			var data, packets []byte
			for _, write := range rapid.SliceOfN(awkward, 0, 4).Draw(t, "writes") {
				data, packets = append(data, write...), appendPackets(packets, write)
			}
			lost := 0
			if rapid.Bool().Draw(t, "cut") {
				lost = rapid.IntRange(0, len(packets)).Draw(t, "lost")
			}
			wire, sent, cut = append(wire, packets[:len(packets)-lost]...), append(sent, data), append(cut, lost > 0)
		}
		link := newLinkReader(&chopped{data: wire, sizes: rapid.SliceOfN(rapid.IntRange(1, 5000), 1, 5).Draw(t, "sizes")})
		for i, want := range sent {
			if hello, err := link.nextHello(); err != nil || !bytes.Equal(hello, helloOf(i)) {
				t.Fatalf("session %d: hello %q, %v", i, hello, err)
			}
			got, err := io.ReadAll(link)
			if err != nil && !errors.Is(err, errHello) {
				t.Fatal(err)
			}
			if !bytes.HasPrefix(want, got) || (!cut[i] && len(got) != len(want)) {
				t.Fatalf("session %d: got %d bytes that are not the %d sent", i, len(got), len(want))
			}
		}
	})
}

func FuzzLinkSurvivesGarbage(f *testing.F) {
	f.Add([]byte{0, 0xff, 0xff, 1})
	f.Add(append(appendPackets(helloOf(1), []byte("data")), 0, 9))
	f.Fuzz(func(t *testing.T, garbage []byte) {
		link := newLinkReader(bytes.NewReader(append(garbage, appendPackets(helloOf(0), []byte("last"))...)))
		var last []byte
		for _, err := link.nextHello(); err == nil; _, err = link.nextHello() {
			last, _ = io.ReadAll(link)
		}
		if string(last) != "last" {
			t.Fatalf("the last session got %q", last)
		}
	})
}

func FuzzDataIsCompleteOnlyAfterAnEndFrame(f *testing.F) {
	f.Add([]byte("\x03\x00\x00\x00\x02hi\x05\x00\x00\x00\x00"))
	f.Add([]byte("\x03\x00\x00\x00\x02hi"))
	f.Add([]byte("\x06\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		data, err := io.ReadAll(NewFrames(bytes.NewBuffer(wire)).DataReader())
		if len(data) > len(wire) || (err == nil && !bytes.Contains(wire, []byte{byte(KindEnd), 0, 0})) {
			t.Fatalf("%q gave %q, %v", wire, data, err)
		}
	})
}
