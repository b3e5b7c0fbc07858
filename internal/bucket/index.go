//go:build linux

package bucket

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// An index object is the length of an envelope (4 bytes, big-endian), that envelope,
// which holds a header as JSON, and one that holds the contents: JSON, a newline,
// and the last page of the block table.
const (
	lengthSize = 4
	maxHeader  = 1 << 20
)

// Head describes a tree.
type Head struct {
	Name string `json:"name"`
	// ID is a digest of the paths, modes and data, however they are stored.
	ID    string   `json:"id"`
	Needs []string `json:"needs,omitempty"`
	Note  string   `json:"note,omitempty"`
	// Base and BaseID are empty if the tree was stored without one.
	Base   string `json:"base,omitempty"`
	BaseID string `json:"base_id,omitempty"`
	// Bytes is the size of the blocks that are not all zeros.
	Bytes int64 `json:"bytes"`
}

type header struct {
	Head
	// Serial tells one Put of a name from another, after the first was retired.
	Serial     string `json:"serial"`
	BaseSerial string `json:"base_serial,omitempty"`
}

type contents struct {
	Entries []entry    `json:"entries"` // sorted by path
	Chunks  []chunkRef `json:"chunks"`
	Pages   []string   `json:"pages,omitempty"` // the chunks that hold the rest of the table
}

type entry struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode"`
	Size int64       `json:"size,omitempty"`
	// BaseSize is the size of the file at this path in the base.
	BaseSize int64 `json:"base_size,omitempty"`
}

type chunkRef struct {
	ID     string `json:"id"`
	Blocks int    `json:"blocks"`
	Uses   int    `json:"uses"` // by this tree's records
}

type index struct {
	header
	contents
	lastPage []byte
}

// find returns the position of a path among the entries.
func (c *contents) find(path string) (int, bool) {
	return slices.BinarySearchFunc(c.Entries, path, func(e entry, path string) int { return strings.Compare(e.Path, path) })
}

// size is zero for what is missing or a directory.
func (c *contents) size(path string) int64 {
	if i, ok := c.find(path); ok {
		return c.Entries[i].Size
	}
	return 0
}

func contentsLabel(h header) string { return treesDir + h.Name + "#" + h.Serial }

func (k keys) sealIndex(x *index) ([]byte, error) {
	text, err := json.Marshal(x.header)
	if err != nil {
		return nil, err
	}
	if len(text) > maxHeader/2 {
		return nil, fmt.Errorf("its note and needs take over %d bytes", maxHeader/2)
	}
	first, err := k.seal(treesDir+x.Name, text)
	if err != nil {
		return nil, err
	}
	if text, err = json.Marshal(x.contents); err != nil {
		return nil, err
	}
	if len(text) > maxObject/2 {
		return nil, fmt.Errorf("its list of files takes over %d bytes", maxObject/2)
	}
	second, err := k.seal(contentsLabel(x.header), slices.Concat(text, []byte{'\n'}, x.lastPage))
	return slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(first))), first, second), err
}

// headerEnd returns how much of an object openHeader needs.
func (k keys) headerEnd(object []byte) (int, error) {
	if err := k.checkHeader(object[min(lengthSize, len(object)):]); err != nil {
		return 0, err
	}
	length := binary.BigEndian.Uint32(object)
	if length > maxHeader {
		return 0, fmt.Errorf("%w: its header is too long", ErrCorrupt)
	}
	return lengthSize + int(length), nil
}

func (k keys) openHeader(name string, object []byte) (h header, rest []byte, err error) {
	end, err := k.headerEnd(object)
	if err != nil {
		return h, nil, err
	}
	if end > len(object) {
		return h, nil, fmt.Errorf("%w: it is cut short", ErrCorrupt)
	}
	text, err := k.open(treesDir+name, object[lengthSize:end])
	if err != nil {
		return h, nil, err
	}
	err = decodeJSON(text, &h)
	return h, object[end:], err
}

// openIndex overwrites the object.
func (k keys) openIndex(name string, object []byte) (*index, error) {
	h, rest, err := k.openHeader(name, object)
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(rest, k.header) {
		return nil, fmt.Errorf("%w: its contents have no header", ErrCorrupt)
	}
	plain, err := k.open(contentsLabel(h), rest)
	if err != nil {
		return nil, err
	}
	text, lastPage, _ := bytes.Cut(plain, []byte{'\n'})
	x := &index{header: h, lastPage: lastPage}
	if err := decodeJSON(text, &x.contents); err != nil {
		return nil, err
	}
	for i, e := range x.Entries {
		if !filepath.IsLocal(e.Path) || e.Size < 0 || i > 0 && x.Entries[i-1].Path >= e.Path {
			return nil, fmt.Errorf("%w: its entry %q is not valid", ErrCorrupt, e.Path)
		}
	}
	return x, nil
}

func decodeJSON(text []byte, into any) error {
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return nil
}
