// Package dirs says where a daemon is, for the daemon and its local clients.
package dirs

import (
	"cmp"
	"os"
	"path/filepath"
)

// DefaultListen is the address of a server that was given none.
const DefaultListen = "127.0.0.1:7780"

// Data is the data directory, which is precious.
func Data() string { return cmp.Or(os.Getenv("MAYFLY_DATA_DIR"), "/var/lib/mayfly") }

// Cache is the cache directory, which may be shared and deleted.
func Cache() string { return cmp.Or(os.Getenv("MAYFLY_CACHE_DIR"), "/var/cache/mayfly") }

// Socket is where the daemon of a data directory listens.
func Socket(dataDir string) string { return filepath.Join(dataDir, "mayfly.sock") }
