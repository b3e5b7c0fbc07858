package treesync

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/mayfly-vm/mayfly/internal/tarball"
)

const (
	// maxRounds bounds a pass over files that keep changing.
	maxRounds = 8
	// DefaultSettle is a Config's Settle.
	DefaultSettle = 500 * time.Millisecond
)

// Config describes a pair of directories.
type Config struct {
	// Dir is the local one, and is created.
	Dir string
	// Peer names the other, for as long as it lasts.
	Peer string
	// Send makes one request of the Server that is kept for an id.
	Send func(ctx context.Context, id string, request io.Reader) (io.ReadCloser, error)
	// StateDir keeps what the two last agreed on. Reset forgets that.
	StateDir string
	Reset    bool
	// Exclude has more patterns, as in .gitignore.
	Exclude []string
	// Settle is how long the sandbox must have deleted nothing before its deletions are
	// followed, so that an `rm -r` is judged as a whole.
	Settle time.Duration
}

// Report says what one pass did.
type Report struct {
	Sent         int `json:"sent"`
	Received     int `json:"received"`
	DeletedHere  int `json:"deleted_here"`
	DeletedThere int `json:"deleted_in_sandbox"`
	// Deleted lists the local files that were.
	Deleted []string `json:"deleted,omitempty"`
	// RestoredThere and RestoredHere count files whose deletion was undone, and not followed.
	RestoredThere int `json:"restored_in_sandbox,omitempty"`
	RestoredHere  int `json:"restored_here,omitempty"`
	// WentBack says that the sandbox was rolled back or booted afresh, so nothing was overwritten.
	WentBack bool `json:"went_back,omitempty"`
	// Conflicts has, for each path that both sides changed, where the sandbox's version is.
	Conflicts map[string]string `json:"conflicts"`
	// Failed has the reason for each path that could not be synced.
	Failed map[string]string `json:"failed"`
	// Held lists paths that stay ignored, though the sandbox has changed .gitignore.
	Held []string `json:"held,omitempty"`
}

// Session syncs one pair of directories.
type Session struct {
	config Config
	state
	local   *tree
	file    string
	lock    *flock.Flock
	unsaved bool
	report  Report
	held    map[string]bool // in this pass
}

// Open begins or continues a session, which must be closed.
func Open(config Config) (*Session, error) {
	if tarball.InGit(config.Dir) {
		return nil, fmt.Errorf("%s is inside .git, where nothing from a sandbox is written", config.Dir)
	}
	if info, err := os.Stat(config.Dir); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory; push and pull copy single files", config.Dir)
	}
	if err := errors.Join(os.MkdirAll(config.Dir, 0o777), os.MkdirAll(config.StateDir, 0o700)); err != nil {
		return nil, err
	}
	dir, dirErr := realPath(config.Dir)
	stateDir, stateErr := realPath(config.StateDir)
	if err := errors.Join(dirErr, stateErr); err != nil {
		return nil, err
	}
	if inside, err := filepath.Rel(dir, stateDir); err == nil && filepath.IsLocal(inside) {
		config.Exclude = append(slices.Clip(config.Exclude), "/"+filepath.ToSlash(inside))
	}
	name := sha256.Sum256([]byte(dir + "\x00" + config.Peer))
	s := &Session{config: config, state: newState(), local: newTree(dir, rulesAround(dir, config.Exclude)), file: filepath.Join(stateDir, fmt.Sprintf("%x", name[:16]))}
	s.lock = flock.New(s.file + ".lock")
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("another sync of %s with that directory is running", config.Dir)
	}
	if s.unsaved = config.Reset; !config.Reset {
		s.state, s.local.earlier = loadState(s.file)
	}
	forgetOld(stateDir, s.file)
	return s, nil
}

// stateLife is how long the state of a pair that is not synced again is kept.
const stateLife = 90 * 24 * time.Hour

func forgetOld(dir, but string) {
	_ = os.Chtimes(but, time.Time{}, time.Now())
	locks, _ := filepath.Glob(filepath.Join(dir, "*.lock"))
	for _, lock := range locks {
		file := lock[:len(lock)-len(".lock")]
		if info, err := os.Stat(file); err == nil && time.Since(info.ModTime()) > stateLife {
			_, _ = os.Remove(file), os.Remove(lock)
		}
	}
}

