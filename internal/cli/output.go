package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/mayfly-vm/mayfly/api"
)

// format is how a verb prints its result.
type format struct{ json bool }

func addFormat(cmd *cobra.Command) *format {
	f := new(format)
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON")
	return f
}

// addOutput adds --json, and CreateOS's spelling of it.
func addOutput(cmd *cobra.Command) *format {
	f := addFormat(cmd)
	cmd.Flags().FuncP("output", "o", "the `format`: text, or json, which is the same as --json", func(value string) error {
		if f.json = value == "json"; !f.json && value != "text" {
			return errors.New("it must be json or text")
		}
		return nil
	})
	return f
}

// print writes value as JSON, or has text fill a table.
func (f *format) print(value any, text func(*table)) error {
	if f.json {
		return writeJSON(os.Stdout, value)
	}
	t := &table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	text(t)
	return t.w.Flush()
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

type table struct{ w *tabwriter.Writer }

func (t *table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace(printable(fmt.Sprint(cell)))
	}
	fmt.Fprintln(t.w, strings.Join(texts, "\t"))
}

// fields prints names and values, leaving out the empty ones.
func (t *table) fields(lines [][2]string) {
	for _, line := range lines {
		if line[1] != "" {
			t.row(line[0], line[1])
		}
	}
}

// printIDs prints a list as JSON, or as one id to a line.
func printIDs[T any](f *format, all []T, idOf func(T) string) error {
	return f.print(all, func(t *table) {
		for _, one := range all {
			t.row(idOf(one))
		}
	})
}

func counted(n int, noun string) string { return english.Plural(n, noun, "") }

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// printable spells out what a terminal would act on, in text that may come from a sandbox.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

var colour = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

func withoutColour(text string) string { return colour.ReplaceAllString(text, "") }

// plainText is printable for a log, whose programs may have thought that they had a terminal.
func plainText(text string) string { return printable(withoutColour(text)) }

func pairs(m map[string]string) string {
	var list []string
	for _, key := range slices.Sorted(maps.Keys(m)) {
		list = append(list, key+"="+m[key])
	}
	return strings.Join(list, ",")
}

func warn(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "mayfly:", printable(fmt.Sprintf(format, args...)))
}

// statusLine shows what is being waited for: in place on a terminal, and
// otherwise as a line for each change.
type statusLine struct {
	out      *os.File
	terminal bool

	mu    sync.Mutex
	last  string
	since time.Time
}

func newStatusLine(out *os.File) *statusLine {
	return &statusLine{out: out, terminal: term.IsTerminal(int(out.Fd()))}
}

func (s *statusLine) show(status string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last == "" {
		s.since = time.Now()
	}
	if s.terminal {
		line := []rune(fmt.Sprintf("[%v] %s", time.Since(s.since).Round(time.Second), printable(status)))
		if width, _, err := term.GetSize(int(s.out.Fd())); err == nil && width > 1 {
			line = line[:min(len(line), width-1)]
		}
		fmt.Fprintf(s.out, "\r\x1b[K%s", string(line))
	} else if status != s.last {
		fmt.Fprintln(s.out, "mayfly:", printable(status))
	}
	s.last = status
}

func (s *statusLine) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.terminal && s.last != "" {
		fmt.Fprint(s.out, "\r\x1b[K")
	}
	s.last = ""
}

func localTime(t *api.Time) string {
	if t == nil {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

func either(condition bool, ifSo, ifNot string) string {
	if condition {
		return ifSo
	}
	return ifNot
}
