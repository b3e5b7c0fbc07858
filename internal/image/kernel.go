//go:build linux

package image

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/cavaliergopher/cpio"
	"github.com/klauspost/compress/zstd"

	"github.com/mayfly-vm/mayfly/internal/guest/kmod"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

const (
	kernelFile     = "vmlinux"
	modulesFile    = "modules.erofs"
	bootModulesDir = "boot-modules"
)

// bootModules are what a guest needs before it can reach the disk of modules.
var bootModules = []string{"virtio_mmio", "virtio_blk", "virtio_net", "erofs", "overlay"}

// KernelPath is the guest's kernel, as uncompressed ELF.
func (t *Tools) KernelPath() string { return filepath.Join(t.Dir, kernelFile) }

// ModulesPath is a disk holding all of the kernel's modules.
func (t *Tools) ModulesPath() string { return filepath.Join(t.Dir, modulesFile) }

func extractKernel(ctx context.Context, all, out sysroot) (release string, err error) {
	images, err := filepath.Glob(all.path("boot/vmlinuz-*"))
	if err != nil || len(images) != 1 {
		return "", fmt.Errorf("expected one kernel, found %q", images)
	}
	release = strings.TrimPrefix(filepath.Base(images[0]), "vmlinuz-")
	packed, err := os.ReadFile(images[0])
	if err != nil {
		return "", err
	}
	kernel, err := unpackKernel(packed)
	if err != nil {
		return "", fmt.Errorf("unpack kernel %s: %w", release, err)
	}
	if err := os.WriteFile(out.path(kernelFile), kernel, 0o644); err != nil {
		return "", err
	}

	modules := "usr/lib/modules/" + release
	if err := os.Symlink("usr/lib", all.path("lib")); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	if _, err := all.run(ctx, "usr/sbin/depmod", "--basedir", string(all), release); err != nil {
		return "", err
	}
	if _, err := all.run(ctx, mkfsErofs, "--quiet", out.path(modulesFile), all.path(modules)); err != nil {
		return "", err
	}
	files, err := kmod.Resolve(os.DirFS(all.path(modules)), bootModules...)
	if err != nil {
		return "", err
	}
	for i, file := range files {
		if err := all.copyFile(out, fmt.Sprintf("%s/%02d-%s", bootModulesDir, i, path.Base(file)), modules+"/"+file); err != nil {
			return "", err
		}
	}
	return release, nil
}

// unpackKernel takes the ELF image out of a bzImage, which spares an emulated
// guest from decompressing it, and is all that Firecracker boots.
func unpackKernel(bzImage []byte) ([]byte, error) {
	// Offsets in the x86 boot protocol's header.
	const setupSectors, magic, payloadOffset, payloadLength = 0x1f1, 0x202, 0x248, 0x24c
	if len(bzImage) < payloadLength+4 || string(bzImage[magic:magic+4]) != "HdrS" {
		return nil, errors.New("not a bzImage")
	}
	start := (int(bzImage[setupSectors])+1)*512 + int(binary.LittleEndian.Uint32(bzImage[payloadOffset:]))
	end := start + int(binary.LittleEndian.Uint32(bzImage[payloadLength:])) - 4 // the unpacked size follows
	if end <= start || end > len(bzImage) {
		return nil, errors.New("its payload is out of bounds")
	}
	decoder, err := zstd.NewReader(nil)
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return decoder.DecodeAll(bzImage[start:end], nil)
}

// WriteInitramfs writes an initramfs whose init is agent, so that a root image
// needs nothing of Mayfly's in it.
func (t *Tools) WriteInitramfs(to string, agent []byte) error {
	var buf bytes.Buffer
	archive := cpio.NewWriter(&buf)
	add := func(name string, mode cpio.FileMode, content []byte) error {
		if err := archive.WriteHeader(&cpio.Header{Name: name, Mode: mode, Size: int64(len(content))}); err != nil {
			return err
		}
		_, err := archive.Write(content)
		return err
	}
	dir := strings.TrimPrefix(protocol.BootModulesDir, "/")
	if err := errors.Join(add("init", cpio.TypeReg|0o755, agent), add(dir, cpio.TypeDir|0o755, nil)); err != nil {
		return err
	}
	modules, err := os.ReadDir(filepath.Join(t.Dir, bootModulesDir))
	if err != nil {
		return err
	}
	for _, module := range modules {
		content, err := os.ReadFile(filepath.Join(t.Dir, bootModulesDir, module.Name()))
		if err := errors.Join(err, add(path.Join(dir, module.Name()), cpio.TypeReg|0o644, content)); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), os.WriteFile(to, buf.Bytes(), 0o644), os.Chmod(to, 0o644))
}