// Close lets another session begin.
func (s *Session) Close() error { return s.lock.Close() }

// Sync makes one pass. Its report holds even if it fails.
func (s *Session) Sync(ctx context.Context) (Report, error) {
	s.report, s.held = Report{Conflicts: map[string]string{}, Failed: map[string]string{}}, map[string]bool{}
	if err := s.local.open(); err != nil {
		return s.report, err
	}
	defer s.local.close()
	err := s.pass(ctx)
	if s.unsaved {
		err = errors.Join(err, s.save(s.file, s.local))
		s.unsaved = false
	}
	return s.report, err
}

func (s *Session) scan() error {
	if err := s.local.refresh(); err != nil {
		return fmt.Errorf("read %s: %w", s.config.Dir, err)
	}
	s.unsaved = s.unsaved || len(s.local.changed) > 0
	clear(s.local.changed)
	s.guards.prune(s.local)
	return nil
}

func (s *Session) pass(ctx context.Context) error {
	if err := s.scan(); err != nil {
		return err
	}
	_, err := s.round(ctx, [2][]op{})
	if err == nil && s.report.WentBack { // which the sandbox must learn has been heard
		_, err = s.round(ctx, [2][]op{})
	}
	if err != nil {
		return err
	}
	for round := 0; ; round++ {
		ops, err := s.plan(ctx)
		if err != nil {
			return err
		}
		if len(ops[here])+len(ops[there]) == 0 || round == maxRounds {
			s.conclude(slices.Concat(ops[:]...))
			return nil
		}
		found, err := s.guards.before(ops[here], s.local)
		if found {
			err = s.save(s.file, s.local)
		}
		if err != nil {
			return err
		}
		stale, err := s.round(ctx, ops)
		if err == nil && (len(ops[here]) > 0 || stale) {
			err = s.scan()
		}
		if err != nil {
			return err
		}
	}
}

func (s *Session) plan(ctx context.Context) ([2][]op, error) {
	for quiet := s.config.Settle == 0; ; {
		p := &planner{sides: [2]Listing{s.local.entries, s.remote}, base: s.base, leftAlone: s.leftAlone()}
		if p.plan(); !quiet && len(p.removals(here)) > 0 && !p.wiped(there) {
			select {
			case <-time.After(s.config.Settle):
			case <-ctx.Done():
			}
			before := p.removals(here)
			if _, err := s.round(ctx, [2][]op{}); err != nil {
				return [2][]op{}, err
			}
			p.plan()
			quiet = len(p.removals(here)) <= len(before)
			continue
		}
		if p.wiped(there) {
			s.report.RestoredThere += p.restore(there)
		}
		if p.wiped(here) {
			s.report.RestoredHere += p.restore(here)
		}
		for side, ops := range p.ops {
			p.ops[side] = slices.DeleteFunc(ops, func(o op) bool { return s.hasFailed(o.path) })
		}
		return p.ops, nil
	}
}

// hasFailed reports whether a path, or a directory above it, has been given up for this pass.
func (s *Session) hasFailed(path string) bool {
	for ; path != "" && len(s.report.Failed) > 0; path, _ = split(path) {
		if s.report.Failed[path] != "" {
			return true
		}
	}
	return false
}

// leftAlone returns a planner's function of that name.
func (s *Session) leftAlone() func(path string) bool {
	guarded := s.guards.judge(s.local)
	return func(path string) bool {
		mine, theirs := s.local.entries[path].Kind, s.remote[path].Kind
		if mine == None && s.local.ignores(path, theirs == Dir) {
			return true
		}
		if guarded(path, mine == Dir || theirs == Dir) || (mine != None && guarded(path, mine == Dir)) {
			s.held[path] = true
		}
		return s.held[path]
	}
}

func (s *Session) conclude(left []op) {
	for _, o := range left {
		s.report.Failed[o.path] = errStale.Error()
	}
	for where, listing := range map[string]Listing{"": s.local.entries, " in the sandbox": s.remote} {
		for path, e := range listing {
			if e.Kind == Ignored && e.Text != "" {
				s.report.Failed[path] = e.Text + where
			}
		}
	}
	s.report.Held = slices.Sorted(maps.Keys(s.held))
}
