//go:build linux

package operator

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/secret"
	"github.com/mayfly-vm/mayfly/internal/store"
)

const minKeyLength = 20

// keysDir has the secret key, the operator's API key, and a cluster's join token.
type keysDir string

func (d keysDir) path(name string) string { return filepath.Join(string(d), name) }

func (d keysDir) has(name string) bool {
	_, err := os.Stat(d.path(name))
	return !errors.Is(err, os.ErrNotExist)
}

// text reads a key, which it first writes if there is none.
func (d keysDir) text(name, otherwise string) (string, error) {
	text, err := fsutil.ReadOrCreate(d.path(name), func() []byte { return []byte(otherwise + "\n") })
	key := strings.TrimSpace(string(text))
	if err == nil && len(key) < minKeyLength {
		err = fmt.Errorf("the key in %s has fewer than %d characters; delete the file to get a new one", d.path(name), minKeyLength)
	}
	return key, err
}

// setAdminKey makes admin.key the admin's key. Deleting that file therefore replaces the key at the next start.
func (d keysDir) setAdminKey(ctx context.Context, db *store.Store) error {
	key, err := d.text(adminKeyFile, control.NewSecret())
	if err != nil {
		return err
	}
	return db.SetKey(ctx, api.AdminAccount, adminKeyFile, key)
}

// shareAdminKey is setAdminKey for a replica, which leaves a cluster's key as it is unless it is told to replace that.
func (d keysDir) shareAdminKey(ctx context.Context, db *store.Store, replace bool, log *slog.Logger) error {
	text, _ := os.ReadFile(d.path(adminKeyFile))
	has, valid, err := db.KeyState(ctx, api.AdminAccount, adminKeyFile, strings.TrimSpace(string(text)))
	switch {
	case err != nil || valid:
		return err
	case !has || replace:
		return d.setAdminKey(ctx, db)
	case d.has(adminKeyFile):
		log.Warn("ignoring a key that is not the cluster's; --replace-admin-key would make it that", "file", d.path(adminKeyFile))
	}
	return nil
}

// clusterSecrets loads the secret key, which must be the one that the database was first used with.
func (d keysDir) clusterSecrets(ctx context.Context, db *store.Store) (*secret.Box, error) {
	const remedy = "copy it from a server that has been started, or from a backup"
	if !d.has(secretFile) && db.CheckEmpty(ctx) != nil {
		return nil, fmt.Errorf("%s is missing, and every server of a cluster needs the same; %s", d.path(secretFile), remedy)
	}
	secrets, err := secret.Load(d.path(secretFile))
	if err != nil {
		return nil, err
	}
	mine := hex.EncodeToString(secrets.Derive("key check"))
	if agreed, err := db.Agree(ctx, "secret key", mine); err != nil || agreed != mine {
		return nil, cmp.Or(err, fmt.Errorf("%s is not this cluster's; %s", d.path(secretFile), remedy))
	}
	return secrets, nil
}

// joinToken is by default the same on every replica, since it comes from the secret key.
func (d keysDir) joinToken(secrets *secret.Box) (string, error) {
	return d.text(joinTokenFile, "mfj_"+hex.EncodeToString(secrets.Derive("join token")))
}
