//go:build !linux

package treesync

import "io/fs"

func identity(info fs.FileInfo) (inode uint64, ctime int64) { return 0, info.ModTime().UnixNano() }
