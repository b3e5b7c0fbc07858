package mcp

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/chars"
)

// sniffBytes is as much as http.DetectContentType looks at.
const sniffBytes = 512

// span is the part of a file that a model has asked for.
type span struct {
	StartLine int    `json:"start_line,omitempty" jsonschema:"The first line to read, counted from 1"`
	LineCount int    `json:"line_count,omitempty" jsonschema:"The most lines to read"`
	Offset    int64  `json:"offset,omitempty" jsonschema:"In place of start_line: bytes to skip"`
	Encoding  string `json:"encoding,omitempty" jsonschema:"base64 gives the exact bytes of any file, and text reads any file as text. Default: whatever suits the file"`
}

func (s span) check() error {
	switch {
	case s.StartLine < 0 || s.LineCount < 0 || s.Offset < 0:
		return errors.New("start_line, line_count and offset cannot be negative; for the end of a file, use run_command with tail")
	case s.StartLine > 1 && s.Offset > 0:
		return errors.New("give start_line or offset, not both")
	}
	return nil
}

// read holds no more of a file than it may show.
func (s span) read(file io.Reader, size int64) (out content, _ error) {
	r := bufio.NewReaderSize(file, maxReadBytes)
	start, err := r.Peek(sniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch kind := http.DetectContentType(start); {
	case size == 0:
		out.say("[The file is empty.]")
	case s.Encoding != "":
		return s.excerpt(r, size)
	case slices.Contains([]string{"image/png", "image/jpeg", "image/gif"}, kind) && bytes.IndexByte(start, 0) >= 0:
		data, err := io.ReadAll(io.LimitReader(r, maxImageFileBytes+1))
		if err != nil {
			return nil, err
		}
		if err := out.addImage(data, maxImageBytes); err != nil {
			return nil, fmt.Errorf("this %s of %d bytes cannot be shown: %w", kind, size, err)
		}
	case bytes.IndexByte(start, 0) >= 0:
		out.say("[A binary file (%s) of %d bytes. Examine it with run_command or run_code, or set encoding to base64 for its bytes.]", kind, size)
	default:
		return s.excerpt(r, size)
	}
	return out, nil
}

func (s span) excerpt(r *bufio.Reader, size int64) (out content, _ error) {
	from, line, err := s.seek(r)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if from >= size {
		return nil, fmt.Errorf("that is past the end of the file, which has %d bytes and %d line ends", size, line-1)
	}
	exact, room := s.Encoding == api.EncodingBase64, maxReadBytes
	if exact {
		room = base64.StdEncoding.DecodedLen(room)
	}
	data, err := r.Peek(int(min(int64(room), size-from)))
	if err != nil {
		return nil, err
	}
	if !exact {
		if s.Offset > 0 {
			data, from = data[leftOver(data):], from+int64(leftOver(data))
		}
		if from+int64(len(data)) < size {
			data = toBoundary(data)
		}
	}
	data = firstLines(data, s.LineCount)

	if exact {
		out.say("%s", base64.StdEncoding.EncodeToString(data))
	} else if text := legible(string(data)); text != "" {
		if out.say("%s", text); text != string(data) {
			out.say("[Bytes that are not UTF-8 text are shown as \uFFFD. Set encoding to base64 for the exact ones.]")
		}
	}
	last := line + bytes.Count(bytes.TrimSuffix(data, []byte("\n")), []byte("\n"))
	if to := from + int64(len(data)); to < size {
		out.say("[Lines %d to %d; bytes %d to %d of %d. Go on with offset=%d.]", line, last, from, to, size, to)
	} else if from > 0 {
		out.say("[Lines %d to %d; bytes %d to %d, the end of the file.]", line, last, from, to)
	}
	return out, nil
}

// seek reads up to where the span begins, or to the end if that comes first.
func (s span) seek(r *bufio.Reader) (offset int64, line int, _ error) {
	for line = 1; offset < s.Offset || line < s.StartLine; {
		if _, err := r.Peek(1); err != nil {
			return offset, line, err
		}
		passed, _ := r.Peek(r.Buffered())
		if s.Offset > 0 {
			passed = passed[:min(int64(len(passed)), s.Offset-offset)]
		} else {
			passed = firstLines(passed, s.StartLine-line)
		}
		offset, line = offset+int64(len(passed)), line+bytes.Count(passed, []byte("\n"))
		_, _ = r.Discard(len(passed)) // they are in the buffer
	}
	return offset, line, nil
}

// firstLines takes zero for all.
func firstLines(text []byte, count int) []byte {
	end := 0
	for line := range bytes.Lines(text) {
		if end, count = end+len(line), count-1; count == 0 {
			break
		}
	}
	return text[:end]
}

// toBoundary ends text with a whole line, or with a whole character if it has no line's end.
func toBoundary(text []byte) []byte {
	if end := bytes.LastIndexByte(text, '\n'); end >= 0 {
		return text[:end+1]
	}
	return chars.Whole(text)
}
