package api

// What the CPU rule may do.
const (
	CPURulePause   = "pause"
	CPURuleDestroy = "destroy"
)

// Rates say what running costs while billing is on.
type Rates struct {
	VCPUHour        Credits            `json:"vcpu_hour_microcredits" doc:"A shape with a share of a core pays that share"`
	GiBHour         Credits            `json:"gib_hour_microcredits" doc:"For the shape's memory"`
	ShapeHour       map[string]Credits `json:"shape_hour_microcredits" doc:"For these shapes, in place of both"`
	MinimumSeconds  int64              `json:"minimum_seconds" doc:"A sandbox that ran for less is charged the rest when it is destroyed"`
	StartingCredits Credits            `json:"starting_microcredits" doc:"Granted once to each account"`
}

// Hourly returns the price of a shape that has so many thousandths of a vCPU.
func (r Rates) Hourly(shape string, cpuMillis, memMiB int) Credits {
	if price, ok := r.ShapeHour[shape]; ok {
		return price
	}
	return r.VCPUHour*Credits(cpuMillis)/1000 + r.GiBHour*Credits(memMiB)/1024
}

// Settings are the operator's. They take effect at once, and are kept in the database.
type Settings struct {
	Billing bool `json:"billing" doc:"Running is charged for, and needs credit. It is metered either way"`
	Rates
	DefaultQuotas Quotas `json:"default_quotas" doc:"For each account that is not an operator's"`

	CPURulePercent int64  `json:"cpu_rule_percent" doc:"A sandbox is stopped if it averages more than this share of its vCPUs. 0 is off"`
	CPURuleSeconds int64  `json:"cpu_rule_seconds" doc:"The time over which that is taken"`
	CPURuleAction  string `json:"cpu_rule_action" enum:"pause,destroy"`

	KeepSandboxesDays int64 `json:"keep_sandboxes_days" doc:"For an ended sandbox's record and timeline. 0 is for ever"`
	KeepTimelineDays  int64 `json:"keep_timeline_days" doc:"For commands, transfers and denied connections. 0 is for ever"`
	KeepAuditDays     int64 `json:"keep_audit_days" doc:"0 is for ever"`
}

// DefaultSettings are those of a new installation.
func DefaultSettings() Settings {
	return Settings{
		Rates:         Rates{VCPUHour: 3_600_000, GiBHour: 1_800_000, ShapeHour: map[string]Credits{}, StartingCredits: 500 * Credit},
		DefaultQuotas: Quotas{}, CPURuleSeconds: 900, CPURuleAction: CPURulePause,
		KeepSandboxesDays: 90, KeepTimelineDays: 90, KeepAuditDays: 365,
	}
}

// SettingsEdit changes settings. What is absent stays as it is.
type SettingsEdit struct {
	Billing           *bool              `json:"billing,omitempty"`
	VCPUHour          *Credits           `json:"vcpu_hour_microcredits,omitempty"`
	GiBHour           *Credits           `json:"gib_hour_microcredits,omitempty"`
	ShapeHour         map[string]Credits `json:"shape_hour_microcredits,omitempty" doc:"Each is set; -1 removes a shape's own price"`
	MinimumSeconds    *int64             `json:"minimum_seconds,omitempty"`
	StartingCredits   *Credits           `json:"starting_microcredits,omitempty"`
	DefaultQuotas     Quotas             `json:"default_quotas,omitempty" doc:"Each is set; -1 removes one"`
	CPURulePercent    *int64             `json:"cpu_rule_percent,omitempty"`
	CPURuleSeconds    *int64             `json:"cpu_rule_seconds,omitempty"`
	CPURuleAction     string             `json:"cpu_rule_action,omitempty" enum:"pause,destroy"`
	KeepSandboxesDays *int64             `json:"keep_sandboxes_days,omitempty"`
	KeepTimelineDays  *int64             `json:"keep_timeline_days,omitempty"`
	KeepAuditDays     *int64             `json:"keep_audit_days,omitempty"`
}
