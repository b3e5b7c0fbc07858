//go:build linux

package eqvps

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
)

// EQVPS's limits and defaults. Times are in seconds.
const (
	maxEphemeralTTL  = 86400
	maxPersistentTTL = 30 * 86400
	defaultIdle      = 300
	maxIdle          = 3600
	defaultTimeout   = 30
	maxTimeout       = 55
	maxFileBytes     = 5 << 20
)

type tariff struct {
	name, shape string
	// promisedGiB is the disk that EQVPS gives.
	promisedGiB int
}

var tariffs = []tariff{
	{"micro", "s-0.25vcpu-512mb", 3},
	{"small", "s-0.5vcpu-1gb", 5},
	{"standard", "s-1vcpu-2gb", 10},
	{"plus", "s-2vcpu-4gb", 15},
	{"pro", "s-4vcpu-8gb", 20},
	{"max", "s-8vcpu-16gb", 40},
}

func (t tariff) diskMiB() int {
	return (t.promisedGiB<<10 + api.DiskStepMiB - 1) / api.DiskStepMiB * api.DiskStepMiB
}

func findTariff(name string) (tariff, error) {
	var names []string
	for _, t := range tariffs {
		if t.name == name {
			return t, nil
		}
		names = append(names, t.name)
	}
	return tariff{}, invalid("unknown tariff %.64q; choose one of %s", name, strings.Join(names, ", "))
}

type tariffView struct {
	Name   string  `json:"name"`
	Shape  string  `json:"shape"`
	VCPU   float64 `json:"vcpu"`
	RAMMB  int     `json:"ram_mb"`
	DiskGB int     `json:"disk_gb"`
	Price  struct {
		PerHour float64 `json:"per_hour"`
	} `json:"price_usd"`
}

func listTariffs(c *call) (any, error) {
	shapes, err := c.mayfly.Shapes(c.ctx)
	if err != nil {
		return nil, err
	}
	views := []tariffView{}
	for _, t := range tariffs {
		if i := slices.IndexFunc(shapes, func(s api.Shape) bool { return s.ID == t.shape }); i >= 0 {
			s := shapes[i]
			views = append(views, tariffView{
				Name: t.name, Shape: s.ID, VCPU: float64(cmp.Or(s.CPUQuotaPct, 100*s.VCPU)) / 100, RAMMB: s.MemMiB, DiskGB: t.diskMiB() >> 10,
			})
		}
	}
	return map[string]any{"tariffs": views, "limits": map[string]int{
		"ephemeral_ttl_seconds": maxEphemeralTTL, "persistent_ttl_seconds": maxPersistentTTL, "idle_timeout_seconds": maxIdle,
		"command_timeout_seconds": maxTimeout, "output_bytes": api.MaxOutputBytes, "task_output_bytes": keptBytes, "file_bytes": maxFileBytes,
	}}, nil
}
