// Package records reads JSON as people keep it: a value to a line, one array, indented objects or
// a directory of those; gzipped or not; in UTF-8, or in UTF-16 with a byte-order mark.
package records

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on an input file.
const (
	MaxRecordBytes = 256 << 20
	MaxFileBytes   = 64 << 30 // after decompression
)

// Stdin is the path that means standard input.
const Stdin = "-"

var (
	jsonFile = regexp.MustCompile(`^[^.].*\.jsonl?(\.gz)?$`)
	// resultsFile is one that a harness has written among its inputs.
	resultsFile = regexp.MustCompile(`[._]results\.`)
)

// Name is what to call a path in a message.
func Name(path string) string {
	if path == Stdin {
		return "stdin"
	}
	return path
}

// Read calls each for every object or array at the top of a file, or in the array that is. It
// returns the SHA-256 of the bytes, or for a directory that of its files' sums. Errors name the line.
func Read(path string, each func(Record) error) (sum string, _ error) {
	if path == Stdin {
		return readFrom(Name(path), os.Stdin, each)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.IsDir() {
		return readFrom(path, file, each)
	}
	entries, err := os.ReadDir(path)
	sums := sha256.New()
	for _, entry := range entries {
		if name := entry.Name(); err == nil && !entry.IsDir() && jsonFile.MatchString(name) && !resultsFile.MatchString(name) {
			if _, twin := os.Stat(filepath.Join(path, name+".gz")); twin == nil {
				return "", fmt.Errorf("%s has both %s and %[2]s.gz; keep one", path, name)
			}
			sum, err = Read(filepath.Join(path, name), each)
			fmt.Fprintf(sums, "%s  %s\n", sum, name)
		}
	}
	return fmt.Sprintf("%x", sums.Sum(nil)), err
}

func readFrom(name string, file io.Reader, each func(Record) error) (_ string, err error) {
	sum := sha256.New()
	buffered := bufio.NewReader(io.TeeReader(file, sum))
	var source io.Reader = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		if source, err = gzip.NewReader(buffered); err != nil {
			return "", fmt.Errorf("read %s: %w", name, err)
		}
	}
	s := &splitter{in: bufio.NewReaderSize(transform.NewReader(source, unicode.BOMOverride(encoding.Nop.NewDecoder())), 64<<10), line: 1}
	for {
		record, err := s.next()
		if err == nil {
			err = each(record)
		}
		switch _, named := errors.AsType[*fs.PathError](s.failure); {
		case named:
			return "", s.failure
		case s.failure != nil:
			return "", fmt.Errorf("read %s: %w", name, s.failure)
		case errors.Is(err, errEnd):
			return fmt.Sprintf("%x", sum.Sum(nil)), nil
		case err != nil:
			return "", fmt.Errorf("%s, %s: %w", name, s.place(), err)
		}
	}
}
