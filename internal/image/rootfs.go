//go:build linux

package image

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/mayfly-vm/mayfly/api"
)

const rootFile = "root.erofs"

// builtin is a root image that Mayfly makes itself.
type builtin struct {
	api.RootfsEntry
	packages []string
	// finish is a shell script, run on the host with the new root as $1.
	finish string
}

// catalog lists the built-in images. The first is the default.
var catalog = []builtin{{
	RootfsEntry: api.RootfsEntry{Name: api.DefaultRootfs, Description: "Debian 13 with bash, Python 3, pip, venv, curl, git, procps and busybox"},
	packages:    []string{"python3", "python-is-python3", "python3-pip", "python3-venv", "curl", "git", "procps", "busybox", "ca-certificates"},
	// The first two are the building host's. A disposable machine has no system
	// Python worth protecting from pip.
	finish: `rm -f "$1/etc/resolv.conf" "$1/etc/hostname" && printf '[global]\nbreak-system-packages = true\n' >"$1/etc/pip.conf"`,
}}

// Catalog lists the built-in images.
func Catalog() []api.RootfsEntry {
	var entries []api.RootfsEntry
	for _, root := range catalog {
		entries = append(entries, root.RootfsEntry)
	}
	return entries
}

// Root is a read-only root filesystem.
type Root struct{ Asset }

// Path is the image's file. It is not compressed: a guest would pay for that on
// every read.
func (r Root) Path() string { return filepath.Join(r.Dir, rootFile) }

// Root returns a built-in image, building it if need be.
func (s Store) Root(ctx context.Context, name string, progress Progress) (Root, error) {
	i := slices.IndexFunc(catalog, func(root builtin) bool { return root.Name == name })
	if i < 0 {
		return Root{}, fmt.Errorf("no built-in image %q", name)
	}
	asset, err := s.get(ctx, s.rootRecipe(catalog[i], progress), progress)
	if err != nil {
		return Root{}, fmt.Errorf("build image %s: %w", name, err)
	}
	return Root{asset}, nil
}

func (s Store) rootRecipe(root builtin, progress Progress) recipe {
	options := []string{"--variant=minbase", "--include=" + strings.Join(root.packages, ","), "--customize-hook=" + root.finish}
	report := func(step string) { progress("building the " + root.Name + " image: " + step) }
	return recipe{kind: root.Name, inputs: []any{suite, options}, build: func(ctx context.Context, out, work string) error {
		var tools *Tools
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
		report("writing the filesystem")
		_, err := tools.utils().run(ctx, mkfsErofs, "--quiet", "--tar=f", "--sort=none", filepath.Join(out, rootFile), archive)
		return err
	}}
}
