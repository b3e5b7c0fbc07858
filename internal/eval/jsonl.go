// Package eval scores files of model-written samples through the judge.
package eval

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on an input file.
const (
	MaxLineBytes = 64 << 20
	MaxFileBytes = 4 << 30 // after decompression
)

// field is a member of a JSON object, with its value as it was written.
type field struct {
	name  string
	value json.RawMessage
}

// row is one line of a file: an object, with its fields in order.
type row struct {
	line   int
	fields []field
}

// readRows calls each for every line of a JSONL file that is not blank. The file
// may be gzipped, and may begin with a byte-order mark. Errors name the line.
func readRows(path string, each func(row) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	buffered := bufio.NewReader(file)
	var source io.Reader = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		if source, err = gzip.NewReader(buffered); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	lines := bufio.NewScanner(transform.NewReader(source, unicode.BOMOverride(encoding.Nop.NewDecoder())))
	lines.Buffer(nil, MaxLineBytes)
	r, total := row{}, int64(0)
	for lines.Scan() {
		r.line++
		if total += int64(len(lines.Bytes())) + 1; total > MaxFileBytes {
			return fmt.Errorf("%s is over the limit of %d GiB; split it", path, MaxFileBytes>>30)
		}
		text := bytes.TrimSpace(lines.Bytes())
		if len(text) == 0 {
			continue
		}
		if r.fields, err = parseObject(text); err == nil {
			err = each(r)
		}
		if err != nil && lines.Err() == nil { // else the line was only cut short by that
			return fmt.Errorf("%s, line %d: %w", path, r.line, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%s, line %d: it is over the limit of %d MiB; put one object on each line", path, r.line+1, MaxLineBytes>>20)
	}
	if _, named := errors.AsType[*fs.PathError](lines.Err()); lines.Err() != nil && !named {
		return fmt.Errorf("read %s: %w", path, lines.Err())
	}
	return lines.Err()
}

func parseObject(text []byte) (fields []field, err error) {
	const remedy = "each line must be one whole JSON object"
	switch {
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return nil, errors.New("this is not UTF-8 text; save the file as UTF-8")
	case text[0] == '[':
		return nil, errors.New("this is a JSON array; " + remedy + ", which `jq -c '.[]'` gives")
	case text[0] != '{':
		return nil, fmt.Errorf("found %.40q; %s", text, remedy)
	}
	strict := text
	if !json.Valid(strict) {
		strict = maskNonFinite(text)
		if err := json.Unmarshal(strict, new(struct{})); err != nil {
			return nil, fmt.Errorf("%w; %s, with no comma after it, ended by LF or CRLF", err, remedy)
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(strict))
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	for decoder.More() {
		name, err := decoder.Token()
		f := field{name: fmt.Sprint(name)}
		if err := errors.Join(err, decoder.Decode(&f.value)); err != nil {
			return nil, err
		}
		end := int(decoder.InputOffset())
		copy(f.value, text[end-len(f.value):end])
		fields = append(fields, f)
	}
	return fields, nil
}

var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// maskNonFinite puts an empty array of the same length in place of each NaN and
// Infinity, which Python writes although JSON has neither.
func maskNonFinite(text []byte) []byte {
	return stringOrNonFinite.ReplaceAllFunc(text, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return fmt.Appendf(nil, "[%*s]", len(match)-2, "")
	})
}

// get returns the value of a field that the row must have once.
func (r row) get(name string) (json.RawMessage, error) {
	named := func(f field) bool { return f.name == name }
	at := slices.IndexFunc(r.fields, named)
	if at < 0 {
		var names []string
		for _, f := range r.fields[:min(len(r.fields), 12)] {
			names = append(names, f.name)
		}
		return nil, fmt.Errorf("no %q field among %.40q", name, names)
	}
	if slices.ContainsFunc(r.fields[at+1:], named) {
		return nil, fmt.Errorf("%q appears twice; keep one", name)
	}
	return r.fields[at].value, nil
}

func (r row) text(name string) (text string, err error) {
	value, err := r.get(name)
	if err == nil && (value[0] != '"' || json.Unmarshal(value, &text) != nil) {
		err = fmt.Errorf("%q must be a string, not %.40s", name, value)
	}
	return text, err
}

// taskID takes a number as its digits.
func (r row) taskID() (string, error) {
	if value, err := r.get("task_id"); err == nil && value[0] >= '0' && value[0] <= '9' {
		return string(value), nil
	}
	return r.text("task_id")
}
