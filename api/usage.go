package api

import "time"

// Bucket is the step of a series. Days are UTC's.
type Bucket string

// The buckets.
const (
	BucketHour Bucket = "hour"
	BucketDay  Bucket = "day"
)

// Length is how long a bucket lasts.
func (b Bucket) Length() time.Duration {
	if b == BucketDay {
		return 24 * time.Hour
	}
	return time.Hour
}

// Period is a stretch of time that a request asks about. What is zero is left to the route.
type Period struct {
	From, To time.Time
	Bucket   Bucket
}

// Prices are what an account pays.
type Prices struct {
	Billing        bool               `json:"billing" doc:"If false, nothing is charged"`
	ShapeHour      map[string]Credits `json:"shape_hour_microcredits" doc:"What an hour of running costs, for every shape"`
	MinimumSeconds int64              `json:"minimum_seconds" doc:"The least that a sandbox is charged for"`
}

// Consumed is what some sandboxes have used.
type Consumed struct {
	Sandboxes      int64   `json:"sandboxes" doc:"Created or forked. The judge's are not counted, though their time is"`
	RunningSeconds int64   `json:"running_seconds"`
	VCPUSeconds    float64 `json:"vcpu_seconds"`
	GiBSeconds     float64 `json:"memory_gib_seconds"`
	Cost           Credits `json:"cost_microcredits"`
}

// UsageBucket is what was used in an hour or a day.
type UsageBucket struct {
	Start Time `json:"ts" format:"date-time"`
	Consumed
}

// UsageReport is what an account has used, to this second.
type UsageReport struct {
	From    Time                `json:"from" format:"date-time" doc:"Rounded down to a whole bucket"`
	To      Time                `json:"to" format:"date-time" doc:"Rounded up to one"`
	Bucket  Bucket              `json:"bucket" enum:"hour,day"`
	Total   Consumed            `json:"total"`
	ByShape map[string]Consumed `json:"by_shape"`
	Buckets []UsageBucket       `json:"buckets" doc:"Oldest first, empty ones too"`
	Balance *Credits            `json:"balance_microcredits,omitempty" doc:"Present while billing is on"`
}

// EntryKind says what a line of the ledger is for.
type EntryKind string

// The kinds of entry.
const (
	EntryUsage   EntryKind = "usage"
	EntryMinimum EntryKind = "minimum"
	EntryGrant   EntryKind = "grant"
	EntryTopUp   EntryKind = "top_up"
)

// Entry is a line of the ledger. None is ever changed or deleted.
type Entry struct {
	ID        int64     `json:"id"`
	Kind      EntryKind `json:"kind" enum:"usage,minimum,grant,top_up"`
	At        Time      `json:"at" format:"date-time" doc:"For usage, when that stretch of running began"`
	Amount    Credits   `json:"amount_microcredits" doc:"Added to the balance, so a charge is negative"`
	SandboxID string    `json:"sandbox_id,omitempty"`
	Name      string    `json:"sandbox_name,omitempty"`
	Shape     string    `json:"shape,omitempty"`
	Seconds   int64     `json:"seconds,omitempty"`
	Hourly    Credits   `json:"hourly_microcredits,omitempty"`
	Note      string    `json:"note,omitempty"`
}

// TopUp adds credit to an account.
type TopUp struct {
	Amount Credits `json:"amount_microcredits" doc:"Negative to take some back"`
	Note   string  `json:"note,omitempty" doc:"The account sees it in its ledger"`

	// IdempotencyKey is sent as IdempotencyHeader.
	IdempotencyKey string `json:"-"`
}

// Feed is a part of a list that is too long to count, newest first.
type Feed[T any] struct {
	Data []T    `json:"data"`
	Next string `json:"next,omitempty" doc:"The cursor of the next part, if there is one"`
}
