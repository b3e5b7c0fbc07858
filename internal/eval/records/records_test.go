package records

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func gzipped(text string) string {
	var buf bytes.Buffer
	w := gzip.NewWriter(&buf)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return buf.String()
}

// readAll returns the rows of a file, as they would be written again.
func readAll(content string) (lines []string, err error) {
	sum, err := readFrom("file", strings.NewReader(content), func(r Record) error {
		row, err := r.Row()
		lines = append(lines, string(row.Line()))
		return err
	})
	if err == nil && sum != fmt.Sprintf("%x", sha256.Sum256([]byte(content))) {
		err = fmt.Errorf("the sum is %s", sum)
	}
	return lines, err
}

const line = `{"task_id": "t/0", "completion": "\treturn '€]}\"' \r\n"}`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(line + "\r\n" + line)
		return text
	}
	indented := strings.NewReplacer(`{"`, "{\r\n  \"", `, "`, ",\r\n  \"").Replace(line)
	for name, content := range map[string]string{
		"plain": line + "\n" + line + "\n", "no last newline": line + "\n" + line, "CRLF": line + "\r\n" + line + "\r\n", "CR": line + "\r" + line,
		"blank lines": "\n" + line + "\n \t\n" + line + "\n\n", "BOM": bom + line + "\n" + line, "two with BOMs joined": bom + line + "\n" + bom + line,
		"UTF-16": utf16(unicode.LittleEndian), "big-endian": utf16(unicode.BigEndian), "gzip": gzipped(line + "\n" + line),
		"two gzips joined": gzipped(line+"\n") + gzipped(line), "an array": "[" + line + "," + line + "]", "indented": "[\n" + indented + ",\n" + indented + "\n]\n",
		"indented, with no array": indented + "\n" + indented,
	} {
		if got, err := readAll(content); err != nil || strings.Join(got, "") != line+"\n"+line+"\n" {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}

func TestBadFilesNameTheLineAndTheCause(t *testing.T) {
	for content, says := range map[string]string{
		line + "\n{\"task_id\": ":                   "line 2: unexpected end",
		"{\"a\": 1\n" + line:                        "line 1: unexpected end",
		"\n\n{\"a\": \"b\n" + line:                  "line 3: unexpected end",
		line + ",\n" + line:                         `line 1: found ","`,
		"[" + line + ",\n" + line:                   "cut short",
		"[" + line + "\n" + line + "]":              "line 2 (item 1): found",
		"[" + line + ", {1}]":                       "line 1 (item 2): invalid character",
		`["a", "b"]`:                                "an array of generations for each task",
		"task_id,completion\n":                      `line 1: found "task_id,completion"`,
		"{\"a\": \"\xe9\"}":                         "save the file as UTF-8",
		"{\x00\"\x00":                               "save the file as UTF-8",
		"{'a': 1}":                                  "line 1: invalid character",
		gzipped(strings.Repeat(line+"\n", 99))[:70]: "unexpected EOF",
	} {
		if _, err := readAll(content); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%.60q: got %v, want %q", content, err, says)
		}
	}
}

func TestFieldsAreKeptAsWritten(t *testing.T) {
	const row = `{"z": 1.50, "p": NaN, "q": [-Infinity,"\"NaN"], "n": {"big":12345678901234567890}, "c": "\u00e9\ud800"}` + "\n"
	if got, err := readAll(row); err != nil || got[0] != row {
		t.Fatalf("got %s, %v", got, err)
	}
}

func TestADirectoryIsItsFilesInOrder(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{"b.json.gz": gzipped(`{"n": 2}`), "a.json": `{"n": 1}`, "a.results.json.gz": "?", "README": "?", ".hidden.json": "?"} {
		_ = os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)
	}
	var got string
	if _, err := Read(dir, func(r Record) error { got += string(r.Text); return nil }); err != nil || got != `{"n": 1}{"n": 2}` {
		t.Fatalf("got %s, %v", got, err)
	}
}

func TestAnyRowsComeBack(t *testing.T) {
	text := rapid.StringOf(rapid.SampledFrom([]rune("{}[]\",:\\\n\r\x00 aN€\ufeff")))
	value := rapid.OneOf(text.AsAny(), rapid.SliceOf(rapid.MapOf(text, text)).AsAny(), rapid.Int32().AsAny())
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.SliceOf(rapid.MapOf(text, value)).Draw(t, "rows")
		array, _ := json.MarshalIndent(rows, "", rapid.SampledFrom([]string{"", "\t"}).Draw(t, "indent"))
		lines, err := readAll(string(array))
		var got, want any
		_, _ = json.Unmarshal([]byte("["+strings.Join(lines, ",")+"]"), &got), json.Unmarshal(array, &want)
		if err != nil || !reflect.DeepEqual(got, want) || strings.Count(strings.Join(lines, ""), "\n") != len(rows) {
			t.Fatalf("%s came back as %q, %v", array, lines, err)
		}
	})
}

func FuzzWhatIsReadCanBeReadAgain(f *testing.F) {
	for _, seed := range []string{line + "\n" + line, `[{"":[{}],"a":NaN}]`, gzipped(line), "[" + bom} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		if lines, err := readAll(content); err == nil {
			if again, err := readAll(strings.Join(lines, "")); err != nil || !reflect.DeepEqual(again, lines) {
				t.Fatalf("%q came back as %q, %v", lines, again, err)
			}
		}
	})
}
