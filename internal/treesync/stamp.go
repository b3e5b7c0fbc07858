package treesync

import (
	"io/fs"
	"time"
)

// stamp tells whether a file has changed, without reading it. The zero stamp matches no file.
type stamp struct {
	inode              uint64
	size, mtime, ctime int64
}

func stampOf(info fs.FileInfo) stamp {
	s := stamp{size: info.Size(), mtime: info.ModTime().UnixNano()}
	s.inode, s.ctime = identity(info)
	return s
}

// matches takes a stamp with no inode for that of a file just written. Its mtime is
// one that we chose, to the nanosecond, so any other write moves it.
func (s stamp) matches(now stamp) bool {
	if s.inode == 0 {
		now.inode, now.ctime = 0, s.ctime
	}
	return s == now && s != stamp{}
}

// settled reports whether another write would change s. Filesystems' clocks move in steps.
func (s stamp) settled() bool {
	step := 50 * time.Millisecond
	if s.ctime%int64(10*time.Millisecond) == 0 {
		step = 2 * time.Second
	}
	return time.Since(time.Unix(0, s.ctime)).Abs() > step
}
