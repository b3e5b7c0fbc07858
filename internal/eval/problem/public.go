package problem

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

const (
	// MirrorVariable names a URL under which the public sets' files are, in place of their homes.
	MirrorVariable = "MAYFLY_PROBLEMS_URL"

	maxPublicBytes  = 16 << 20
	downloadTimeout = 5 * time.Minute

	humanEvalHome = "https://raw.githubusercontent.com/openai/human-eval/6d43fb980f9fee3c892a914eda09951f772ad10d/data/"
	mbppHome      = "https://raw.githubusercontent.com/google-research/google-research/f82046ba5aabbbb427dbfd38a254d26bff08b533/mbpp/"
)

var public = map[string]struct{ url, sha256 string }{
	"humaneval":      {humanEvalHome + "HumanEval.jsonl.gz", "b796127e635a67f93fb35c04f4cb03cf06f38c8072ee7cee8833d7bee06979ef"},
	"mbpp":           {mbppHome + "mbpp.jsonl", "ccf64ceae9c5403bf50a044cb6d505bfd2a2963ee58338ba268fd65beab92a9f"},
	"mbpp-sanitized": {mbppHome + "sanitized-mbpp.json", "ca95deaa9a01ef0a6f439f88bcf0dd3db3563d22f22aad6cae04ebb9a8d8c8e9"},
}

// IsPublic reports whether name is a public set's, and not a file's.
func IsPublic(name string) bool {
	_, known := public[strings.ToLower(name)]
	info, err := os.Stat(name)
	return known && (err != nil || info.IsDir())
}

// Locate returns a path as it is, and downloads a public set unless the cache has it.
func Locate(ctx context.Context, name string, say func(string)) (string, error) {
	if !IsPublic(name) {
		return name, nil
	}
	set := public[strings.ToLower(name)]
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("there is nowhere to keep %s: %w", name, err)
	}
	file := filepath.Join(cache, "mayfly", "problems", path.Base(set.url))
	isRight := func(content []byte) bool { return fmt.Sprintf("%x", sha256.Sum256(content)) == set.sha256 }
	if content, _ := os.ReadFile(file); isRight(content) {
		return file, nil
	}
	if mirror := os.Getenv(MirrorVariable); mirror != "" {
		set.url = strings.TrimRight(mirror, "/") + "/" + path.Base(set.url)
	}
	say("downloading " + path.Base(file))
	content, err := download(ctx, set.url)
	if err == nil && !isRight(content) {
		err = fmt.Errorf("its SHA-256 is %x, and should be %s", sha256.Sum256(content), set.sha256)
	}
	if err != nil {
		return "", fmt.Errorf("download %s: %w; fetch it another way, and give --problems its path", set.url, err)
	}
	return file, cmp.Or(os.MkdirAll(filepath.Dir(file), 0o755), writeAside(file, content))
}

func writeAside(name string, content []byte) error {
	temp := fmt.Sprintf("%s.%d", name, os.Getpid())
	defer os.Remove(temp)
	if err := os.WriteFile(temp, content, 0o644); err != nil {
		return err
	}
	return os.Rename(temp, name)
}

func download(ctx context.Context, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept-Encoding", "identity")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxPublicBytes))
}
