//go:build linux

package server

import (
	"bytes"
	"encoding/json"
	"io"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func TestTextIsNotCountedAsValues(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.SliceOfN(rapid.StringOf(rapid.RuneFrom([]rune(`"\,[{a`))), 1, 9).Draw(t, "texts")
		body, _ := json.Marshal(texts)
		counter := &valueCounter{ReadCloser: io.NopCloser(iotest.OneByteReader(bytes.NewReader(body)))}
		if _, err := io.ReadAll(counter); err != nil || counter.values != len(texts) {
			t.Fatalf("counted %d in %s: %v", counter.values, body, err)
		}
	})
}
