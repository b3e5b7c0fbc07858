package api

// ActAsHeader names the account that an operator's request is made for.
const ActAsHeader = "X-Act-As"

// AdminAccount is the first account. It has admin.key and the local socket, and is always an operator.
const AdminAccount = "admin"

// Role says what an account's keys may do.
type Role string

// The roles.
const (
	RoleUser     Role = "user"
	RoleOperator Role = "operator"
)

// Quota names a limit on an account.
type Quota string

// The quotas.
const (
	QuotaSandboxes Quota = "sandboxes"
	QuotaCommands  Quota = "commands"
	QuotaVCPUs     Quota = "vcpus"
	QuotaMemory    Quota = "memory_mib"
	QuotaStorage   Quota = "storage_mib"
	QuotaRequests  Quota = "requests_per_minute"
)

// AllQuotas lists them.
func AllQuotas() []Quota {
	return []Quota{QuotaSandboxes, QuotaCommands, QuotaVCPUs, QuotaMemory, QuotaStorage, QuotaRequests}
}

// Unlimited is the value of a quota that sets no limit.
const Unlimited = -1

// Quotas are limits by name.
type Quotas map[Quota]int64

// Limit returns a quota, if there is one.
func (q Quotas) Limit(name Quota) (limit int64, limited bool) {
	limit, limited = q[name]
	return limit, limited && limit != Unlimited
}

// Account is who sandboxes, keys and credit belong to.
type Account struct {
	ID        string            `json:"id"`
	Role      Role              `json:"role" enum:"user,operator"`
	Suspended bool              `json:"suspended" doc:"Its keys are refused, and its sandboxes paused"`
	Quotas    Quotas            `json:"quotas" doc:"Those in force, by name: sandboxes, commands, vcpus, memory_mib, storage_mib, requests_per_minute"`
	OwnQuotas Quotas            `json:"own_quotas" doc:"Those set for it in place of the defaults. -1 is unlimited"`
	InUse     map[Quota]float64 `json:"in_use" doc:"What counts against each quota now, but for requests"`
	Balance   *Credits          `json:"balance_microcredits,omitempty" doc:"Present while billing is on. Running sandboxes are counted to this second"`
	CreatedAt Time              `json:"created_at" format:"date-time"`
}

// AccountRequest asks for an account.
type AccountRequest struct {
	ID     string `json:"id" doc:"Lower-case letters, digits and . _ @ + -, beginning with a letter or a digit"`
	Role   Role   `json:"role,omitempty" enum:"user,operator" doc:"user if absent"`
	Quotas Quotas `json:"quotas,omitempty" doc:"In place of the defaults. -1 is unlimited"`
}

// NewAccount is an account and its first key.
type NewAccount struct {
	Account
	Key NewKey `json:"key"`
}

// AccountEdit changes an account. What is absent stays as it is.
type AccountEdit struct {
	Role        Role    `json:"role,omitempty" enum:"user,operator"`
	Suspended   *bool   `json:"suspended,omitempty"`
	Quotas      Quotas  `json:"quotas,omitempty" doc:"Each is set. -1 is unlimited"`
	ResetQuotas []Quota `json:"reset_quotas,omitempty" doc:"Each goes back to the default"`
}

// Key describes an API key.
type Key struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	Hint       string `json:"hint" doc:"Its first and last few characters"`
	CreatedAt  Time   `json:"created_at" format:"date-time"`
	LastUsedAt *Time  `json:"last_used_at,omitempty" format:"date-time" doc:"To the minute"`
	RevokedAt  *Time  `json:"revoked_at,omitempty" format:"date-time"`
}

// KeyRequest asks for an API key.
type KeyRequest struct {
	Name string `json:"name" doc:"What it is for"`
}

// NewKey is the only answer that has a key itself.
type NewKey struct {
	Key
	Secret string `json:"secret" doc:"What to send as X-Api-Key. It is not stored, and cannot be shown again"`
}

// TokenPrefix begins a token for one sandbox.
const TokenPrefix = "skp_sb_"

// AccessToken describes a sandbox's token, or says that it has none.
type AccessToken struct {
	Enabled   bool   `json:"enabled"`
	Hint      string `json:"token_hint,omitempty"`
	CreatedAt *Time  `json:"created_at,omitempty" format:"date-time"`
	RotatedAt *Time  `json:"rotated_at,omitempty" format:"date-time"`
}

// NewAccessToken is the only answer that has a token itself.
type NewAccessToken struct {
	Token     string `json:"token" doc:"What to send as X-Api-Key. It is not stored, and cannot be shown again"`
	Enabled   bool   `json:"enabled"`
	CreatedAt Time   `json:"created_at" format:"date-time"`
	RotatedAt *Time  `json:"rotated_at,omitempty" format:"date-time"`
}
