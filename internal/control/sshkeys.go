//go:build linux

package control

import (
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// withKeys adds public keys to a list, each once and without its comment. It never
// quotes one, since that may be a private key given by mistake.
func withKeys(keys, more []string) ([]string, error) {
	keys = slices.Clone(keys)
	for i, line := range more {
		line = strings.TrimSpace(line)
		if len(line) > api.MaxSSHKeyBytes || strings.ContainsAny(line, "\r\n") {
			return nil, invalid("SSH key %d is not one line of up to %d bytes; give each public key by itself, as in its .pub file", i+1, api.MaxSSHKeyBytes)
		}
		key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
		if err != nil {
			return nil, invalid("SSH key %d is not a public key; give the contents of a .pub file", i+1)
		}
		if len(options) > 0 {
			return nil, invalid("SSH key %d has options, which would not be enforced; leave them out", i+1)
		}
		if text := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))); !slices.Contains(keys, text) {
			keys = append(keys, text)
		}
		if len(keys) > api.MaxSSHKeys {
			return nil, invalid("a sandbox can have up to %d SSH keys", api.MaxSSHKeys)
		}
	}
	return keys, nil
}

// AddSSHKeys adds to the keys of a sandbox that has not ended, and returns how many it has.
func (c *Control) AddSSHKeys(ctx context.Context, owner, id string, keys []string) (int, error) {
	if len(keys) == 0 {
		return 0, invalid("keys is empty; give at least one public key")
	}
	view, err := c.change(ctx, owner, id, func(*store.Sandbox) (*store.Sandbox, error) {
		return c.update(ctx, id, func(sb *store.Sandbox, _ time.Time) (err error) {
			if err = need(sb, api.StatusRunning, api.StatusPaused, api.StatusError); err == nil {
				sb.SSHKeys, err = withKeys(sb.SSHKeys, keys)
			}
			return err
		})
	})
	return len(view.SSHKeys), err
}
