package dockerfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/mayfly-vm/mayfly/internal/tarball"
)

const ignoreFile = ".dockerignore"

// PackContext writes a build's context as a tar archive, without what its .dockerignore names.
// As with Docker, one that is named for the Dockerfile, such as Dockerfile.dockerignore, wins.
func PackContext(w io.Writer, dir, dockerfile string) error {
	name := dockerfile + ignoreFile
	_, err := os.Stat(name)
	own := dockerfile != "" && !errors.Is(err, fs.ErrNotExist)
	if !own {
		name = filepath.Join(dir, ignoreFile)
	}
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return tarball.Pack(w, dir)
	} else if err != nil {
		return err
	}
	defer file.Close()
	patterns, err := ignorefile.ReadAll(file)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if own { // or the builder would apply it as well
		patterns = append(patterns, ignoreFile)
	}
	matcher, err := patternmatcher.New(patterns)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return tarball.PackSome(w, dir, func(path string, isDir bool) (bool, error) {
		ignored, err := matcher.MatchesOrParentMatches(path)
		if err != nil {
			return false, fmt.Errorf("%s: %w", name, err)
		}
		if ignored && isDir && !slices.ContainsFunc(matcher.Patterns(), func(p *patternmatcher.Pattern) bool { return mayRestore(p, path) }) {
			return false, fs.SkipDir
		}
		return !ignored, nil
	})
}

// mayRestore reports whether a pattern could bring back something inside an ignored directory.
func mayRestore(p *patternmatcher.Pattern, dir string) bool {
	if !p.Exclusion() {
		return false
	}
	parts := strings.Split(filepath.ToSlash(p.String()), "/")
	for i, name := range strings.Split(dir, "/") {
		if i == len(parts) {
			return false
		}
		if strings.Contains(parts[i], "**") || strings.Contains(parts[i], "[") { // either can match a slash
			return true
		}
		if match, _ := filepath.Match(parts[i], name); !match {
			return false
		}
	}
	return true
}
