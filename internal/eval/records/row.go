package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Record is the text of an object or an array, on one line. It may not be valid JSON.
type Record struct {
	Line int
	Text []byte
}

// IsArray reports whether it is not an object.
func (r Record) IsArray() bool { return r.Text[0] == '[' }

// Field is a member of an object, with its value as it was written.
type Field struct {
	Name  string
	Value json.RawMessage
}

// Row is an object, with its fields in order.
type Row []Field

// Row parses an object.
func (r Record) Row() (row Row, err error) {
	if r.IsArray() {
		return nil, errors.New("found an array where an object should be")
	}
	strict := r.Text
	if !json.Valid(strict) {
		strict = maskNonFinite(strict)
		if err := json.Unmarshal(strict, new(struct{})); err != nil {
			return nil, fmt.Errorf("%w; %s", err, remedy)
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(strict))
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	for decoder.More() {
		name, err := decoder.Token()
		f := Field{Name: fmt.Sprint(name)}
		if err := errors.Join(err, decoder.Decode(&f.Value)); err != nil {
			return nil, err
		}
		end := int(decoder.InputOffset())
		copy(f.Value, r.Text[end-len(f.Value):end])
		row = append(row, f)
	}
	return row, nil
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

// Raw returns a field's value, or nil if it is absent, null or NaN, as a table's empty cell is.
func (r Row) Raw(name string) json.RawMessage {
	if at := slices.IndexFunc(r, func(f Field) bool { return f.Name == name }); at >= 0 && string(r[at].Value) != "null" && string(r[at].Value) != "NaN" {
		return r[at].Value
	}
	return nil
}

// Has reports whether all of these fields have a value.
func (r Row) Has(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return r.Raw(name) == nil })
}

// First returns the first of these names that has a value, or else the first.
func (r Row) First(names ...string) string {
	return names[max(0, slices.IndexFunc(names, func(name string) bool { return r.Has(name) }))]
}

// Names describes the fields, for a message.
func (r Row) Names() string {
	var names []string
	for _, f := range r[:min(len(r), 12)] {
		names = append(names, f.Name)
	}
	return fmt.Sprintf("%.40q", names)
}

// Without returns a copy that lacks some fields.
func (r Row) Without(names ...string) Row {
	return slices.DeleteFunc(slices.Clone(r), func(f Field) bool { return slices.Contains(names, f.Name) })
}

// With returns a copy with one more field, whose value must be plain data.
func (r Row) With(name string, value any) Row {
	return append(slices.Clip(r), Field{name, Encode(value)})
}

// Encode returns the JSON of plain data.
func Encode(value any) []byte {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSpace(buf.Bytes())
}

// Line returns the object as a line of JSONL, spaced as Python does.
func (r Row) Line() []byte {
	line := []byte{'{'}
	for i, f := range r {
		if i > 0 {
			line = append(line, ", "...)
		}
		line = append(append(append(line, Encode(f.Name)...), ": "...), f.Value...)
	}
	return append(line, "}\n"...)
}

// Reader reads a row's fields, and keeps the first fault.
type Reader struct {
	Row
	Err error
}

// Fail notes a fault, unless there has been one.
func (r *Reader) Fail(format string, args ...any) {
	if r.Err == nil {
		r.Err = fmt.Errorf(format, args...)
	}
}

// Need is Get for a field that the row must have.
func (r *Reader) Need(name, kind string, into any) {
	if at := slices.IndexFunc(r.Row, func(f Field) bool { return f.Name == name }); at < 0 {
		r.Fail("no %q field among %s", name, r.Names())
	} else if !r.Has(name) {
		r.Fail("%q must be %s, not %s", name, kind, r.Row[at].Value)
	}
	r.Get(name, kind, into)
}

// Get decodes a field, if it has a value. kind is what that must be, as in "a string".
func (r *Reader) Get(name, kind string, into any) {
	if len(r.Row)-len(r.Without(name)) > 1 {
		r.Fail("%q appears twice; keep one", name)
	}
	if value := r.Raw(name); value != nil && json.Unmarshal(value, into) != nil {
		r.Fail("%q must be %s, not %.40s", name, kind, value)
	}
}

// Text returns a string that the row must have.
func (r *Reader) Text(name string) (text string) {
	r.Need(name, "a string", &text)
	return text
}

// Optional returns a string that the row may have, under any of these names.
func (r *Reader) Optional(names ...string) (text string) {
	r.Get(r.First(names...), "a string", &text)
	return text
}

var wholeNumber = regexp.MustCompile(`^\d+(\.0+)?$`)

// ID returns the task that a row is of or for. A number is taken as its digits.
func (r *Reader) ID() string {
	name := r.First("task_id", "problem_id", "question_id", "name", "id")
	if value := r.Raw(name); wholeNumber.Match(value) {
		r.Get(name, "a number", new(json.Number))
		digits, _, _ := strings.Cut(string(value), ".")
		return digits
	}
	return r.Text(name)
}

// Label returns a field's value as it would be shown in a table.
func (r Row) Label(name string) (label string) {
	if value := r.Raw(name); json.Unmarshal(value, &label) != nil {
		return string(value)
	}
	return label
}
