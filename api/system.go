package api

// KeyHeader carries the API key.
const KeyHeader = "X-Api-Key"

// Health is the answer of /healthz.
type Health struct {
	Up bool `json:"up"`
}

// Readiness is the answer of /readyz.
type Readiness struct {
	Ready  bool   `json:"ready"`
	Reason string `json:"reason,omitempty"`
}

// Whoami describes the caller.
type Whoami struct {
	UserID string       `json:"user_id"`
	Stats  SandboxStats `json:"stats"`
}

// SandboxStats counts an owner's sandboxes.
type SandboxStats struct {
	Running int `json:"running"`
	Paused  int `json:"paused"`
	Other   int `json:"other"`
	Total   int `json:"total" doc:"Includes ended sandboxes"`
}

// SystemInfo describes the server and its host.
type SystemInfo struct {
	Version   string `json:"version"`
	VMM       string `json:"vmm" doc:"The virtual machine monitor in use"`
	Emulated  bool   `json:"emulated" doc:"True if guests run without hardware virtualisation"`
	Sandboxes int    `json:"sandboxes" doc:"VMs that serve a sandbox"`
	Pooled    int    `json:"pooled" doc:"VMs that are warm and idle"`
	Warming   int    `json:"warming" doc:"VMs on their way into the pool"`
}

// Done is the answer of a call that has nothing to report.
type Done struct {
	OK bool `json:"ok"`
}
