//go:build linux

// Package image builds what VMs are made of, from Debian's packages: QEMU, the
// guest's kernel and the built-in root images. It keeps users' images beside them.
package image

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

const digestFile = "digest"

// Progress is told what a build is doing, in a phrase that replaces the last.
type Progress func(step string)

// Store builds assets on first use.
type Store struct {
	// CacheDir keeps builds. Daemons may share it, and it may be deleted.
	CacheDir string
	// PinDir, if set, gets its own links to whatever is used, and is what VMs
	// and snapshots depend on.
	PinDir string
	// Shared, if set, has other machines' builds, which are preferred to this one's.
	Shared Shared
}

// Shared is where machines agree on one build of each recipe. A digest is "" if there is none, or none can be had.
type Shared interface {
	// Agreed returns the digest that a name stands for.
	Agreed(ctx context.Context, name string) (digest string)
	// Propose is Agreed, which will be this asset unless another came first.
	Propose(ctx context.Context, asset Asset) (digest string)
	// Fetch fills an empty directory.
	Fetch(ctx context.Context, digest, dir string) error
}

// Asset is an immutable directory.
type Asset struct {
	// Name depends on the recipe alone, and Digest on the contents.
	Name, Digest string
	Dir          string
}

// recipe says how to build an asset.
type recipe struct {
	kind string
	// inputs is whatever should cause a new build when it changes.
	inputs any
	// build fills out, and may use work as it likes.
	build func(ctx context.Context, out, work string) error
}

func (r recipe) name() string {
	return fmt.Sprintf("%s-%.6x", r.kind, sha256.Sum256(fmt.Append(nil, r.inputs)))
}

func (s Store) get(ctx context.Context, r recipe, progress Progress) (Asset, error) {
	cached := func() (Asset, error) {
		return obtain(ctx, filepath.Join(s.CacheDir, r.name()), progress, func(out string) error { return r.run(ctx, out) })
	}
	if s.PinDir == "" {
		return cached()
	}
	return obtain(ctx, filepath.Join(s.PinDir, r.name()), func(string) {}, func(out string) error {
		if s.Shared != nil && s.takeShared(ctx, r.name(), out, cached, progress) {
			return nil
		}
		asset, err := cached()
		if err != nil {
			return err
		}
		return fsutil.LinkTree(out, asset.Dir)
	})
}

// takeShared fills out with the build that the machines agree on, unless the cache has that or it cannot be had.
func (s Store) takeShared(ctx context.Context, name, out string, cached func() (Asset, error), progress Progress) bool {
	own, _ := open(filepath.Join(s.CacheDir, name))
	agreed := s.Shared.Agreed(ctx, name)
	if agreed == "" {
		var err error
		if own, err = cached(); err != nil {
			return false
		}
		agreed = s.Shared.Propose(ctx, own)
	}
	if agreed == "" || agreed == own.Digest {
		return false
	}
	progress("fetching " + name + " from the bucket")
	if s.Shared.Fetch(ctx, agreed, out) == nil {
		return true
	}
	_, _ = os.RemoveAll(out), os.Mkdir(out, 0o755) // or what follows fails too
	return false
}

// Install keeps an asset that fill brings from elsewhere, unless there is one of that name.
func (s Store) Install(ctx context.Context, name string, fill func(dir string) error) error {
	_, err := obtain(ctx, filepath.Join(s.PinDir, filepath.Base(name)), func(string) {}, fill)
	return err
}

func (r recipe) run(ctx context.Context, out string) error {
	work := filepath.Join(out, "work")
	if err := os.Mkdir(work, 0o755); err != nil {
		return err
	}
	if err := errors.Join(r.build(ctx, out, work), os.RemoveAll(work)); err != nil {
		return err
	}
	digest, err := seal(out)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(out, digestFile), []byte(digest), 0o644)
}

// obtain opens the asset at dir, which fill makes if no other process has.
func obtain(ctx context.Context, dir string, progress Progress, fill func(out string) error) (Asset, error) {
	if asset, err := open(dir); err == nil {
		return asset, nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return Asset{}, err
	}
	unlock, err := lock(ctx, lockPath(dir), progress)
	if err != nil {
		return Asset{}, err
	}
	defer unlock()
	if asset, err := open(dir); err == nil {
		return asset, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return Asset{}, err
	}
	if err := fsutil.PublishDir(dir, 0o755, fill); err != nil {
		return Asset{}, err
	}
	return open(dir)
}

func lockPath(dir string) string {
	return filepath.Join(filepath.Dir(dir), "."+filepath.Base(dir)+".lock")
}

func open(dir string) (Asset, error) {
	digest, err := os.ReadFile(filepath.Join(dir, digestFile))
	return Asset{Name: filepath.Base(dir), Digest: string(digest), Dir: dir}, err
}

func lock(ctx context.Context, path string, progress Progress) (unlock func(), err error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return nil, err
	}
	for waited := false; ; waited = true {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return func() { _ = file.Close() }, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) || ctx.Err() != nil {
			return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), context.Cause(ctx), file.Close())
		}
		if !waited {
			progress("waiting for another build in the same cache")
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// seal makes a tree readable by the users that monitors run as, whatever the
// umask was, and returns its digest.
func seal(dir string) (string, error) {
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if info.Mode()&0o100 != 0 {
			return os.Chmod(path, 0o755)
		}
		return os.Chmod(path, 0o644)
	})
	if err != nil {
		return "", err
	}
	return digestTree(context.Background(), dir)
}

// digestTree covers the names and contents of a tree's files.
func digestTree(ctx context.Context, dir string) (string, error) {
	sum := sha256.New()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err := cmp.Or(err, ctx.Err()); err != nil || entry.IsDir() || path == filepath.Join(dir, digestFile) {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		fmt.Fprintf(sum, "%q %d\n", path[len(dir):], info.Size())
		_, err = io.Copy(sum, file)
		return err
	})
	return fmt.Sprintf("sha256:%x", sum.Sum(nil)), err
}

// Pinned returns an asset that has been used before, even one that this version
// would build differently.
func (s Store) Pinned(name string) (Asset, error) {
	return open(filepath.Join(s.PinDir, filepath.Base(name)))
}

// Verify reads all of an asset, and compares it with its digest.
func (a Asset) Verify(ctx context.Context) error {
	digest, err := digestTree(ctx, a.Dir)
	if err == nil && digest != a.Digest {
		err = errors.New("damaged: its files have been altered")
	}
	return err
}

// Built reports whether the tools and the default image need no building.
func (s Store) Built() bool {
	for _, r := range []recipe{toolsRecipe(nil), s.rootRecipe(builtins[0], nil)} {
		_, cacheErr := open(filepath.Join(s.CacheDir, r.name()))
		if _, pinErr := open(filepath.Join(s.PinDir, r.name())); cacheErr != nil && pinErr != nil {
			return false
		}
	}
	return true
}

// Current lists the names of the assets that this version builds.
func (s Store) Current() []string {
	names := []string{toolsRecipe(nil).name(), MounterName()}
	for _, root := range builtins {
		names = append(names, s.rootRecipe(root, nil).name())
	}
	return names
}
