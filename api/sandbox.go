package api

import (
	"encoding/json"
	"time"
)

// Status is a sandbox's state.
type Status string

// The states of a sandbox. CreateOS's clients reject any other.
const (
	StatusCreating   Status = "creating"
	StatusRunning    Status = "running"
	StatusPausing    Status = "pausing"
	StatusPaused     Status = "paused"
	StatusResuming   Status = "resuming"
	StatusForking    Status = "forking"
	StatusError      Status = "error"
	StatusDestroying Status = "destroying"
	StatusDestroyed  Status = "destroyed"
	StatusFailed     Status = "failed"
)

// Statuses lists every state.
func Statuses() []Status {
	return []Status{
		StatusCreating, StatusRunning, StatusPausing, StatusPaused, StatusResuming,
		StatusForking, StatusError, StatusDestroying, StatusDestroyed, StatusFailed,
	}
}

// Ended reports whether s is final.
func (s Status) Ended() bool { return s == StatusDestroyed || s == StatusFailed }

// Defaults for a sandbox.
const (
	DefaultShape  = "s-1vcpu-1gb"
	DefaultRootfs = "base"
)

// CreateRequest asks for a sandbox.
type CreateRequest struct {
	Shape   string            `json:"shape,omitempty" doc:"An id from /v1/shapes. Required, unless snapshot_id is given"`
	Rootfs  string            `json:"rootfs,omitempty" doc:"A name from /v1/rootfs, a template's name or id, or an OCI reference with a tag or a slash; base if absent"`
	Name    string            `json:"name,omitempty" doc:"A lower-case DNS label, unique among the owner's live sandboxes. It becomes the hostname"`
	DiskMiB int               `json:"disk_mib,omitempty" doc:"A multiple of 10240 up to 61440; the shape's default if absent"`
	Envs    map[string]string `json:"envs,omitempty" doc:"Set for every command. Values are never returned"`
	Labels  map[string]string `json:"labels,omitempty"`
	Egress  []string          `json:"egress,omitempty" doc:"What it may reach. With none it has the server's default, which allows all unless its operator has set another"`
	Region  string            `json:"region,omitempty" maxLength:"64" doc:"Recorded and returned; it has no effect"`

	SSHKeys []string `json:"ssh_pubkeys,omitempty" doc:"With any, SSH needs one of them as well as the API key"`

	RegistryAuth []RegistryAuth `json:"registry_auth,omitempty" doc:"For a rootfs that must be pulled. It is not stored"`

	SnapshotID string `json:"snapshot_id,omitempty" doc:"In place of rootfs: the id or name of a snapshot to start from"`
	ColdBoot   bool   `json:"cold_boot,omitempty" doc:"Boot from the snapshot's disk, and leave out its memory"`

	Networks             []NetworkRef `json:"networks,omitempty" doc:"Private networks to join"`
	Disks                []DiskMount  `json:"disks,omitempty" doc:"Buckets to mount"`
	IngressEnabled       bool         `json:"ingress_enabled,omitempty" doc:"Give its ports URLs"`
	IngressTokenRequired bool         `json:"ingress_token_required,omitempty" doc:"Those URLs need a token"`
	Placement
	Lifetime
	TimeoutSeconds int `json:"timeout_seconds,omitempty" doc:"In place of timeout_minutes: destroy it after 1 to 2592000 seconds. It sets only expires_at, which a fork inherits as it is"`

	// IdempotencyKey is sent as IdempotencyHeader.
	IdempotencyKey string `json:"-"`
}

// IdempotencyHeader makes a create or a fork safe to repeat. Once a request with a key has
// succeeded, the same request with that key answers with the same sandboxes, as they then are.
const IdempotencyHeader = "Idempotency-Key"

// Lifetime says when a sandbox is paused or destroyed unasked. Zero is never.
// A sandbox is idle while it has no command, file transfer or request to its URLs in
// progress. Any network traffic keeps it from being paused, too.
type Lifetime struct {
	TimeoutMinutes          int  `json:"timeout_minutes,omitempty" doc:"Destroy it after this long, paused or not: 2 to 1440"`
	SigtermBeforeExpiry     bool `json:"sigterm_before_expiry,omitempty" doc:"Send SIGTERM to its processes a minute before that"`
	AutoPauseAfterSeconds   int  `json:"auto_pause_after_seconds,omitempty" doc:"Pause it when it has been idle this long: 60 to 86400"`
	DestroyAfterIdleSeconds int  `json:"destroy_after_idle_seconds,omitempty" doc:"Destroy it when it has been idle this long: 5 to 86400"`
}

