package store

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"time"
)

// Host is the record of one of a cluster's machines.
type Host struct {
	ID        string
	PublicKey []byte
	// Address is where replicas reach it, and Subnet has its sandboxes' addresses.
	Address, Subnet string
	// Epoch changes when it is lost. Its VMs of an earlier one must end.
	Epoch          int64
	Lost, Draining bool
	// Silence is how long ago it was last heard.
	Silence time.Duration
	Steward string
	Offer
	VMs, VCPUs, PromisedMiB int
}

// Offer is what a host says of itself. Placement goes by it.
type Offer struct {
	Labels map[string]string
	// Machines are the kinds of saved memory that it can restore, the first being the kind that it saves.
	Machines []string
	// Ready has the keys of the templates that it has prepared.
	Ready                    []string
	Leaving, Crammed         bool
	CPUs, LimitMiB, LimitVMs int
	// Report is the rest, which the store only keeps.
	Report json.RawMessage
}

const hostColumns = `hosts.id, public_key, hosts.address, subnet::text, hosts.epoch, lost, draining, (extract(epoch FROM now() - seen_at) * 1e9)::bigint, coalesce(steward, ''),
	labels, machines, ready, leaving, crammed, cpus, limit_mib, limit_vms, report, hosts.vms, hosts.vcpus, promised_mib`

func (o *Offer) fields() []any {
	return []any{asJSON{&o.Labels}, asJSON{&o.Machines}, asJSON{&o.Ready}, &o.Leaving, &o.Crammed, &o.CPUs, &o.LimitMiB, &o.LimitVMs, asJSON{&o.Report}}
}

func (h *Host) fields() []any {
	return slices.Concat([]any{&h.ID, &h.PublicKey, &h.Address, &h.Subnet, &h.Epoch, &h.Lost, &h.Draining, &h.Silence, &h.Steward},
		h.Offer.fields(), []any{&h.VMs, &h.VCPUs, &h.PromisedMiB})
}

func hostsIn(ctx context.Context, db querier, where string, args ...any) ([]*Host, error) {
	return queryAll[Host](ctx, db, `SELECT `+hostColumns+` FROM hosts WHERE `+where, args...)
}

// Hosts returns them all, by id.
func (s *Store) Hosts(ctx context.Context) ([]*Host, error) {
	return hostsIn(ctx, s.readers, `TRUE ORDER BY id`)
}

// Host returns one.
func (s *Store) Host(ctx context.Context, id string) (*Host, error) {
	return queryOne[Host](ctx, s.readers, `SELECT `+hostColumns+` FROM hosts WHERE id = $1`, id)
}

// JoinHost records a host, with a slice of some bits from the range of all sandboxes, or gives a
// known one its new address. It fails with ErrNameTaken if a host with another key has that id and
// is not lost, and with ErrTooMany if no slice is free.
func (s *Store) JoinHost(ctx context.Context, id, address string, key []byte, all netip.Prefix, bits int) (joined *Host, err error) {
	err = s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		hosts, err := hostsIn(ctx, tx, `TRUE`)
		if err != nil {
			return err
		}
		write := statement(`UPDATE hosts SET address = $2 WHERE id = $1`, id, address)
		if i := slices.IndexFunc(hosts, func(h *Host) bool { return h.ID == id }); i < 0 {
			subnet, found := freeSlice(all, bits, hosts)
			if !found {
				return ErrTooMany
			}
			write = statement(`INSERT INTO hosts (id, address, public_key, subnet) VALUES ($1, $2, $3, $4::text::cidr)`, id, address, key, subnet.String())
		} else if !bytes.Equal(hosts[i].PublicKey, key) {
			if !hosts[i].Lost {
				return ErrNameTaken
			}
			write = statement(`WITH gone AS (DELETE FROM copies WHERE host = $1) UPDATE hosts SET address = $2, public_key = $3 WHERE id = $1`, id, address, key)
		}
		if err := execAll(ctx, tx, write); err != nil {
			return err
		}
		joined, err = queryOne[Host](ctx, tx, `SELECT `+hostColumns+` FROM hosts WHERE id = $1`, id)
		return err
	})
	return joined, err
}

func freeSlice(all netip.Prefix, bits int, hosts []*Host) (netip.Prefix, bool) {
	var taken []netip.Prefix
	for _, h := range hosts {
		taken = append(taken, netip.MustParsePrefix(h.Subnet))
	}
	first := binary.BigEndian.Uint32(all.Masked().Addr().AsSlice())
	for i := uint32(0); bits >= all.Bits() && i < 1<<(bits-all.Bits()); i++ {
		address, _ := netip.AddrFromSlice(binary.BigEndian.AppendUint32(nil, first+i<<(32-bits)))
		if slice := netip.PrefixFrom(address, bits); !slices.ContainsFunc(taken, slice.Overlaps) {
			return slice, true
		}
	}
	return netip.Prefix{}, false
}

