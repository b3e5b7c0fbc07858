package store

import (
	"context"
	"errors"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// Demand is what a host must have, and should have.
type Demand struct {
	api.Placement
	// Not has the hosts that have been tried.
	Not           []string
	VCPUs, MemMiB int
	// MemoryOf names a saved state whose memory the host must be able to restore.
	MemoryOf string
	// A host is preferred if it has been heard within Quiet, then if it has prepared the
	// template whose key is Ready, then if it has a copy of Copy, and then for being less loaded.
	Quiet       time.Duration
	Ready, Copy string
}

// Choice is a host that meets a Demand.
type Choice struct {
	Host
	IsReady, HasCopy bool
}

func (c *Choice) fields() []any { return append(c.Host.fields(), &c.IsReady, &c.HasCopy) }

const (
	takesWork = `NOT (lost OR draining OR leaving OR crammed) AND cpus > 0`
	// Among hosts that have yet to prepare a template, each try picks the same one.
	choose = `SELECT ` + hostColumns + `, ready ? $7 AS is_ready, id IN (SELECT host FROM copies WHERE name = $8) AS has_copy FROM hosts
		WHERE ` + takesWork + ` AND $1 IN ('', id) AND labels @> $2::text::jsonb AND NOT $3::text::jsonb ? id
		AND promised_mib + $4 <= limit_mib AND ($4 = 0 OR limit_vms = 0 OR vms < limit_vms)
		AND coalesce(machines ? (SELECT nullif(machine, '') FROM stored WHERE name = $5), TRUE)
		ORDER BY seen_at > now() - $6 * interval '1 second' DESC, is_ready DESC, has_copy DESC, vcpus::float8 / cpus,
		CASE WHEN ready ? $7 THEN random() ELSE hashtext(id || $7) END LIMIT `
)

func (d Demand) args(more ...any) []any {
	if d.NodeSelector == nil {
		d.NodeSelector = map[string]string{}
	}
	return append([]any{d.HostID, asJSON{d.NodeSelector}, asJSON{append([]string{}, d.Not...)}, d.MemMiB, d.MemoryOf, d.Quiet.Seconds(), d.Ready, d.Copy}, more...)
}

// Choose returns the best few hosts for a demand, best first. It sets nothing aside.
func (s *Store) Choose(ctx context.Context, d Demand, most int) ([]*Choice, error) {
	return queryAll[Choice](ctx, s.readers, choose+`$9`, d.args(most)...)
}

// Place records a VM on the best host for it, in one transaction, so that no host is promised more
// than it has. It fails with ErrNotFound if none will do, and with ErrInUse if the VM has a record.
func (s *Store) Place(ctx context.Context, id string, generation int64, d Demand) (*Choice, error) {
	// Concurrent creates go to different hosts, rather than queue for the best. That is not worth a download.
	locks := []string{` SKIP LOCKED`, ``}
	if d.MemoryOf != "" {
		locks = locks[1:]
	}
	for _, lock := range locks {
		only := ``
		if lock != `` {
			only = ` WHERE is_ready`
		}
		chosen, err := queryOne[Choice](ctx, s.readers, `WITH best AS (`+choose+`1 FOR NO KEY UPDATE OF hosts`+lock+`), chosen AS (SELECT * FROM best`+only+`),
			placed AS (INSERT INTO vms (sandbox_id, generation, host, epoch, replica, vcpus, mem_mib) SELECT $9, $10, id, epoch, $11::text, $12, $4 FROM chosen WHERE enlisted($11))
			SELECT * FROM chosen`, d.args(id, generation, s.pg.replica, d.VCPUs)...)
		if codeOf(err) == "23505" {
			return nil, ErrInUse
		} else if !errors.Is(err, ErrNotFound) {
			return chosen, err
		}
	}
	return nil, ErrNotFound
}

// Room returns how many more VMs of a size the hosts could be given.
func (s *Store) Room(ctx context.Context, memMiB int) (count int, err error) {
	err = s.readers.QueryRowContext(ctx, `SELECT coalesce(sum(greatest(0, least((limit_mib - promised_mib) / $1, nullif(limit_vms, 0) - vms))), 0)
		FROM hosts WHERE `+takesWork, memMiB).Scan(&count)
	return count, err
}

// VM is the record of one that may exist.
type VM struct {
	SandboxID  string
	Generation int64
	Host       string
	// Lost says that its host has been given up on since, so that it is gone or stands still for good.
	Lost bool
	// Name, Address and Networks, which has names by id, are set only for a member of private networks.
	Name, Address string
	Networks      map[string]string
	// HostAddress and HostKey are empty if it is Lost.
	HostAddress string
	HostKey     []byte
}

const (
	vmColumns  = `sandbox_id, vms.generation, vms.host, hosts.id IS NULL, vms.name, vms.address, vms.networks, coalesce(hosts.address, ''), public_key`
	fromVMs    = ` FROM vms LEFT JOIN hosts ON hosts.id = vms.host AND hosts.epoch = vms.epoch `
	thisVM     = `sandbox_id = $1 AND generation = $2`
	networkIDs = `ARRAY(SELECT DISTINCT jsonb_object_keys(networks) FROM vms WHERE host = $1)`
)

func (v *VM) fields() []any {
	return []any{&v.SandboxID, &v.Generation, &v.Host, &v.Lost, &v.Name, &v.Address, asJSON{&v.Networks}, &v.HostAddress, &v.HostKey}
}

// VM returns one. Every call to a VM begins with it, so a replica that has been expelled can make none.
func (s *Store) VM(ctx context.Context, id string, generation int64) (*VM, error) {
	return queryOne[VM](ctx, s.readers, `SELECT `+vmColumns+fromVMs+`WHERE `+thisVM+` AND enlisted($3)`, id, generation, s.pg.replica)
}

// Unplace deletes the record of a VM that is known to be gone.
func (s *Store) Unplace(ctx context.Context, v *VM) error {
	return s.exec(ctx, statement(`DELETE FROM vms WHERE `+thisVM+` AND host = $3`, v.SandboxID, v.Generation, v.Host))
}

// SetMember records a VM's name, address and private networks.
func (s *Store) SetMember(ctx context.Context, v *VM) error {
	return s.readers.run(ctx, `UPDATE vms SET name = $3, address = $4, networks = coalesce(nullif($5, 'null'), '{}')::jsonb WHERE `+thisVM,
		v.SandboxID, v.Generation, v.Name, v.Address, asJSON{v.Networks})
}

// Peers returns the VMs on other hosts that share a network with one on a host, and the database's time.
func (s *Store) Peers(ctx context.Context, host string) (peers []*VM, asOf time.Time, err error) {
	if err := s.readers.QueryRowContext(ctx, `SELECT now()`).Scan(&asOf); err != nil {
		return nil, asOf, err
	}
	peers, err = queryAll[VM](ctx, s.readers, `SELECT `+vmColumns+fromVMs+`WHERE hosts.id <> $1 AND vms.address <> '' AND networks ?| `+networkIDs+` ORDER BY 1, 2`, host)
	return peers, asOf, err
}

// HostsIn returns the hosts that have a member of any of some networks.
func (s *Store) HostsIn(ctx context.Context, networks []string) ([]*Host, error) {
	return hostsIn(ctx, s.readers, `(id, epoch) IN (SELECT host, epoch FROM vms WHERE networks ?| ARRAY(SELECT value FROM json_each($1)))`, asJSON{networks})
}

// Assigned is a VM beside what its sandbox's record says of it.
type Assigned struct {
	VM
	// Wanted says that the sandbox is running in it. For the judge's, the replica that is using it must live too.
	Wanted bool
	Kind   Kind
}

func (a *Assigned) fields() []any { return append(a.VM.fields(), &a.Wanted, &a.Kind) }

func (s *Store) assigned(ctx context.Context, where string, args ...any) ([]*Assigned, error) {
	return queryAll[Assigned](ctx, s.readers, `SELECT `+vmColumns+`, coalesce(status = 'running' AND sandboxes.generation = vms.generation
		AND (kind = 'user' OR replica IN (SELECT id FROM replicas)), FALSE), coalesce(kind, '')`+fromVMs+`LEFT JOIN sandboxes ON sandboxes.id = sandbox_id WHERE `+where, args...)
}

// AssignedTo returns a host's VMs, of its present epoch.
func (s *Store) AssignedTo(ctx context.Context, host string) ([]*Assigned, error) {
	return s.assigned(ctx, `hosts.id = $1`, host)
}

// AssignedVM returns one.
func (s *Store) AssignedVM(ctx context.Context, id string, generation int64) (*Assigned, error) {
	found, err := s.assigned(ctx, `sandbox_id = $1 AND vms.generation = $2`, id, generation)
	if err == nil && len(found) == 0 {
		err = ErrNotFound
	}
	return append(found, nil)[0], err
}

// OnDrainingHosts returns the ids of the users' sandboxes that run on those.
func (s *Store) OnDrainingHosts(ctx context.Context) ([]string, error) {
	return queryTexts(ctx, s.readers, `SELECT sandbox_id`+fromVMs+`JOIN sandboxes ON sandboxes.id = sandbox_id WHERE (draining OR leaving) AND kind = $1 AND `+running, KindUser)
}

// Orphans returns the running sandboxes that have no VM on record, and the VMs that are Lost.
func (s *Store) Orphans(ctx context.Context) ([]*VM, error) {
	return queryAll[VM](ctx, s.readers, `SELECT `+vmColumns+fromVMs+`WHERE hosts.id IS NULL UNION ALL
		SELECT id, generation, host, TRUE, '', '', '{}', '', NULL FROM sandboxes WHERE `+running+` AND NOT EXISTS (SELECT FROM vms WHERE sandbox_id = id AND vms.generation = sandboxes.generation)`)
}