// Sandbox describes a sandbox, live or ended.
type Sandbox struct {
	ID             string            `json:"id"`
	Status         Status            `json:"status"`
	StatusReason   string            `json:"status_reason,omitempty" doc:"Why it failed or cannot resume, or was paused or destroyed unasked"`
	Name           string            `json:"name"`
	IP             string            `json:"ip" doc:"Its address on private networks, while it runs. A resume changes it"`
	Shape          string            `json:"shape"`
	Rootfs         string            `json:"rootfs"`
	Region         string            `json:"region,omitempty"`
	VCPU           int               `json:"vcpu"`
	MemMiB         int               `json:"mem_mib"`
	DiskMiB        int               `json:"disk_mib"`
	Labels         map[string]string `json:"labels,omitempty"`
	Envs           []string          `json:"envs,omitempty" doc:"Names only"`
	Egress         []string          `json:"egress"`
	IngressEnabled bool              `json:"ingress_enabled"`
	BandwidthQuota int64             `json:"bandwidth_quota_bytes" doc:"-1 is unmetered"`
	SpawnMS        float64           `json:"spawn_ms" doc:"Time from the request to a guest that can run commands"`
	RunningSeconds int64             `json:"running_seconds" doc:"In all, so far, rounded up"`
	Cost           Credits           `json:"cost_microcredits,omitempty" doc:"What it has been charged so far"`
	CreatedBy      string            `json:"created_by"`
	CreatedAt      Time              `json:"created_at" format:"date-time"`
	RunningAt      *Time             `json:"running_at,omitempty" format:"date-time"`
	DestroyedAt    *Time             `json:"destroyed_at,omitempty" format:"date-time"`
	PausedAt       *Time             `json:"paused_at,omitempty" format:"date-time" doc:"When it was last paused"`
	LastResumedAt  *Time             `json:"last_resumed_at,omitempty" format:"date-time"`
	ExpiresAt      *Time             `json:"expires_at,omitempty" format:"date-time"`
	ForkedFrom     string            `json:"forked_from,omitempty"`
	SnapshotID     string            `json:"snapshot_id,omitempty" doc:"The snapshot that it was created from, or last rolled back to"`

	HostID       string            `json:"host_id,omitempty" doc:"In a cluster, the host that it runs on, or last ran on"`
	NodeSelector map[string]string `json:"node_selector,omitempty"`
	Durable      bool              `json:"durable,omitempty" doc:"It is paused, and that state is safe in the server's bucket"`
	DurableAt    *Time             `json:"durable_at,omitempty" format:"date-time" doc:"When its last state that reached the bucket was saved. If its host is lost, it can go back to that"`

	SSHKeys              []string `json:"ssh_pubkeys,omitempty"`
	Networks             []string `json:"network_ids,omitempty"`
	IngressURLTemplate   string   `json:"ingress_url_template,omitempty" doc:"Put a port in place of <port>"`
	IngressTokenRequired bool     `json:"ingress_token_required,omitempty"`
	Lifetime
}

// Shape is a size of sandbox.
type Shape struct {
	ID             string `json:"id"`
	VCPU           int    `json:"vcpu"`
	MemMiB         int    `json:"mem_mib"`
	DefaultDiskMiB int    `json:"default_disk_mib"`
	CPUQuotaPct    int    `json:"cpu_quota_pct,omitempty" doc:"Share of one core, for shapes smaller than a core"`
}

// RootfsCatalog lists the root images.
type RootfsCatalog struct {
	Rootfs  []string      `json:"rootfs"`
	Default string        `json:"default"`
	Entries []RootfsEntry `json:"entries"`
}

// RootfsEntry describes one root image.
type RootfsEntry struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}

// Page is a part of a list.
type Page[T any] struct {
	Data       []T        `json:"data"`
	Pagination Pagination `json:"pagination"`
}

// Pagination places a Page in its list.
type Pagination struct {
	Total  int `json:"total"`
	Limit  int `json:"limit"`
	Offset int `json:"offset"`
	Count  int `json:"count"`
}

// Time is written in UTC with exactly three fraction digits, because Python
// before 3.11 parses only 0, 3 or 6. One beyond the years that clients can read,
// as a file's may be, is written as the nearest that they can.
type Time struct{ time.Time }

// MarshalJSON implements json.Marshaler.
func (t Time) MarshalJSON() ([]byte, error) {
	utc := t.UTC()
	if utc.Year() < 1 {
		utc = time.Time{}
	} else if utc.Year() > 9999 {
		utc = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
	}
	return json.Marshal(utc.Format("2006-01-02T15:04:05.000Z"))
}

// Millis gives a duration as the API does: in milliseconds, to the microsecond.
func Millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
