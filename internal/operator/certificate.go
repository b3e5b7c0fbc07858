//go:build linux

package operator

import (
	"crypto/tls"
	"os"
	"sync"
	"time"
)

// certificate is read again when its file changes, as on renewal.
type certificate struct {
	path, keyPath string

	mu       sync.Mutex
	loaded   *tls.Certificate
	modified time.Time
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	info, err := os.Stat(c.path)
	if err == nil && !info.ModTime().Equal(c.modified) {
		var pair tls.Certificate
		if pair, err = tls.LoadX509KeyPair(c.path, c.keyPath); err == nil {
			c.loaded, c.modified = &pair, info.ModTime()
		}
	}
	if c.loaded != nil { // the key may be yet to follow
		return c.loaded, nil
	}
	return nil, err
}
