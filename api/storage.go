package api

// StoredKind says what some files in the data directory are for.
type StoredKind string

// The kinds of stored thing.
const (
	StoredImage    StoredKind = "image"    // a root image, or the monitor and the kernel
	StoredBase     StoredKind = "base"     // a booted image that sandboxes are restored from
	StoredSnapshot StoredKind = "snapshot" // a user's
	StoredPaused   StoredKind = "paused"   // a paused sandbox
	StoredRunning  StoredKind = "running"  // a running sandbox's disk, and memory that only it maps
	StoredShared   StoredKind = "shared"   // memory that several forks map
	StoredPool     StoredKind = "pool"     // a VM that serves no sandbox yet, or builds an image
	StoredLayers   StoredKind = "layers"   // an account's cached build steps
	StoredUpload   StoredKind = "upload"   // a context or an archive that waits to be used
	StoredGarbage  StoredKind = "garbage"  // about to be deleted
)

// Stored is a directory, and whose it is.
type Stored struct {
	Kind StoredKind `json:"kind"`
	ID   string     `json:"id,omitempty" doc:"Of the sandbox or snapshot. If several share the directory, of the oldest snapshot or sandbox"`
	Name string     `json:"name,omitempty"`
	Host string     `json:"host_id,omitempty" doc:"In a cluster, the host that has it"`
	Dir  string     `json:"dir" doc:"Relative to the data directory"`
}

// Usage is the space that a directory takes.
type Usage struct {
	Stored
	Bytes      int64 `json:"bytes"`
	SharedWith int   `json:"shared_with,omitempty" doc:"How many other items need its memory, which is freed only with the last"`
}

// DiskUsage says what takes the space in the data directory.
type DiskUsage struct {
	Items      []Usage `json:"items" doc:"Largest first"`
	TotalBytes int64   `json:"total_bytes"`
	FreeBytes  int64   `json:"free_bytes" doc:"In a cluster, the sum over its hosts"`
	Reflinks   bool    `json:"reflinks" doc:"If true, items share blocks, which are counted in each"`
}

// Problem is a directory that is not as it was written.
type Problem struct {
	Stored
	Problem string `json:"problem"`
}

// Verification is the result of reading every snapshot and image.
type Verification struct {
	Checked  int       `json:"checked"`
	Problems []Problem `json:"problems"`
}
