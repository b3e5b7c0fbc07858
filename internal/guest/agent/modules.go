//go:build linux

package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/kmod"
)

func modulesDir() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // it fails only on a bad pointer
	return filepath.Join("/lib/modules", unix.ByteSliceToString(name.Release[:]))
}

// Modprobe loads the modules that a name or an alias stands for.
func Modprobe(name string) error {
	dir := modulesDir()
	files, err := kmod.Resolve(os.DirFS(dir), name)
	if err != nil {
		return err
	}
	// An alias may name drivers for hardware that is absent, so try them all.
	for _, file := range files {
		err = errors.Join(err, loadModule(filepath.Join(dir, file)))
	}
	return err
}

func loadModule(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	flags := 0
	if filepath.Ext(path) != ".ko" {
		flags = unix.MODULE_INIT_COMPRESSED_FILE
	}
	if err := unix.FinitModule(int(file.Fd()), "", flags); err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("load %s: %w", path, err)
	}
	return nil
}
