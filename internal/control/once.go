//go:build linux

package control

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// once returns the sandboxes that an earlier request with the same key made, as they are now.
// If there was none it calls create, which must record origin with each of its own. So a key is
// used up only by a request that succeeded, and lasts as long as the records.
func (c *Control) once(ctx context.Context, owner, key string, request any, create func(origin store.Origin) ([]*store.Sandbox, error)) ([]*store.Sandbox, error) {
	if key == "" {
		return create(store.Origin{})
	}
	text, err := json.Marshal(request)
	if err := cmp.Or(checkIdempotencyKey(key), err); err != nil {
		return nil, err
	}
	digest, name := sha256.Sum256(text), "request "+owner+" "+key
	unlock, err := c.locks.take(ctx, name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	made, err := c.store.MadeBy(ctx, owner, key)
	if err != nil {
		return nil, err
	}
	if len(made) == 0 {
		return create(store.Origin{RequestKey: key, RequestDigest: c.secrets.Seal(name, digest[:])})
	}
	if earlier, _ := c.secrets.Open(name, made[0].RequestDigest); !bytes.Equal(earlier, digest[:]) {
		return nil, api.Errorf(api.ReasonConflict, "that %s was used for a different request, which made %s; give each request a key of its own", api.IdempotencyHeader, made[0].ID)
	}
	return made, nil
}

func checkIdempotencyKey(key string) error {
	if len(key) > api.MaxIdempotencyKeyBytes || strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return invalid("%s may have up to %d printable ASCII characters; a UUID will do", api.IdempotencyHeader, api.MaxIdempotencyKeyBytes)
	}
	return nil
}
