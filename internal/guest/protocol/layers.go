package protocol

import (
	"encoding/binary"
	"io"
)

// A root image is one erofs filesystem, or several end to end: overlayfs's layers, the lowest
// first. So a build writes only what its steps changed, after a copy of its base.

// MaxRootLayers is the most that an image has.
const MaxRootLayers = 64

// Extent is a part of a disk, in bytes.
type Extent struct{ Offset, Bytes int64 }

// RootLayers finds the filesystems of a root image by the sizes in their superblocks. The
// last has all that is left, so any bytes at all make at least one.
func RootLayers(image io.ReaderAt, size int64) []Extent {
	const superblock, magic, blockBits, blocks = 1024, 0xe0f5e1e2, 12, 36
	lengthAt := func(offset int64) int64 {
		var fields [blocks + 4]byte
		if _, err := image.ReadAt(fields[:], offset+superblock); err != nil || binary.LittleEndian.Uint32(fields[:]) != magic || fields[blockBits] != 12 {
			return 0
		}
		return int64(binary.LittleEndian.Uint32(fields[blocks:])) << 12
	}
	layers := []Extent{{0, size}}
	for len(layers) < MaxRootLayers {
		last := &layers[len(layers)-1]
		length := lengthAt(last.Offset)
		if length == 0 || length >= last.Bytes || lengthAt(last.Offset+length) == 0 {
			break
		}
		next := Extent{last.Offset + length, last.Bytes - length}
		last.Bytes = length
		layers = append(layers, next)
	}
	return layers
}
