package api

// SnapshotType says what a snapshot holds.
type SnapshotType string

// The types of snapshot.
const (
	SnapshotFull SnapshotType = "full" // memory, processes and disk
	SnapshotDisk SnapshotType = "disk"
)

// SnapshotStatus is a snapshot's state.
type SnapshotStatus string

// The states of a snapshot. One that could not be taken leaves no record.
const (
	SnapshotCreating SnapshotStatus = "creating"
	SnapshotReady    SnapshotStatus = "ready"
	SnapshotDeleting SnapshotStatus = "deleting"
)

// SnapshotRequest asks for a snapshot of a running or paused sandbox.
type SnapshotRequest struct {
	Type SnapshotType `json:"type,omitempty" enum:"full,disk" doc:"full if absent"`
	Name string       `json:"name,omitempty" doc:"Letters, digits, dots, dashes and underscores; unique among the owner's snapshots"`
}

// Snapshot describes a saved state, which outlives its sandbox.
type Snapshot struct {
	ID        string         `json:"id"`
	SandboxID string         `json:"sandbox_id"`
	Name      string         `json:"name,omitempty"`
	Type      SnapshotType   `json:"type" enum:"full,disk"`
	Status    SnapshotStatus `json:"status" enum:"creating,ready,deleting"`
	Shape     string         `json:"shape"`
	Rootfs    string         `json:"rootfs"`
	VCPU      int            `json:"vcpu"`
	MemMiB    int            `json:"mem_mib"`
	DiskMiB   int            `json:"disk_mib"`
	Durable   bool           `json:"durable,omitempty" doc:"It is safe in the server's bucket"`
	SizeBytes int64          `json:"size_bytes" doc:"What its files take, counting what they share with others"`
	CreatedAt Time           `json:"created_at" format:"date-time"`
	ReadyAt   *Time          `json:"ready_at,omitempty" format:"date-time"`
}
