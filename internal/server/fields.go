//go:build linux

package server

import (
	"cmp"
	"reflect"

	"github.com/mayfly-vm/mayfly/api"
)

// Unsupported lists the fields of CreateOS's create, fork and edit that this version lacks.
// Fields that neither knows are ignored, as CreateOS ignores them.
type Unsupported struct {
	BandwidthQuota any `json:"bandwidth_quota_bytes,omitempty" hidden:"true"`
}

// refuse fails if a field asks for anything. Clients send empty values unasked.
func (u Unsupported) refuse() error {
	for field, holder := range reflect.ValueOf(u).Fields() {
		value := holder.Elem()
		if kind := value.Kind(); kind == reflect.Invalid || value.IsZero() || ((kind == reflect.Slice || kind == reflect.Map) && value.Len() == 0) {
			continue
		}
		name := field.Tag.Get("json")
		return api.Errorf(api.ReasonInvalid, "this version of Mayfly does not support %s; leave it out", name[:len(name)-len(",omitempty")])
	}
	return nil
}

// MisnamedEgress has likely guesses at that field's name. Ignored, they would leave a sandbox open.
type MisnamedEgress struct {
	EgressRules  any `json:"egress_rules,omitempty" hidden:"true"`
	Firewall     any `json:"firewall,omitempty" hidden:"true"`
	Allowlist    any `json:"allowlist,omitempty" hidden:"true"`
	AllowedHosts any `json:"allowed_hosts,omitempty" hidden:"true"`
}

func (m MisnamedEgress) refuseGuesses() error {
	return cmp.Or(misnamed(m.EgressRules, "egress_rules", "egress"), misnamed(m.Firewall, "firewall", "egress"),
		misnamed(m.Allowlist, "allowlist", "egress"), misnamed(m.AllowedHosts, "allowed_hosts", "egress"))
}

// misnamed refuses a field that is an easy slip for another. Ignored, it would
// look as if it had worked.
func misnamed(value any, name, meant string) error {
	if value == nil {
		return nil
	}
	return api.Errorf(api.ReasonInvalid, "this route has no field %q; use %q", name, meant)
}
