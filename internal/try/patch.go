package try

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/treesync"
)

// patch has been applied to copies of the files that it touches. That is done by the
// user's git, as --apply is, so what is tested is what would be applied, and an image needs no git.
type patch struct {
	text  []byte
	strip int
	// rejection is why it does not apply, if it does not.
	rejection string

	dir               string // of the copies
	paths, gone, kept []string
}

func (p *patch) remove() { _ = os.RemoveAll(p.dir) }

// git applies a patch as if outside any repository, so that its paths are relative to dir.
// git itself refuses those that lead out of dir, through a link, or into .git.
func (p *patch) git(ctx context.Context, dir string, args ...string) (out, refusal string, err error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", append([]string{"apply", "--whitespace=nowarn", fmt.Sprint("-p", p.strip)}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = dir, append(os.Environ(), "GIT_DIR="+os.DevNull), bytes.NewReader(p.text), &stdout, &stderr
	err = cmd.Run()
	if _, refused := errors.AsType[*exec.ExitError](err); refused && ctx.Err() == nil {
		lines := strings.Split(strings.TrimSpace(stderr.String()), "\n")
		return "", fmt.Sprintf("git: %.200s", strings.TrimPrefix(lines[len(lines)-1], "error: ")), nil
	}
	if err != nil {
		err = fmt.Errorf("--patch needs git on this machine: %w", err)
	}
	return stdout.String(), "", err
}

// findPaths reads the patch both ways, for the old names of what it renames.
func (p *patch) findPaths(ctx context.Context, dir string) (err error) {
	p.paths = nil
	for _, direction := range []string{"--no-reverse", "--reverse"} {
		var out string
		if out, p.rejection, err = p.git(ctx, dir, "--numstat", "-z", direction); err != nil || p.rejection != "" {
			return err
		}
		for record := range strings.SplitSeq(out, "\x00") {
			if fields := strings.SplitN(record, "\t", 3); len(fields) == 3 {
				p.paths = append(p.paths, fields[2])
			}
		}
	}
	slices.Sort(p.paths)
	p.paths = slices.Compact(p.paths)
	return nil
}

func readPatch(name string) (_ []byte, err error) {
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	text, err := io.ReadAll(io.LimitReader(file, api.MaxPatchBytes+1))
	if len(text) > api.MaxPatchBytes {
		return nil, fmt.Errorf("%s is over the limit of %d bytes", name, api.MaxPatchBytes)
	}
	if len(text) > 0 && text[len(text)-1] != '\n' { // as after a copy and paste
		text = append(text, '\n')
	}
	return text, err
}

// loadPatch returns one that must be removed.
func (t *Trial) loadPatch(ctx context.Context, name string) (_ *patch, err error) {
	p := &patch{strip: 1}
	if p.text, err = readPatch(name); err != nil {
		return nil, err
	}
	if p.dir, err = os.MkdirTemp("", "mayfly-patch-"); err != nil {
		return nil, err
	}
	if err = t.stage(ctx, p); err != nil {
		p.remove()
	}
	return p, err
}

// locate finds a patch's paths, and what they are relative to. In a repository's subdirectory
// git diff gives them from the top, but with --relative, or in a copy of the directory, it does not.
func (t *Trial) locate(ctx context.Context, p *patch) error {
	if err := p.findPaths(ctx, p.dir); err != nil || p.rejection != "" {
		return err
	}
	out, _ := exec.CommandContext(ctx, "git", "-C", t.Dir, "rev-parse", "--show-prefix").Output()
	prefix := strings.TrimSuffix(string(out), "\n")
	if prefix == "" {
		return nil
	}
	depth := strings.Count(prefix, "/")
	fits := func(dir string) bool {
		_, refusal, _ := p.git(ctx, dir, "--check")
		return refusal == ""
	}
	fromTop := fits(filepath.Join(t.Dir, strings.Repeat("../", depth)))
	if i := slices.IndexFunc(p.paths, func(name string) bool { return !strings.HasPrefix(name, prefix) }); i >= 0 {
		if fromTop && gitHeader.Match(p.text) { // git takes only a plain diff as relative
			p.rejection = fmt.Sprintf("%.200q, from the top of the repository, is outside this directory", p.paths[i])
		}
		return nil
	}
	if !fromTop && t.files[path.Clean(prefix)].Kind == treesync.Dir && fits(t.Dir) {
		return nil
	}
	p.strip += depth
	return p.findPaths(ctx, p.dir)
}

var gitHeader = regexp.MustCompile(`(?m)^diff --git `)

func (t *Trial) stage(ctx context.Context, p *patch) (err error) {
	if err = t.locate(ctx, p); err != nil || p.rejection != "" {
		return err
	}
	var had []string
	for _, name := range p.paths {
		if e := t.files[name]; e.Kind == treesync.File || e.Kind == treesync.Link {
			if had = append(had, name); err == nil {
				err = copyEntry(filepath.Join(t.Dir, name), filepath.Join(p.dir, name), e)
			}
		}
	}
	if err != nil {
		return err
	}
	// Against the tree itself too, where it may meet a file that is ignored, or a link.
	if _, p.rejection, err = p.git(ctx, t.Dir, "--check"); err == nil && p.rejection == "" {
		_, p.rejection, err = p.git(ctx, p.dir)
	}
	if err != nil || p.rejection != "" {
		return err
	}
	err = filepath.WalkDir(p.dir, func(name string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			p.kept = append(p.kept, filepath.ToSlash(name[len(p.dir)+1:]))
		}
		return err
	})
	slices.Sort(p.kept)
	for _, name := range p.paths {
		_, stays := slices.BinarySearch(p.kept, name)
		if (!stays && slices.Contains(had, name)) || (stays && t.files[name].Kind == treesync.Dir) {
			p.gone = append(p.gone, name)
		}
	}
	return err
}

func copyEntry(from, to string, e treesync.Entry) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	if e.Kind == treesync.Link {
		return os.Symlink(e.Text, to)
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, data, e.Mode)
}

// ApplyFirst applies the first patch that passed, if any did, to the working tree: all of it or none.
func (r *Report) ApplyFirst(ctx context.Context) error {
	for _, result := range r.Results {
		if result.Outcome == Passed && result.patch != nil {
			_, refusal, err := result.patch.git(context.WithoutCancel(ctx), r.dir)
			if refusal != "" {
				return fmt.Errorf("%s passed, but no longer applies (%s); nothing was changed", result.Patch, refusal)
			}
			if err == nil {
				r.Applied = result.Patch
			}
			return err
		}
	}
	return nil
}
