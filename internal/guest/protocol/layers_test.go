package protocol

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

const erofsBlock = 4096

// erofs returns blocks, of which the superblock claims a number.
func erofs(blocks int, claimed uint32) []byte {
	data := make([]byte, blocks*erofsBlock)
	copy(data[1024:], "\xe2\xe1\xf5\xe0")
	data[1024+12] = 12
	binary.LittleEndian.PutUint32(data[1024+36:], claimed)
	return data
}

func TestStackedFilesystemsAreFound(t *testing.T) {
	const b = erofsBlock
	smallBlocks := erofs(1, 1)
	smallBlocks[1024+12] = 9
	for name, c := range map[string]struct {
		image []byte
		want  []Extent
	}{
		"nothing":            {nil, []Extent{{0, 0}}},
		"one":                {erofs(2, 2), []Extent{{0, 2 * b}}},
		"three":              {slices.Concat(erofs(2, 2), erofs(1, 1), erofs(3, 3)), []Extent{{0, 2 * b}, {2 * b, b}, {3 * b, 3 * b}}},
		"padded":             {slices.Concat(erofs(1, 1), erofs(3, 1)), []Extent{{0, b}, {b, 3 * b}}},
		"one within another": {slices.Concat(erofs(1, 2), erofs(1, 1)), []Extent{{0, 2 * b}}},
		"too long":           {slices.Concat(erofs(1, math.MaxUint32), erofs(1, 1)), []Extent{{0, 2 * b}}},
		"of no length":       {slices.Concat(erofs(1, 0), erofs(1, 1)), []Extent{{0, 2 * b}}},
		"another block size": {slices.Concat(smallBlocks, erofs(1, 1)), []Extent{{0, 2 * b}}},
	} {
		if got := RootLayers(bytes.NewReader(c.image), int64(len(c.image))); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v", name, got)
		}
	}
	image := bytes.Repeat(erofs(1, 1), MaxRootLayers+2)
	if got := RootLayers(bytes.NewReader(image), int64(len(image))); len(got) != MaxRootLayers || got[MaxRootLayers-1].Bytes != 3*b {
		t.Errorf("too many: %v", got)
	}
}

func TestLayersTileAnyImage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var image []byte
		for _, blocks := range rapid.SliceOfN(rapid.IntRange(1, 3), 0, 8).Draw(t, "blocks") {
			part := erofs(blocks, rapid.SampledFrom([]uint32{uint32(blocks), uint32(blocks), 0, 1, 4, math.MaxUint32}).Draw(t, "claimed"))
			copy(part[1024+rapid.IntRange(0, 99).Draw(t, "at"):], rapid.SliceOfN(rapid.Byte(), 0, 1).Draw(t, "damage"))
			image = append(image, part...)
		}
		size := max(0, int64(len(image))+rapid.Int64Range(-2*erofsBlock, erofsBlock).Draw(t, "extra"))
		layers, end := RootLayers(bytes.NewReader(image), size), int64(0)
		for _, layer := range layers {
			if layer.Offset != end || layer.Offset%erofsBlock != 0 || layer.Bytes < min(1, size) {
				t.Fatal(layers)
			}
			end += layer.Bytes
		}
		if len(layers) == 0 || end != size {
			t.Fatal(layers, size)
		}
	})
}
