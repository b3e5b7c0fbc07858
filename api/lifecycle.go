package api

// SelfAddress is where, inside a sandbox, POST /self/pause and /self/delete are served.
const SelfAddress = "127.0.0.1:1029"

// EditRequest changes a sandbox. What is absent stays as it is.
type EditRequest struct {
	Labels                  map[string]string `json:"labels,omitempty" doc:"Merged into those that it has"`
	RemoveLabels            []string          `json:"remove_labels,omitempty"`
	TimeoutMinutes          *int              `json:"timeout_minutes,omitempty" doc:"Expire this long from now"`
	TimeoutSeconds          int               `json:"timeout_seconds,omitempty" doc:"The same, in place of that: 1 to 2592000"`
	SigtermBeforeExpiry     *bool             `json:"sigterm_before_expiry,omitempty"`
	DisableTimeout          bool              `json:"disable_timeout,omitempty" doc:"It wins over both"`
	AutoPauseAfterSeconds   *int              `json:"auto_pause_after_seconds,omitempty"`
	DisableAutoPause        bool              `json:"disable_auto_pause,omitempty" doc:"It wins over auto_pause_after_seconds"`
	DestroyAfterIdleSeconds *int              `json:"destroy_after_idle_seconds,omitempty" doc:"0 is never"`
	IngressEnabled          *bool             `json:"ingress_enabled,omitempty" doc:"Turning it off ends the requests in progress, and every token"`
	IngressTokenRequired    *bool             `json:"ingress_token_required,omitempty"`
}

// ResumeRequest resumes a sandbox.
type ResumeRequest struct {
	ColdBoot    bool   `json:"cold_boot,omitempty" doc:"Boot from its disk, and give up its memory and processes"`
	HostID      string `json:"host_id,omitempty" maxLength:"63" doc:"For operators: the host to resume it on"`
	LastDurable bool   `json:"last_durable,omitempty" doc:"Go back to its last state that reached the bucket, and give up any later one, as when that was on a host that is lost"`
}

// ForkRequest copies a sandbox. What it leaves out is inherited.
type ForkRequest struct {
	Count       int               `json:"count,omitempty" doc:"How many children, up to 256; 1 if absent. All are made, or none"`
	StartPaused bool              `json:"start_paused,omitempty"`
	Name        string            `json:"name,omitempty" doc:"For a single child"`
	Envs        map[string]string `json:"envs,omitempty" doc:"In place of all of the source's, for new commands. Running processes keep what they have"`
	AddEnvs     map[string]string `json:"add_envs,omitempty" doc:"Merged into those"`
	Labels      map[string]string `json:"labels,omitempty" doc:"Merged into the source's"`
	Egress      []string          `json:"egress,omitempty" doc:"In place of the source's"`
	SSHKeys     []string          `json:"ssh_pubkeys,omitempty" doc:"In place of the source's"`

	Placement

	IngressEnabled       *bool `json:"ingress_enabled,omitempty"`
	IngressTokenRequired *bool `json:"ingress_token_required,omitempty"`

	TimeoutMinutes          *int  `json:"timeout_minutes,omitempty" doc:"Counted from the fork, also when inherited; 0 is never"`
	TimeoutSeconds          int   `json:"timeout_seconds,omitempty" doc:"In place of that, as for a create"`
	SigtermBeforeExpiry     *bool `json:"sigterm_before_expiry,omitempty"`
	AutoPauseAfterSeconds   *int  `json:"auto_pause_after_seconds,omitempty" doc:"0 is never"`
	DestroyAfterIdleSeconds *int  `json:"destroy_after_idle_seconds,omitempty" doc:"0 is never"`

	// IdempotencyKey is sent as IdempotencyHeader.
	IdempotencyKey string `json:"-"`
}

// Forked is the first child of a fork, and all of them.
type Forked struct {
	Sandbox
	Children []Sandbox `json:"children"`
}

// RollbackRequest puts a snapshot's state in a sandbox's place.
type RollbackRequest struct {
	SnapshotID string `json:"snapshot_id" doc:"The id or name of one of the owner's snapshots"`
	ColdBoot   bool   `json:"cold_boot,omitempty" doc:"Boot from the snapshot's disk, and leave out its memory"`
}

// ResizeRequest grows a sandbox's disk.
type ResizeRequest struct {
	DiskMiB int `json:"disk_mib" doc:"A multiple of 10240 up to 61440, and no less than it has"`
}

// Logs is what a sandbox's VMs have said, with invalid UTF-8 replaced.
type Logs struct {
	ID           string `json:"id"`
	Status       Status `json:"status"`
	StatusReason string `json:"status_reason,omitempty" doc:"The cause of its death, among others"`
	Console      string `json:"console" doc:"The end of the guest's console: the kernel's errors, and what hooks print"`
	VMM          string `json:"vmm" doc:"The monitor's errors"`
}
