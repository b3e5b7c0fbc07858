//go:build linux

package image

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

const rootFile = "root.erofs"

// Root is a read-only root filesystem.
type Root struct{ Asset }

// Path is the image's file. It is not compressed: a guest would pay for that on
// every read.
func (r Root) Path() string { return filepath.Join(r.Dir, rootFile) }

// Layers says where in that file its filesystems are.
func (r Root) Layers() ([]protocol.Extent, error) {
	file, err := os.Open(r.Path())
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	return protocol.RootLayers(file, size), err
}

// The names of users' images begin with one of these.
const (
	PulledPrefix = "pulled-"
	BuiltPrefix  = "built-"
)

// SharesBase reports whether two images begin with the same filesystem, going by its superblock.
func (r Root) SharesBase(other Root) bool {
	var heads [2][4096]byte
	for i, root := range []Root{r, other} {
		file, err := os.Open(root.Path())
		if err != nil {
			return false
		}
		_, err = file.ReadAt(heads[i][:], 0)
		if _ = file.Close(); err != nil {
			return false
		}
	}
	return heads[0] == heads[1]
}

// IsUsers tells the asset of a user's image from one that Mayfly makes.
func IsUsers(name string) bool {
	return strings.HasPrefix(name, PulledPrefix) || strings.HasPrefix(name, BuiltPrefix)
}

// Root returns a user's image that has been added, or a built-in one, which it builds if need be.
func (s Store) Root(ctx context.Context, name string, progress Progress) (Root, error) {
	if IsUsers(name) {
		asset, err := s.Pinned(name)
		return Root{asset}, err
	}
	root, ok := findBuiltin(name)
	if !ok {
		return Root{}, fmt.Errorf("no built-in image %q", name)
	}
	asset, err := s.get(ctx, s.rootRecipe(root, progress), progress)
	if err != nil {
		return Root{}, fmt.Errorf("build image %s: %w", name, err)
	}
	return Root{asset}, nil
}

// Add keeps a user's image, unless it has one of that name. It moves the filesystem at
// path, and looks at nothing in it. Such images are private, so they stay out of the cache.
func (s Store) Add(ctx context.Context, name, path string, config []byte) error {
	r := recipe{build: func(_ context.Context, out, _ string) error {
		root := filepath.Join(out, rootFile)
		if err := os.Rename(path, root); err != nil {
			return err
		}
		if err := os.Chown(root, os.Geteuid(), os.Getegid()); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(out, configFile), config, 0o644)
	}}
	_, err := obtain(ctx, filepath.Join(s.PinDir, name), func(string) {}, func(out string) error { return r.run(ctx, out) })
	return err
}

// SetAside takes a user's image out of use at once, and returns a directory to delete.
func (s Store) SetAside(name string) (trash string, _ error) {
	trash = filepath.Join(s.PinDir, fsutil.TempPrefix+"old-"+name)
	_ = os.Remove(lockPath(filepath.Join(s.PinDir, name))) // nothing depends on it
	return trash, os.Rename(filepath.Join(s.PinDir, name), trash)
}

func (s Store) rootRecipe(root builtin, progress Progress) recipe {
	report := func(step string) { progress("building the " + root.Name + " image: " + step) }
	// A colon would split a monitor's or a loader's list of paths.
	kind := strings.ReplaceAll(root.Name, ":", "")
	return recipe{kind: kind, inputs: []any{suite, root.packages, root.begin, root.finish, root.config}, build: func(ctx context.Context, out, work string) error {
		var tools *Tools
		options := []string{"--variant=minbase", "--include=" + strings.Join(root.packages, ",")}
		// As files, or mmdebstrap would bury a failure's cause under the script's text.
		for hook, script := range map[string]string{"setup": root.begin, "customize": root.finish} {
			if err := os.WriteFile(filepath.Join(work, hook), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
				return err
			}
			options = append(options, "--"+hook+"-hook="+filepath.Join(work, hook))
		}
		archive := filepath.Join(work, "root.tar")
		// The tools are needed only at the end, and take less time.
		both, bothCtx := errgroup.WithContext(ctx)
		both.Go(func() error { return bootstrap(bothCtx, work, archive, report, options...) })
		both.Go(func() (err error) {
			tools, err = s.Tools(bothCtx, progress)
			return err
		})
		if err := both.Wait(); err != nil {
			return err
		}
		if root.config != "" {
			if err := os.WriteFile(filepath.Join(out, configFile), []byte(root.config), 0o644); err != nil {
				return err
			}
		}
		report("writing the filesystem")
		_, err := tools.utils().run(ctx, mkfsErofs, "--quiet", "--tar=f", "--sort=none", filepath.Join(out, rootFile), archive)
		return err
	}}
}
