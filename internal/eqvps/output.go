//go:build linux

package eqvps

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/chars"
)

const (
	// keptBytes of each stream can be read, as with EQVPS.
	keptBytes  = 8 << 20
	pieceBytes = 256 << 10
	keptPieces = keptBytes/pieceBytes + 1 // the last is being filled

	defaultPollBytes = 256 << 10
	maxPollBytes     = 1 << 20
)

// piece is one of the supervisor's files, and the offsets in its stream that it holds.
type piece struct {
	name       string
	start, end int64
}

// stream is what is kept of a task's stdout or stderr, in order.
type stream []piece

func streamOf(name string, files []api.FileInfo) (s stream) {
	for _, file := range files {
		number, ours := strings.CutPrefix(file.Name, name+".")
		if index, err := strconv.ParseUint(number, 10, 32); ours && err == nil {
			start := int64(index) * pieceBytes
			s = append(s, piece{file.Name, start, start + min(max(file.Size, 0), pieceBytes)})
		}
	}
	slices.SortFunc(s, func(a, b piece) int { return cmp.Compare(a.start, b.start) })
	return s[max(0, len(s)-keptPieces):]
}

func (s stream) total() int64 {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1].end
}

// read returns up to limit bytes from offset on, in whole characters but at least one, and
// where they start, which is later if some are no longer kept. fetch gives nil for a
// piece that has gone meanwhile. ended says that the stream will not grow.
func (s stream) read(offset, limit int64, ended bool, fetch func(piece) ([]byte, error)) (text []byte, start int64, err error) {
	if limit == 0 {
		return nil, offset, nil
	}
	start = offset
	for _, p := range s {
		at := start + int64(len(text))
		if p.end <= at {
			continue
		}
		if int64(len(text)) >= limit+2*utf8.UTFMax {
			ended = false // not here
			break
		}
		if p.start > at && len(text) > 0 {
			ended = true // nothing will complete a last character
			break
		}
		data, err := fetch(p)
		if err != nil {
			return nil, 0, err
		}
		from, to := max(at-p.start, 0), min(int64(len(data)), p.end-p.start)
		switch {
		case from >= to && len(text) == 0:
			start = p.end
		case from >= to:
		case len(text) == 0:
			start, text = p.start+from, slices.Clone(data[from:to])
		default:
			text = append(text, data[from:to]...)
		}
	}
	for i := 1; start > offset && i < utf8.UTFMax && len(text) > 0 && !utf8.RuneStart(text[0]); i++ {
		start, text = start+1, text[1:] // the rest of a character that was lost
	}
	if !ended {
		text = chars.Whole(text)
	}
	if int64(len(text)) > limit {
		_, first := utf8.DecodeRune(text)
		text = text[:max(first, len(chars.Whole(text[:limit])))]
	}
	return text, start, nil
}

type pollView struct {
	taskView
	Stdout       string `json:"stdout"`
	StdoutOffset int64  `json:"stdout_offset"`
	StdoutNext   int64  `json:"stdout_next_offset"`
	StdoutTotal  int64  `json:"stdout_total"`
	Stderr       string `json:"stderr"`
	StderrOffset int64  `json:"stderr_offset"`
	StderrNext   int64  `json:"stderr_next_offset"`
	StderrTotal  int64  `json:"stderr_total"`
	// Truncated says that some output is not kept. Done says that there is no more to ask for.
	Truncated bool `json:"truncated"`
	Done      bool `json:"done"`
}

func (c *call) count(name string, fallback int64) (int64, error) {
	n, err := strconv.ParseUint(cmp.Or(c.r.URL.Query().Get(name), fmt.Sprint(fallback)), 10, 53)
	if err != nil {
		return 0, invalid("%s must be a number of bytes, from 0 on", name)
	}
	return int64(n), nil
}

func pollTask(c *call) (any, error) {
	outOffset, outErr := c.count("stdout_offset", 0)
	errOffset, errErr := c.count("stderr_offset", 0)
	limit, limitErr := c.count("max_bytes", defaultPollBytes)
	if err := cmp.Or(outErr, errErr, limitErr); err != nil {
		return nil, err
	}
	// The state comes first, so that all the output of a task that has ended is listed.
	p, err := c.task()
	if err != nil {
		return nil, err
	}
	files, err := c.mayfly.ReadDirPage(c.ctx, c.sandbox.ID, folderOf(p), 0, 4*keptPieces)
	removed := api.ReasonOf(err) == api.ReasonNotFound
	if err != nil && !removed {
		return nil, err
	}
	view := pollView{taskView: viewTask(p), Truncated: removed || p.Output.Bytes > 0, Done: p.LeaderExited}
	fetch := func(wanted piece) ([]byte, error) {
		data, err := c.readFile(folderOf(p) + "/" + wanted.name)
		if api.ReasonOf(err) == api.ReasonNotFound {
			return nil, nil
		}
		return data, err
	}
	read := func(name string, offset int64) (text string, start, next, total int64, err error) {
		s := streamOf(name, files.Data)
		data, start, err := s.read(offset, min(limit, maxPollBytes), p.LeaderExited, fetch)
		next, total = start+int64(len(data)), s.total()
		view.Truncated = view.Truncated || start > offset || (len(s) > 0 && s[0].start > 0)
		view.Done = view.Done && next >= total
		return string(data), start, next, total, err
	}
	view.Stdout, view.StdoutOffset, view.StdoutNext, view.StdoutTotal, outErr = read("stdout", outOffset)
	view.Stderr, view.StderrOffset, view.StderrNext, view.StderrTotal, errErr = read("stderr", errOffset)
	if err = cmp.Or(outErr, errErr); err == nil && p.LeaderExited {
		err = c.noteEnd()
	}
	return view, err
}
