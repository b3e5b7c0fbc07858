package records

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

const (
	remedy = "put one whole JSON object on each line, or all of them in one array"
	bom    = "\ufeff"
)

var (
	errEnd      = errors.New("no more records")
	errEncoding = errors.New("this is not UTF-8 text; save the file as UTF-8")
)

// splitter finds where each record ends. The standard decoder cannot: it refuses the NaN
// that Python writes, and does not count lines.
type splitter struct {
	in      *bufio.Reader
	failure error // of reading
	total   int64

	line, began int // now, and at the start of the last record
	item        int // how many of an array's have begun
	inArray     bool
	needsComma  bool
	text        []byte
}

func (s *splitter) place() string {
	if s.inArray && s.item > 0 {
		return fmt.Sprintf("line %d (item %d)", s.began, s.item)
	}
	return fmt.Sprint("line ", s.began)
}

func (s *splitter) read() (b byte, ok bool) {
	b, err := s.in.ReadByte()
	if s.total++; s.total > MaxFileBytes {
		err = fmt.Errorf("it is over the limit of %d GiB; split it", MaxFileBytes>>30)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		s.failure = err
	}
	if b == '\n' {
		s.line++
	}
	return b, err == nil
}

// next returns a record that is valid until the next call.
func (s *splitter) next() (Record, error) {
	for {
		s.began = s.line
		b, ok := s.read()
		switch {
		case !ok && s.inArray:
			return Record{}, errors.New("the file ends before its array does; it may have been cut short")
		case !ok:
			return Record{}, errEnd
		case b == ' ' || b == '\t' || b == '\r' || b == '\n':
		case b == '[' && !s.inArray:
			s.inArray, s.needsComma, s.item = true, false, 0
		case b == ']' && s.inArray:
			s.inArray, s.needsComma = false, false
		case b == ',' && s.needsComma:
			s.needsComma = false
		case (b == '{' || b == '[') && !s.needsComma:
			s.needsComma, s.item = s.inArray, s.item+1
			return s.record(b)
		default:
			_ = s.in.UnreadByte() // it has just been read
			ahead, _ := s.in.Peek(40)
			if !bytes.HasPrefix(ahead, []byte(bom)) { // as where two files were joined
				return Record{}, s.unexpected(ahead)
			}
			_, _ = s.in.Discard(len(bom))
		}
	}
}

func (s *splitter) unexpected(ahead []byte) error {
	found, _, _ := bytes.Cut(ahead, []byte("\n"))
	switch {
	case bytes.IndexByte(ahead, 0) >= 0:
		return errEncoding
	case s.needsComma:
		return fmt.Errorf("found %q where the array needs a comma", found)
	case s.inArray && found[0] == '"':
		return fmt.Errorf("found the string %q; an array must hold objects, or else an array of generations for each task", found)
	}
	return fmt.Errorf("found %q; %s", bytes.TrimSpace(found), remedy)
}

func (s *splitter) record(first byte) (Record, error) {
	s.text = append(s.text[:0], first)
	var inString, escaped bool
	for depth, last := 1, first; depth > 0; {
		b, ok := s.read()
		switch {
		case len(s.text) >= MaxRecordBytes:
			return Record{}, fmt.Errorf("it is over the limit of %d MiB; %s", MaxRecordBytes>>20, remedy)
		case ok && b == 0:
			return Record{}, errEncoding
		case !ok, inString && b == '\n', !inString && b == '{' && last != ':' && last != ',' && last != '[' && s.line > s.began:
			return Record{}, errors.New("unexpected end of the record; " + remedy)
		case escaped:
			escaped = false
		case inString:
			inString, escaped = b != '"', b == '\\'
		case b == '"':
			inString = true
		case b == '{' || b == '[':
			depth++
		case b == '}' || b == ']':
			depth--
		case b == '\r' || b == '\n':
			b = ' ' // so that it can be written on one line
		}
		if s.text = append(s.text, b); b > ' ' {
			last = b
		}
	}
	if !utf8.Valid(s.text) {
		return Record{}, errEncoding
	}
	return Record{Line: s.began, Text: s.text}, nil
}
