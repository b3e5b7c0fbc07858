package secret

import (
	"bytes"
	"path/filepath"
	"testing"
)

func TestAValueOpensOnlyWithItsKeyAndRecord(t *testing.T) {
	load := func(path string) *Box {
		box, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		return box
	}
	dir, value := t.TempDir(), []byte("hunter2")
	sealed := load(filepath.Join(dir, "key")).Seal("sb-1", value)
	if got, err := load(filepath.Join(dir, "key")).Open("sb-1", sealed); err != nil || !bytes.Equal(got, value) || bytes.Contains(sealed, value) {
		t.Fatalf("got %q, %v", got, err)
	}
	if _, err := load(filepath.Join(dir, "key")).Open("sb-2", sealed); err == nil {
		t.Error("it opened for another record")
	}
	if _, err := load(filepath.Join(dir, "other")).Open("sb-1", sealed); err == nil {
		t.Error("it opened with another key")
	}
}
