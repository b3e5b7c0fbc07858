package mcp

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/chars"
)

// capture takes any amount of output, and keeps maxKeptBytes of its two ends.
type capture struct {
	head, tail []byte
	total      int64
}

func captured(text string) *capture {
	c := &capture{}
	_, _ = c.Write([]byte(text))
	return c
}

func (c *capture) Write(p []byte) (int, error) {
	const half = maxKeptBytes / 2
	c.total += int64(len(p))
	n := min(len(p), half-len(c.head))
	c.head, c.tail = append(c.head, p[:n]...), append(c.tail, p[n:]...)
	if len(c.tail) > 2*half {
		c.tail = append(c.tail[:0], c.tail[len(c.tail)-half:]...)
	}
	return len(p), nil
}

// within returns all of the output if that fits limit. Otherwise it returns the two ends,
// cut between characters, around a line that counts the rest and gives advice.
func (c *capture) within(limit int, advice string) (_ string, omitted int64) {
	kept := slices.Concat(c.head, c.tail)
	if c.total <= int64(limit) {
		return string(kept), 0
	}
	head, tail := kept[:limit/2], kept[len(kept)-limit/2:]
	head, tail = chars.Whole(head), tail[leftOver(tail):]
	omitted = c.total - int64(len(head)+len(tail))
	return fmt.Sprintf("%s\n[... %d bytes left out%s ...]\n%s", head, omitted, advice, tail), omitted
}

// leftOver counts the bytes at the start that end a character which began earlier.
func leftOver(text []byte) (n int) {
	for n < utf8.UTFMax-1 && n < len(text) && !utf8.RuneStart(text[n]) {
		n++
	}
	return n
}

// legible puts one U+FFFD for each run of invalid bytes and of control characters that
// are not a terminal's. JSON would spell each of those in six.
func legible(text string) string {
	raw := []byte(text)
	for i, b := range raw {
		if b < ' ' && !strings.ContainsRune("\t\n\r\x1b", rune(b)) {
			raw[i] = 0xff
		}
	}
	return strings.ToValidUTF8(string(raw), "\uFFFD")
}

func shorten(text string, limit int) string {
	short, _ := captured(text).within(limit, "")
	return legible(short)
}

// show bounds output for a model. If that leaves any out, it saves what was kept in the
// sandbox, since the command may not be one that can be run again.
func (c *call) show(ctx context.Context, id string, output *capture) (_ string, omitted int64) {
	var advice string
	if output.total > maxShownBytes {
		ctx, cancel := context.WithTimeout(ctx, saveWait)
		defer cancel()
		path := "/var/tmp/mayfly-output-" + rand.Text()[:12] + ".txt" // so that no user there can put a link in its way
		kept, lost := output.within(maxKeptBytes, "")
		switch _, err := c.Client.Upload(ctx, id, path, strings.NewReader(kept), client.CreateOptions{Mode: 0o600}); {
		case err != nil:
			advice = "; to see it all, send it to a file, and use read_file or grep"
		case lost > 0:
			advice = fmt.Sprintf("; the first and last %d KiB are in %s. To keep it all, send it to a file", maxKeptBytes/2>>10, path)
		default:
			advice = "; use read_file or grep on " + path + ", which has them"
		}
	}
	text, omitted := output.within(maxShownBytes, advice)
	return legible(text), omitted
}

// fit returns as many of the first items as have room in maxListBytes, and how many have not.
func fit[T any](items []T) (shown []T, omitted int) {
	shown = []T{}
	room := maxListBytes
	for _, item := range items {
		if room -= len(asJSON(item)) + 1; room < 0 {
			break
		}
		shown = append(shown, item)
	}
	return shown, len(items) - len(shown)
}
