//go:build linux

package control

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
)

func shape(id string, vcpu, memMiB, cpuPercent int) api.Shape {
	return api.Shape{ID: id, VCPU: vcpu, MemMiB: memMiB, DefaultDiskMiB: api.DiskStepMiB, CPUQuotaPct: cpuPercent}
}

// Shapes lists the sizes of sandbox.
func Shapes() []api.Shape {
	return []api.Shape{
		shape("s-1vcpu-256mb", 1, 256, 0),
		shape("s-0.25vcpu-512mb", 1, 512, 25),
		shape("s-0.5vcpu-1gb", 1, 1024, 50),
		shape("s-1vcpu-1gb", 1, 1024, 0),
		shape("s-1vcpu-2gb", 1, 2048, 0),
		shape("s-2vcpu-2gb", 2, 2048, 0),
		shape("s-2vcpu-4gb", 2, 4096, 0),
		shape("s-4vcpu-4gb", 4, 4096, 0),
		shape("s-4vcpu-8gb", 4, 8192, 0),
		shape("s-8vcpu-8gb", 8, 8192, 0),
		shape("s-8vcpu-16gb", 8, 16384, 0),
	}
}

// FindShape returns the size that has an id.
func FindShape(id string) (api.Shape, error) {
	var choices []string
	for _, s := range Shapes() {
		if s.ID == id {
			return s, nil
		}
		choices = append(choices, s.ID)
	}
	fault, problem := "unknown", fmt.Sprintf("unknown shape %.64q", id)
	if id == "" {
		fault, problem = "required", "shape is required"
	}
	return api.Shape{}, &api.Error{
		Reason: api.ReasonInvalid, Message: problem + "; choose one of " + strings.Join(choices, ", "),
		Fields: map[string]any{"shape": fault, "choices": choices},
	}
}

func cpuMillisOf(s api.Shape) int { return 10 * cmp.Or(s.CPUQuotaPct, 100*s.VCPU) }

func templateOf(image string, s api.Shape, diskMiB int) host.Template {
	return host.Template{Image: image, VCPUs: s.VCPU, MemMiB: s.MemMiB, DiskMiB: cmp.Or(diskMiB, s.DefaultDiskMiB)}
}

func defaultShape() api.Shape {
	s, _ := FindShape(api.DefaultShape)
	return s
}

// DefaultTemplate is what a sandbox with the default image and shape is restored from.
func DefaultTemplate() host.Template { return templateOf(api.DefaultRootfs, defaultShape(), 0) }
