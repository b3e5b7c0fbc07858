package api

// Load is what a sandbox was using at some time.
type Load struct {
	MemoryBytes  int64   `json:"memory_bytes" doc:"What the guest cannot give to a new program"`
	MemoryPct    float64 `json:"memory_pct"`
	CPUCoresUsed float64 `json:"cpu_cores_used" doc:"The average since the reading before"`
	CPUPct       float64 `json:"cpu_pct" doc:"Of the cores that it is allocated"`
}

// SandboxMetrics is what a running sandbox is using now.
type SandboxMetrics struct {
	SandboxID string `json:"sandbox_id"`
	Load
	MemoryLimitBytes  int64   `json:"memory_limit_bytes"`
	CPUCoresAllocated float64 `json:"cpu_cores_allocated"`
	AsOf              Time    `json:"as_of" format:"date-time"`
}

// LoadPoint is one reading of a series.
type LoadPoint struct {
	At Time `json:"ts" format:"date-time"`
	Load
}

// LoadSeries is a sandbox's last hour. It is kept in the server's memory.
type LoadSeries struct {
	SandboxID     string      `json:"sandbox_id"`
	StepSeconds   int         `json:"step_seconds"`
	WindowSeconds int         `json:"window_seconds"`
	Points        []LoadPoint `json:"points" doc:"Oldest first. There are none for the time that it did not run"`
}

// Compute is time that sandboxes ran for, times their size.
type Compute struct {
	VCPUSeconds float64 `json:"vcpu_seconds"`
	GiBSeconds  float64 `json:"memory_gib_seconds"`
}

// MetricsWindow sums up a period.
type MetricsWindow struct {
	From            Time                `json:"from" format:"date-time" doc:"Rounded down to a whole hour, or day for a long period"`
	To              Time                `json:"to" format:"date-time" doc:"Rounded up to one"`
	Spawned         int64               `json:"spawned"`
	Destroyed       int64               `json:"destroyed" doc:"Those that failed too"`
	LifetimeSeconds int64               `json:"lifetime_seconds" doc:"Running time"`
	Compute         Compute             `json:"compute"`
	BandwidthBytes  int64               `json:"bandwidth_bytes" doc:"Sent. It is counted when a sandbox is paused or ends"`
	ByShape         map[string]Consumed `json:"by_shape"`
}

// Metrics sums up an account's sandboxes.
type Metrics struct {
	Current map[Status]int `json:"current" doc:"By status"`
	Window  MetricsWindow  `json:"window"`
}

// MetricsBucket counts sandboxes in an hour or a day.
type MetricsBucket struct {
	Start     Time  `json:"ts" format:"date-time"`
	Spawned   int64 `json:"spawned"`
	Destroyed int64 `json:"destroyed"`
	Running   int64 `json:"running" doc:"On average, rounded up"`
}

// MetricsSeries counts an account's sandboxes over time.
type MetricsSeries struct {
	From    Time            `json:"from" format:"date-time"`
	To      Time            `json:"to" format:"date-time"`
	Bucket  Bucket          `json:"bucket" enum:"hour,day"`
	Buckets []MetricsBucket `json:"buckets" doc:"Oldest first, empty ones too"`
}
