//go:build linux

package image

import (
	"bytes"
	"context"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

const (
	libDir = "usr/lib/x86_64-linux-gnu"
	loader = "ld-linux-x86-64.so.2"
)

// sysroot is a directory of Debian programs with their libraries.
type sysroot string

func (r sysroot) path(name string) string { return filepath.Join(string(r), name) }

// command runs one of its programs on its own libraries, whatever the host has.
func (r sysroot) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, r.path(libDir+"/"+loader), append([]string{"--library-path", r.path(libDir), r.path(program)}, args...)...)
	cmd.Env = []string{"MKE2FS_CONFIG=" + r.path("etc/mke2fs.conf"), "PYTHONHOME=" + r.path("usr")}
	return cmd
}

func (r sysroot) run(ctx context.Context, program string, args ...string) (string, error) {
	return output(program, r.command(ctx, program, args...))
}

func output(program string, cmd *exec.Cmd) (string, error) {
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", filepath.Base(program), err, bytes.TrimSpace(complaint.Bytes()))
	}
	return string(out), nil
}

// copyFile copies r's file from to dst's file to, following links.
func (r sysroot) copyFile(dst sysroot, to, from string) error {
	info, err := os.Stat(r.path(from))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dst.path(to)), 0o755); err != nil {
		return err
	}
	return fsutil.Clone(dst.path(to), r.path(from), info.Mode().Perm())
}

// copyPrograms copies programs or libraries to dst with the libraries that they need.
func (r sysroot) copyPrograms(dst sysroot, names ...string) error {
	for _, name := range names {
		if _, err := os.Stat(dst.path(name)); err == nil {
			continue
		}
		if err := r.copyFile(dst, name, name); err != nil {
			return err
		}
		file, err := elf.Open(dst.path(name))
		if err != nil {
			return err
		}
		libraries, err := file.ImportedLibraries()
		_ = file.Close()
		if err != nil {
			return err
		}
		for _, library := range libraries {
			if err := r.copyPrograms(dst, filepath.Join(libDir, library)); err != nil {
				return err
			}
		}
	}
	return nil
}
