//go:build linux

package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSchemathesisFindsNoServerError(t *testing.T) {
	t.Parallel()
	s := clientServer(t)
	t.Log(runClient(t, s, t.TempDir(), tool("python/bin/pytest"), "-qs", "-p", "no:cacheprovider", inRepository(t, "test/fuzz")))
	if log := s.Log(); strings.Contains(log, "request failed") || strings.Contains(log, "panic") {
		t.Errorf("the server's log:\n%s", log)
	}
	leftNothing(t, s)
	// An upload that nothing uses is kept for an hour.
	unused, _ := fs.Glob(os.DirFS(s.DataDir()), "uploads/*")
	for _, name := range unused {
		check(t, os.Remove(filepath.Join(s.DataDir(), name)))
	}
}