// Heard records a host's offer, made in an epoch. That counts as a sign of life only if the epoch
// is still the host's, and then brings back one that was lost. It returns the host as it now is.
// Nobody gives it up within patience, since replicas' timeouts differ while that flag is being changed.
func (s *Store) Heard(ctx context.Context, id string, epoch int64, offer Offer, patience time.Duration) (*Host, error) {
	h, err := queryOne[Host](ctx, s.readers, `UPDATE hosts SET seen_at = now(), lost = FALSE, patience = greatest($12 * interval '1 second', seen_at + patience - now()),
		(labels, machines, ready, leaving, crammed, cpus, limit_mib, limit_vms, report) = ($3::text::jsonb, $4::text::jsonb, $5::text::jsonb, $6, $7, $8, $9, $10, $11::text::jsonb)
		WHERE id = $1 AND epoch = $2 RETURNING `+hostColumns, slices.Concat([]any{id, epoch}, offer.fields(), []any{patience.Seconds()})...)
	if errors.Is(err, ErrNotFound) {
		return s.Host(ctx, id)
	}
	return h, err
}

// NoteReady adds a template to those that a host has prepared, ahead of its next offer.
func (s *Store) NoteReady(ctx context.Context, id, key string) error {
	return s.readers.run(ctx, `UPDATE hosts SET ready = ready || to_jsonb($2::text) WHERE id = $1 AND NOT ready ? $2`, id, key)
}

// LoseHosts gives up on those that have been silent for a time, and returns them. If several
// are and no other has been heard, the fault is more likely here, and it gives up on none.
func (s *Store) LoseHosts(ctx context.Context, silence time.Duration) ([]string, error) {
	const silent = `NOT lost AND seen_at < now() - greatest(patience, $1 * interval '1 second')`
	return queryTexts(ctx, s.readers, `UPDATE hosts SET lost = TRUE, epoch = DEFAULT, vms = 0, vcpus = 0, promised_mib = 0 WHERE `+silent+`
		AND (SELECT count(*) = 1 OR max(seen_at) > now() - $1 * interval '0.5 second' FROM hosts WHERE NOT lost) RETURNING id`, silence.Seconds())
}

// SetDraining marks a host, or fails with ErrNotFound.
func (s *Store) SetDraining(ctx context.Context, id string, draining bool) (*Host, error) {
	return queryOne[Host](ctx, s.readers, `UPDATE hosts SET draining = $2 WHERE id = $1 RETURNING `+hostColumns, id, draining)
}

// RemoveHost forgets one that has been silent for a time, or that is draining and has no VM.
// It fails with ErrInUse for any other.
func (s *Store) RemoveHost(ctx context.Context, id string, silence time.Duration) error {
	_, err := queryOne[text](ctx, s.readers, `DELETE FROM hosts WHERE id = $1 AND (lost OR seen_at < now() - greatest(patience, $2 * interval '1 second') OR ((draining OR leaving) AND vms = 0)) RETURNING id`,
		id, silence.Seconds())
	if errors.Is(err, ErrNotFound) {
		return ErrInUse
	}
	return err
}

// Steward brings this replica toward its share of the hosts to watch. It also takes over any that
// its steward has not heard for a time, in case the fault lies between those two.
func (s *Store) Steward(ctx context.Context, silence time.Duration) error {
	const (
		excess = `((SELECT count(*) FROM hosts WHERE steward = $1) - (SELECT ceil(count(*) / greatest((SELECT count(*) FROM replicas), 1.0))::bigint FROM hosts))`
		long   = `now() - $2 * interval '1 second'`
	)
	return s.readers.run(ctx, `WITH
		shed AS (SELECT id FROM hosts WHERE steward = $1 AND steward_since < `+long+` LIMIT greatest(`+excess+`, 0) FOR UPDATE SKIP LOCKED),
		free AS (SELECT id FROM hosts WHERE steward IS NULL LIMIT greatest(-`+excess+`, 0) FOR UPDATE SKIP LOCKED),
		unheard AS (SELECT id FROM hosts WHERE steward IS DISTINCT FROM $1 AND greatest(seen_at, steward_since) < `+long+` FOR UPDATE SKIP LOCKED)
		UPDATE hosts SET steward = CASE WHEN steward = $1 THEN NULL ELSE $1 END, steward_since = now()
		WHERE id IN (TABLE shed UNION TABLE free UNION TABLE unheard)`, s.pg.replica, silence.Seconds())
}
