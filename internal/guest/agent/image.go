//go:build linux

package agent

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// mountImage mounts the root image's layers, and returns them as overlayfs's lowerdir.
func mountImage() (lower string, _ error) {
	disk, err := os.Open(protocol.RootDisk)
	if err != nil {
		return "", err
	}
	defer disk.Close()
	size, err := disk.Seek(0, io.SeekEnd)
	if err != nil {
		return "", err
	}
	layers := protocol.RootLayers(disk, size)
	if len(layers) == 1 {
		return "/image", mountAll(mount{protocol.RootDisk, "/image", "erofs", unix.MS_RDONLY, ""})
	}
	var dirs []string
	for i, layer := range layers {
		dir := fmt.Sprint("/image/", i+1)
		if err := addPartition(disk, i+1, layer); err != nil {
			return "", fmt.Errorf("find layer %d of the image: %w", i+1, err)
		}
		if err := mountAll(mount{fmt.Sprint(protocol.RootDisk, i+1), dir, "erofs", unix.MS_RDONLY, ""}); err != nil {
			return "", err
		}
		dirs = slices.Insert(dirs, 0, dir)
	}
	return strings.Join(dirs, ":"), nil
}

// addPartition gives a part of a disk a device of its own. Unlike a loop device, that costs a read nothing.
func addPartition(disk *os.File, number int, at protocol.Extent) error {
	partition := unix.BlkpgPartition{Start: at.Offset, Length: at.Bytes, Pno: int32(number)}
	request := unix.BlkpgIoctlArg{Op: unix.BLKPG_ADD_PARTITION, Datalen: int32(unsafe.Sizeof(partition)), Data: (*byte)(unsafe.Pointer(&partition))}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, disk.Fd(), unix.BLKPG, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return errno
	}
	return nil
}
