package builder

import (
	"archive/tar"
	"bytes"
	"io"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/api"
)

func layerOf(sizes ...int) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, size := range sizes {
		_ = archive.WriteHeader(&tar.Header{Name: "file", Size: int64(size)})
		_, _ = archive.Write(make([]byte, size))
	}
	_ = archive.Close()
	return out.Bytes()
}

func TestWhichLayersPass(t *testing.T) {
	const kib = 1 << 10
	for name, c := range map[string]struct {
		layers [][]byte
		want   api.Reason
	}{
		"empty":                      {[][]byte{nil}, ""},
		"with no end":                {[][]byte{layerOf(5)[:kib]}, ""},
		"as much as fits":            {[][]byte{layerOf(390 * kib), layerOf(200 * kib)}, ""},
		"too much together":          {[][]byte{layerOf(390 * kib), layerOf(210 * kib)}, api.ReasonTooLarge},
		"only the header of a bomb":  {[][]byte{layerOf(500 * kib)[:512]}, api.ReasonTooLarge},
		"a block for each of many":   {[][]byte{layerOf(slices.Repeat([]int{1}, 100)...)}, api.ReasonTooLarge},
		"a bomb of padding":          {[][]byte{make([]byte, 500*kib)}, api.ReasonTooLarge},
		"cut short within a file":    {[][]byte{layerOf(9 * kib)[:5*kib]}, api.ReasonInvalid},
		"something else all through": {[][]byte{bytes.Repeat([]byte("x"), kib)}, api.ReasonInvalid},
	} {
		room, err := allowance{diskBytes: 1000 * kib}, error(nil)
		for _, layer := range c.layers {
			if err == nil {
				err = room.pass(io.Discard, bytes.NewReader(layer))
			}
		}
		if api.ReasonOf(err) != c.want || (err == nil) != (c.want == "") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestALayerPassesAsItIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		layer := layerOf(rapid.SliceOfN(rapid.IntRange(0, 9000), 0, 5).Draw(t, "sizes")...)
		var out bytes.Buffer
		if err := (&allowance{diskBytes: 1 << 20}).pass(&out, bytes.NewReader(layer)); err != nil || !bytes.HasPrefix(out.Bytes(), layer) {
			t.Fatalf("%d bytes became %d: %v", len(layer), out.Len(), err)
		}
	})
}
