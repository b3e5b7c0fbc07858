package mcp

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/api"
)

// readSpan describes an image by its type, and an error by its text.
func readSpan(s span, file string) (blocks []string) {
	out, err := s.read(iotest.HalfReader(strings.NewReader(file)), int64(len(file)))
	if err != nil {
		return []string{err.Error()}
	}
	for _, block := range out {
		if text, ok := block.(*sdk.TextContent); ok {
			blocks = append(blocks, text.Text)
		} else {
			blocks = append(blocks, block.(*sdk.ImageContent).MIMEType)
		}
	}
	return blocks
}

func TestFollowingTheNotesReadsAWholeFile(t *testing.T) {
	goOn := regexp.MustCompile(`Go on with offset=(\d+)`)
	rapid.Check(t, func(t *rapid.T) {
		unit := anyText.Draw(t, "unit") + "€"
		file := strings.Repeat(unit, rapid.IntRange(1, 3*maxReadBytes/len(unit)+1).Draw(t, "repeats"))
		s := span{Encoding: rapid.SampledFrom([]string{"", api.EncodingBase64}).Draw(t, "encoding")}
		var got []byte
		for {
			blocks := readSpan(s, file)
			piece := []byte(blocks[0])
			if len(piece) > maxReadBytes {
				t.Fatalf("a piece has %d bytes", len(piece))
			}
			if s.Encoding != "" {
				piece, _ = base64.StdEncoding.DecodeString(blocks[0])
			}
			got = append(got, piece...)
			next := goOn.FindStringSubmatch(blocks[len(blocks)-1])
			if next == nil {
				break
			}
			s.Offset, _ = strconv.ParseInt(next[1], 10, 64)
		}
		if string(got) != file {
			t.Fatalf("got %d bytes of %d, or other ones", len(got), len(file))
		}
	})
}

func TestLinesAreReadByNumber(t *testing.T) {
	var lines []string
	for i := range 20_000 {
		lines = append(lines, fmt.Sprintln("é", i+1))
	}
	file := strings.Join(lines, "")
	rapid.Check(t, func(t *rapid.T) {
		first, count := rapid.IntRange(1, len(lines)).Draw(t, "first"), rapid.IntRange(1, 500).Draw(t, "count")
		last := min(first+count-1, len(lines))
		got := readSpan(span{StartLine: first, LineCount: count}, file)
		if got[0] != strings.Join(lines[first-1:last], "") || !strings.HasPrefix(got[1], fmt.Sprintf("[Lines %d to %d;", first, last)) {
			t.Fatalf("got %.200q", got)
		}
	})
}

func TestOddFiles(t *testing.T) {
	picture := func(width int, encode func(io.Writer, image.Image) error) string {
		var data bytes.Buffer
		if err := encode(&data, image.NewGray(image.Rect(0, 0, width, 2))); err != nil {
			t.Fatal(err)
		}
		return data.String()
	}
	small := picture(2, png.Encode)
	for _, c := range []struct {
		span
		file string
		want []string // the start of each block
	}{
		{span{}, "", []string{"[The file is empty.]"}},
		{span{}, strings.Repeat("x", maxReadBytes), []string{strings.Repeat("x", maxReadBytes)}},
		{span{}, strings.Repeat("x", maxReadBytes+1), []string{"x", "[Lines 1 to 1; bytes 0 to 32768 of 32769."}},
		{span{}, "caf\xe9\n", []string{"caf\uFFFD\n", "[Bytes that are not UTF-8"}},
		{span{}, "\x7fELF\x00", []string{"[A binary file (application/octet-stream) of 5 bytes."}},
		{span{Encoding: api.EncodingText}, "a\x00b", []string{"a\uFFFDb", "[Bytes"}},
		{span{}, "GIF89a is a format", []string{"GIF89a is"}},
		{span{Offset: 1}, "€x", []string{"x", "[Lines 1 to 1; bytes 3 to 4, the end"}},
		{span{Offset: 9}, "a\nb\n", []string{"that is past the end of the file, which has 4 bytes and 2 line ends"}},
		{span{StartLine: 3}, "a\nb\n", []string{"that is past the end"}},
		{span{}, small, []string{"image/png"}},
		{span{}, picture(2, func(w io.Writer, m image.Image) error { return jpeg.Encode(w, m, nil) }), []string{"image/jpeg"}},
		{span{}, picture(2, func(w io.Writer, m image.Image) error { return gif.Encode(w, m, nil) }), []string{"image/gif"}},
		{span{}, small[:50], []string{"this image/png of 50 bytes cannot be shown: it is damaged"}},
		{span{}, picture(maxImageSide+1, png.Encode), []string{"image/jpeg", "[That is a JPEG copy, 2000 by 1, of an image of 2001 by 2.]"}},
		{span{}, "GIF89a\xff\xff\xff\xff\x00\x00\x00", []string{"this image/gif of 13 bytes cannot be shown: it is 65535 by 65535"}},
		{span{}, small + strings.Repeat(" ", maxImageFileBytes), []string{"this image/png"}},
	} {
		if got := readSpan(c.span, c.file); !slices.EqualFunc(got, c.want, strings.HasPrefix) {
			t.Errorf("%+v of %.20q: got %.100q, want %.100q", c.span, c.file, got, c.want)
		}
	}
}

func TestABrokenDownloadIsAnError(t *testing.T) {
	broken := io.MultiReader(strings.NewReader(strings.Repeat("x", 1000)), iotest.ErrReader(io.ErrUnexpectedEOF))
	if out, err := (span{}).read(broken, 2000); err == nil {
		t.Errorf("got %v", out)
	}
}
