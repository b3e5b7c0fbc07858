//go:build linux

package host

import (
	"fmt"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/dockerfile"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/network"
)

// What crosses the boundary between control and a host is plain data and byte
// streams, never a path, a descriptor or a process id.

// Ref names a sandbox's VM. A call with another generation is refused.
type Ref struct {
	ID         string `json:"id"`
	Generation int64  `json:"generation"`
}

const (
	pausePrefix = "pause-"
	savePrefix  = "save-"
)

// PauseName is the name of the state in which Pause saves this VM.
func (r Ref) PauseName() string { return fmt.Sprintf("%s%s-%d", pausePrefix, r.ID, r.Generation) }

// NewSaveName returns a name for Save.
func NewSaveName() string { return savePrefix + randomName() }

// Template is what a base snapshot is made of. Sandboxes with equal templates
// are restored from the same snapshot, and share a pool.
type Template struct {
	// Image is a built-in one's name, or what Pull or Build returned.
	Image   string
	VCPUs   int
	MemMiB  int
	DiskMiB int
	// Runner, if set, equips the guest for the judge. Such templates are not pooled.
	Runner *protocol.Runner
	// Start, if set, replaces the image's start command. The snapshot is then kept for as
	// long as Trim is told of StartOf, a template's id.
	Start   *api.Start
	StartOf string

	// Saved, if set, names a saved state to restore in place of an image. With
	// Cold, the base snapshot is made by booting its disk.
	Saved string
	Cold  bool
	// Unpooled is for a saved state that is not expected to be asked for again.
	Unpooled bool

	// Where is for a cluster, and is no part of what the template is.
	Where api.Placement `json:"-"`
}

// resumes reports whether a sandbox goes on where a saved one stopped.
func (t Template) resumes() bool { return t.Saved != "" && !t.Cold }

// Spec describes a sandbox. All but its template is applied when a VM is claimed.
type Spec struct {
	Template Template
	// CPUPercent caps the VM, in percent of one core. Zero leaves it to the
	// number of vCPUs.
	CPUPercent int
	Hostname   string
	Env        map[string]string
	// Same says that the saved state is this sandbox's own, as it was paused.
	Same bool
	// GrowToMiB, if set, is a larger size for the template's disk.
	GrowToMiB int
	// Policy and Traffic, which is that of its earlier VMs, are not for a template with a Runner.
	Policy  Policy
	Traffic Traffic
}

// PullSpec names an image to fetch: by its reference, or as an upload.
type PullSpec struct {
	Owner, Reference, Archive string
	Auth                      []api.RegistryAuth
}

// BuildSpec describes a Dockerfile's build.
type BuildSpec struct {
	Owner, Dockerfile string
	dockerfile.Options
	NoCache bool
	// Images has a Template.Image for each name that the Dockerfile needs.
	Images map[string]string
	// Context is an upload, if there is one.
	Context string
	Policy  Policy
}

// Image describes a root image.
type Image struct {
	// Name is for Template.Image.
	Name string
	// Digest, which only Pull sets, is Docker's id for it.
	Digest string
	Bytes  int64
	// Command is its ENTRYPOINT and CMD.
	Command []string
	// Triggers says that it has ONBUILD steps.
	Triggers bool
}

// Wanted is what control has records of. Trim deletes the rest.
type Wanted struct {
	// Images is true for one that must be kept, and false for one that may be evicted.
	Images map[string]bool
	// Templates has every Template.StartOf, and Uploads those that must not expire.
	Templates, Uploads map[string]bool
	// AsOf is when the records were read. An image that has been used since is spared.
	AsOf time.Time
	// about, if set, is all that the records were asked about.
	about *Inventory
}

// About limits w to what is in an inventory, and so spares whatever has come since or is on its way.
func (w Wanted) About(asked Inventory) Wanted {
	w.about = &asked
	return w
}

func (w Wanted) image(name string) (pinned, named bool) {
	if w.about != nil && !slices.Contains(w.about.Images, name) {
		return true, true
	}
	pinned, named = w.Images[name]
	return pinned, named
}

func (w Wanted) template(id string) bool {
	return w.Templates[id] || (w.about != nil && !slices.Contains(w.about.Templates, id))
}

// UploadSpec names a saved state or a user's image.
type UploadSpec struct {
	Name string
	// Like names a state in the bucket that may have much of it.
	Like string
	// Urgent is for one that something is waiting for.
	Urgent bool
}

// Uploaded is something that is in the bucket.
type Uploaded struct {
	// Machine is the kind of host that its memory needs, if it has any.
	Machine string
	// Bytes were sent for it, beside its assets and its base snapshot.
	Bytes int64
}

// Inventory is what a host keeps, by name.
type Inventory struct {
	// Templates has each Template.StartOf.
	Saved, Images, Templates, Uploads []string
	// Shared has the bucket's names for its assets and base snapshots.
	Shared []string
	// Tight says that its disk is nearly at the floor.
	Tight bool
}

// Offer is what a host can take.
type Offer struct {
	// Machines are the kinds of saved memory that it can restore, and Ready the keys of its prepared templates.
	Machines, Ready    []string
	LimitMiB, LimitVMs int
	// Crammed says that its disk is at the floor.
	Crammed bool
}

// Death reports a sandbox's VM that ended without being asked to.
type Death struct {
	Ref   Ref
	Cause string
	Logs  Logs
}

// Logs is what a VM has said. The guest may have chosen every byte of it.
type Logs struct {
	Console, Monitor []byte
	// Traffic comes only with the end of a VM.
	Traffic Traffic
}

// Started is a VM that has begun to serve a sandbox.
type Started struct {
	Address string
	// Host is set in a cluster.
	Host string
	// Ran is how long its commands have been running already, as beside its post-resume hooks.
	Ran time.Duration
}

// Paused is a VM that has been saved and ended.
type Paused struct {
	Logs
	// Ran is how long its guest took to stand still, as for its pre-pause hooks.
	Ran time.Duration
}

// Policy is what a sandbox may do on the network.
type Policy = network.Policy

// Traffic is what it has done.
type Traffic = network.Traffic

// Holding is a directory that a host keeps. Its kind is api.StoredSnapshot for any
// saved state, since only control knows whose that is.
type Holding struct {
	api.Stored
	// Saved names the state that it holds or was made from, if any.
	Saved      string
	Bytes      int64
	SharedWith int
	// Problem is what Verify found.
	Problem string
}

// Limit bounds a call's time in all and, if Lap is set, between two pieces of its output.
type Limit struct{ Total, Lap time.Duration }

// Spent is how much of a Limit a call used.
type Spent struct {
	Time, LongestLap time.Duration
	Exceeded         bool
	// These say why a call failed: the guest crashed or shut itself down, or its agent said no.
	EndedGuest, Refused bool
}

// Load is what a VM has used of its host.
type Load struct {
	CPU          time.Duration // since it started, on all its threads
	WrittenBytes int64         // the memory that it does not share
}

// Description is what a prepared template holds.
type Description struct{ ImageDigest, ToolVersion string }

// Status is a host's present state.
type Status struct {
	VMM                        string
	Emulated                   bool
	CPUs, MemMiB               int
	Sandboxes, Pooled, Warming int
	// Rebooted says that the machine has restarted since the last daemon did.
	Rebooted bool
	// NoNetwork says why sandboxes have none, if they have none.
	NoNetwork string
}
