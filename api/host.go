package api

import "regexp"

// The states of a host.
const (
	HostActive   = "active"
	HostDraining = "draining"
	HostDead     = "dead"
)

// LocalHost is the id of the one host of a server that is not a cluster.
const LocalHost = "local"

// Host describes a machine that runs sandboxes, in CreateOS's terms.
type Host struct {
	ID       string   `json:"id"`
	Status   string   `json:"status" doc:"active, draining or dead"`
	FreeMiB  int      `json:"free_mib" doc:"Memory for VMs, less the shapes of those that run. Memory is overcommitted, so at 0 more may still fit"`
	VMCount  int      `json:"vm_count" doc:"VMs that serve a sandbox"`
	CPUs     int      `json:"cpus"`
	MemMiB   int      `json:"mem_mib" doc:"Memory for VMs"`
	Rootfses []string `json:"rootfses" doc:"As in /v1/rootfs"`

	Drained bool              `json:"drained,omitempty" doc:"It is draining, runs no sandbox, and has nothing that is not in the bucket"`
	SeenAt  *Time             `json:"seen_at,omitempty" format:"date-time" doc:"In a cluster, when it was last heard"`
	Labels  map[string]string `json:"labels,omitempty" doc:"For operators"`
	Address string            `json:"address,omitempty" doc:"For operators"`
	Version string            `json:"version,omitempty" doc:"For operators"`
	VMM     string            `json:"vmm,omitempty" doc:"For operators"`

	Obstacle string `json:"obstacle,omitempty" doc:"Only in the answer to a drain, which may be repeated: what keeps the drain from ending, if anything but time does"`
}

// Placement says where in a cluster a sandbox may run. Only an operator may give it.
type Placement struct {
	HostID       string            `json:"host_id,omitempty" maxLength:"63" doc:"For operators: the host to start it on. It may later move"`
	NodeSelector map[string]string `json:"node_selector,omitempty" doc:"For operators: labels that every host it runs on must have"`
}

// IsZero reports whether any host will do.
func (p Placement) IsZero() bool { return p.HostID == "" && len(p.NodeSelector) == 0 }

var (
	hostID    = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$`)
	hostLabel = regexp.MustCompile(`^[A-Za-z0-9._/-]*$`)
)

// CheckHostID refuses one that a host could not have.
func CheckHostID(id string) error {
	if len(id) > MaxHostIDBytes || !hostID.MatchString(id) {
		return Errorf(ReasonInvalid, "%.100q cannot be a host's name; use up to %d lower-case letters, digits, and inner dots and dashes", id, MaxHostIDBytes)
	}
	return nil
}

// CheckHostLabels refuses a host's labels, or a selector of them, that are not valid.
func CheckHostLabels(labels map[string]string) error {
	if len(labels) > MaxHostLabels {
		return Errorf(ReasonInvalid, "there are %d host labels; the limit is %d", len(labels), MaxHostLabels)
	}
	for key, value := range labels {
		if key == "" || max(len(key), len(value)) > MaxHostLabelBytes || !hostLabel.MatchString(key+value) {
			return Errorf(ReasonInvalid, "the host label %.100q is not valid; a key and a value may each have up to %d letters, digits and . _ / -", key, MaxHostLabelBytes)
		}
	}
	return nil
}
