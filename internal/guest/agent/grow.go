//go:build linux

package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

const (
	ext4ResizeFS = 0x40086610 // EXT4_IOC_RESIZE_FS
	sectorSize   = 512
)

// grow has the filesystem take up a disk that the host has made larger.
func (a *agent) grow(call *protocol.Call) (protocol.Reply, error) {
	size := call.Request.DiskBytes
	err := await(func() error {
		text, err := os.ReadFile(filepath.Join("/sys/block", filepath.Base(protocol.ScratchDisk), "size"))
		if sectors, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && sectors*sectorSize < size {
			err = errors.New("the kernel has not seen the disk grow")
		}
		return err
	})
	var stat unix.Statfs_t
	if err := errors.Join(err, unix.Fstatfs(a.disk, &stat)); err != nil {
		return protocol.Reply{}, err
	}
	blocks := size / stat.Bsize
	switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(a.disk), ext4ResizeFS, uintptr(unsafe.Pointer(&blocks))); errno {
	case 0:
		return protocol.Reply{}, nil
	case unix.EOPNOTSUPP:
		return protocol.Reply{}, faultf(unix.EINVAL, "this disk was made by a version of Mayfly whose disks cannot grow; copy its files to a new sandbox")
	default:
		return protocol.Reply{}, fmt.Errorf("grow the filesystem: %w", errno)
	}
}
