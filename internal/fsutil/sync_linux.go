package fsutil

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// SyncGently is Sync for a large file that nobody is waiting for. It writes a little
// at a time, since on ext4 every other sync waits for all that is in flight. Once ctx
// ends it gives up, unless the file has another link, whose owner would have it to do.
func SyncGently(ctx context.Context, path string) error {
	const step = 2 << 20
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for at := int64(0); ; at += step {
		if at, err = file.Seek(at, unix.SEEK_DATA); err != nil {
			return file.Sync()
		}
		var stat unix.Stat_t
		if ctx.Err() != nil && (unix.Fstat(int(file.Fd()), &stat) != nil || stat.Nlink < 2) {
			return context.Cause(ctx)
		}
		if err := unix.SyncFileRange(int(file.Fd()), at, step, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT); err != nil {
			return fmt.Errorf("sync %s: %w", path, err)
		}
	}
}

// Reserve gives a file room to grow to a size, without changing its length.
func Reserve(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size), file.Close())
}
