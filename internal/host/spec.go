//go:build linux

package host

import (
	"time"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// What crosses the boundary between control and a host is plain data and byte
// streams, never a path, a descriptor or a process id.

// Ref names a sandbox's VM. A call with another generation is refused.
type Ref struct {
	ID         string `json:"id"`
	Generation int64  `json:"generation"`
}

// Template is what a base snapshot is made of. Sandboxes with equal templates
// are restored from the same snapshot, and share a pool.
type Template struct {
	Image   string
	VCPUs   int
	MemMiB  int
	DiskMiB int
	// Preload, if set, is started before the snapshot and left waiting for an
	// exec with Held set. Such templates are not pooled.
	Preload *protocol.Exec
}

// Spec describes a sandbox. All but its template is applied when a VM is claimed.
type Spec struct {
	Template Template
	// CPUPercent caps the VM, in percent of one core. Zero leaves it to the
	// number of vCPUs.
	CPUPercent int
	Hostname   string
	Env        map[string]string
}

// Death reports a sandbox's VM that ended without being asked to.
type Death struct {
	Ref   Ref
	Cause string
}

// Spent is how much of a time limit a call used.
type Spent struct {
	Time     time.Duration
	Exceeded bool
}

// Status is a host's present state.
type Status struct {
	VMM                        string
	Emulated                   bool
	CPUs, MemMiB               int
	Sandboxes, Pooled, Warming int
}
