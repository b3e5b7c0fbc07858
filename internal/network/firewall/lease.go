//go:build linux

package firewall

import (
	"errors"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// The lease is a set with one element, which every packet matches, and which times out.

const (
	// leaseMargin allows for the time that a timeout takes to reach the kernel.
	leaseMargin = 50 * time.Millisecond
	// minTimeout is over a jiffy. Less would be rounded to none, which is for ever.
	minTimeout = 20 * time.Millisecond
)

// leaseSets are renewed in turn, and either will do: a lookup that runs during a
// transaction can miss both the old element and the new.
func (f Firewall) leaseSets() (sets []*nftables.Set) {
	for _, name := range []string{"lease", "lease-copy"} {
		sets = append(sets, &nftables.Set{Table: f.table(), Name: name, KeyType: nftables.TypeEtherType, HasTimeout: true})
	}
	return sets
}

// Lease has the kernel pass sandboxes' packets until a time, and no longer.
func (f Firewall) Lease(until time.Time) error {
	return f.update(func() error {
		f.Cluster.until = until
		return f.writeLease()
	})
}

func (f Firewall) writeLease() error {
	for _, set := range f.leaseSets() {
		conn := new(nftables.Conn)
		conn.FlushSet(set)
		if err := errors.Join(inMessages(conn.SetAddElements, set, f.leaseElements()), conn.Flush()); err != nil {
			return err
		}
	}
	return nil
}

func (f Firewall) leaseElements() []nftables.SetElement {
	left := time.Until(f.Cluster.until)
	if left < leaseMargin+minTimeout {
		return nil
	}
	return []nftables.SetElement{{Key: binaryutil.BigEndian.PutUint16(unix.ETH_P_IP), Timeout: left - leaseMargin}}
}

// addLease returns what matches once the lease has ended.
func (f Firewall) addLease(conn *nftables.Conn) (lapsed clause, err error) {
	for _, set := range f.leaseSets() {
		err = errors.Join(err, conn.AddSet(set, f.leaseElements()))
		lapsed = append(lapsed, &expr.Meta{Key: expr.MetaKeyPROTOCOL, Register: 1},
			&expr.Lookup{SourceRegister: 1, SetName: set.Name, SetID: set.ID, Invert: true})
	}
	return lapsed, err
}

// leasedUntil asks the kernel. It errs on the early side.
func (f Firewall) leasedUntil() (until time.Time) {
	asked := time.Now()
	for _, set := range f.leaseSets() {
		elements, _ := new(nftables.Conn).GetSetElements(set) // there may be no table
		for _, element := range elements {
			if end := asked.Add(element.Expires); end.After(until) {
				until = end
			}
		}
	}
	return until
}

// mendSets corrects sets that a reload has brought back as they were once saved.
func (f Firewall) mendSets() error {
	return f.update(func() error {
		if until := f.leasedUntil(); !until.IsZero() && until.Sub(f.Cluster.until).Abs() > 2*leaseMargin {
			return errors.Join(f.writeLease(), f.writeHosts())
		}
		return f.writeHosts()
	})
}
