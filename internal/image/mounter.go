//go:build linux

package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Mounter names the asset with which guests mount buckets.
const Mounter = "mounter"

// MounterArchive is that asset's one file: a root directory that has s3fs with its
// libraries, a static busybox, and Debian's certificate authorities.
const MounterArchive = "mounter.tar"

// mounterRevision is raised whenever buildMounter would give something different.
const mounterRevision = 1

var mounterPackages = []string{"s3fs", "busybox-static", "ca-certificates", "media-types"}

// Mounter returns that asset, building it if need be.
func (s Store) Mounter(ctx context.Context, progress Progress) (Asset, error) {
	asset, err := s.get(ctx, mounterRecipe(progress), progress)
	if err != nil {
		return Asset{}, fmt.Errorf("build the FUSE client: %w", err)
	}
	return asset, nil
}

// MounterName is that asset's Name, whether or not it has been built.
func MounterName() string { return mounterRecipe(nil).name() }

func mounterRecipe(progress Progress) recipe {
	return recipe{
		kind:   Mounter,
		inputs: []any{mounterRevision, suite, mounterPackages},
		build: func(ctx context.Context, out, work string) error {
			return buildMounter(ctx, out, work, func(step string) { progress("building the FUSE client: " + step) })
		},
	}
}

func buildMounter(ctx context.Context, out, work string, progress Progress) error {
	all, kept := sysroot(filepath.Join(work, "root")), sysroot(filepath.Join(work, "kept"))
	if err := bootstrap(ctx, work, string(all), progress, "--variant=extract", "--include="+strings.Join(mounterPackages, ",")); err != nil {
		return err
	}
	err := errors.Join(
		all.copyPrograms(kept, "usr/bin/s3fs"),
		all.copyFile(kept, "lib64/"+loader, libDir+"/"+loader),
		all.copyFile(kept, "busybox", "usr/bin/busybox"),
		all.copyFile(kept, "etc/mime.types", "etc/mime.types"),
		bundleAuthorities(all, kept.path("authorities.pem")),
	)
	if err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(out, MounterArchive))
	if err != nil {
		return err
	}
	archive := tar.NewWriter(file)
	return errors.Join(archive.AddFS(os.DirFS(string(kept))), archive.Close(), file.Close())
}

// bundleAuthorities does what installing ca-certificates would.
func bundleAuthorities(all sysroot, to string) error {
	paths, _ := filepath.Glob(all.path("usr/share/ca-certificates/mozilla/*.crt"))
	if len(paths) == 0 {
		return errors.New("ca-certificates has no certificates")
	}
	var bundle []byte
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		bundle = append(append(bundle, text...), '\n')
	}
	return os.WriteFile(to, bundle, 0o644)
}
