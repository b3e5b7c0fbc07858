package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// Network is the record of a private network. Sandboxes' records say who is in it.
type Network struct {
	ID, Owner, Name string
	CreatedAt       time.Time
}

const (
	networkColumns = `id, owner, name, created_at`
	selectNetworks = `SELECT ` + networkColumns + ` FROM networks WHERE `
	isMember       = `ended_at IS NULL AND owner = (SELECT owner FROM networks WHERE id = $1) AND $1 IN (SELECT value FROM json_each(networks))`
)

func (n *Network) fields() []any { return []any{&n.ID, &n.Owner, &n.Name, asMicros{&n.CreatedAt}} }

// AddNetwork records a network, or fails with ErrNameTaken or ErrTooMany.
func (s *Store) AddNetwork(ctx context.Context, network *Network) error {
	return s.writeIn(ctx, ofOwner(network.Owner), func(ctx context.Context, tx *sql.Tx) error {
		if err := checkRoom(ctx, tx, api.MaxNetworks, "networks", `owner = $1`, network.Owner); err != nil {
			return err
		}
		return insertNamed(ctx, tx, "networks", networkColumns, network.fields())
	})
}

// DeleteNetwork deletes a network, or fails with ErrInUse.
func (s *Store) DeleteNetwork(ctx context.Context, owner, id string) error {
	return s.writeIn(ctx, ofOwner(owner), func(ctx context.Context, tx *sql.Tx) error {
		var used bool
		if err := tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM sandboxes WHERE `+isMember+`)`, id).Scan(&used); err != nil {
			return err
		}
		if used {
			return ErrInUse
		}
		_, err := tx.ExecContext(ctx, `DELETE FROM networks WHERE id = $1`, id)
		return err
	})
}

// checkNetworks keeps a sandbox out of a network that has been deleted since it was found.
func checkNetworks(ctx context.Context, tx *sql.Tx, ids []string) error {
	for _, id := range ids {
		if _, err := queryOne[Network](ctx, tx, selectNetworks+`id = $1`, id); errors.Is(err, ErrNotFound) {
			return api.Errorf(api.ReasonNotFound, "network %s has just been deleted", id)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Network returns one of an owner's networks, by id or name.
func (s *Store) Network(ctx context.Context, owner, idOrName string) (*Network, error) {
	return queryOne[Network](ctx, s.readers, selectNetworks+`owner = $1 AND (id = $2 OR name = $2)`, owner, idOrName)
}

// Networks returns an owner's networks, newest first, and how many members each has.
func (s *Store) Networks(ctx context.Context, owner string) (all []*Network, members map[string]int, err error) {
	if all, err = queryAll[Network](ctx, s.readers, selectNetworks+`owner = $1 ORDER BY id DESC`, owner); err != nil {
		return nil, nil, err
	}
	joined, err := s.query(ctx, `ended_at IS NULL AND owner = $1 AND networks NOT IN ('null', '[]')`, owner)
	members = map[string]int{}
	for _, sb := range joined {
		for _, id := range sb.Networks {
			members[id]++
		}
	}
	return all, members, err
}

// Members returns a network's live sandboxes, oldest first.
func (s *Store) Members(ctx context.Context, networkID string) ([]*Sandbox, error) {
	return s.query(ctx, isMember+` ORDER BY +id`, networkID)
}

// SandboxAt returns the sandbox of an owner's that has an address.
func (s *Store) SandboxAt(ctx context.Context, owner, ip string) (*Sandbox, error) {
	return queryOne[Sandbox](ctx, s.readers, selectSandboxes+`ended_at IS NULL AND owner = $1 AND ip = $2`, owner, ip)
}

// HasIngress reports whether any live sandbox has URLs.
func (s *Store) HasIngress(ctx context.Context) (found bool, err error) {
	err = s.readers.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM sandboxes WHERE ended_at IS NULL AND ingress)`).Scan(&found)
	return found, err
}
