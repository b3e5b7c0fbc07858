// Package protocol is what the host and the agent in a guest say to each other.
//
// From the bottom up: a byte pipe that the VMM provides; the link, which finds
// the start of a session on that pipe; yamux, which gives each call a stream;
// and frames. A call is a request frame from the host, data frames either way,
// and one reply frame from the agent.
//
// A snapshot freezes the agent that it was taken with, so fields and operations
// may be added, but never change their meaning.
package protocol

import (
	"errors"
	"slices"
	"syscall"

	"github.com/mayfly-vm/mayfly/api"
)

// Version is the protocol that this build speaks.
const Version = 1

// PortName names the virtio-serial port that carries the link.
const PortName = "mayfly.agent"

// Op is the kind of a call. An agent lists those it knows when a session starts.
type Op string

// The operations.
const (
	OpClaim    Op = "claim"
	OpSettle   Op = "settle"
	OpExec     Op = "exec"
	OpStdin    Op = "stdin"
	OpSignal   Op = "signal"
	OpUpload   Op = "upload"
	OpDownload Op = "download"
	OpUnpack   Op = "unpack"
	OpPack     Op = "pack"
	OpStat     Op = "stat"
	OpList     Op = "list"
	OpMkdir    Op = "mkdir"
	OpRemove   Op = "remove"

	OpQuiesce   Op = "quiesce"
	OpWake      Op = "wake"
	OpWatch     Op = "watch"
	OpTerminate Op = "terminate"
	OpGrow      Op = "grow"
	OpMemory    Op = "memory"

	OpRaiseNIC Op = "raise_nic"
	OpDial     Op = "dial"

	OpSetDefaults Op = "set_defaults"
	OpStart       Op = "start"

	OpSpawn      Op = "spawn"
	OpProcesses  Op = "processes"
	OpAwait      Op = "await"
	OpFeed       Op = "feed"
	OpCloseStdin Op = "close_stdin"
	OpResize     Op = "resize"
	OpKill       Op = "kill"
	OpStop       Op = "stop"
	OpFollow     Op = "follow"
	OpShell      Op = "shell"
	OpSSH        Op = "ssh"
	OpSync       Op = "sync"

	OpCode      Op = "code"
	OpInterrupt Op = "interrupt"
	OpReset     Op = "reset"

	OpEquip Op = "equip"
	OpStep  Op = "step"
	OpHalt  Op = "halt"
	OpRenew Op = "renew"
)

// upkeep reports whether an operation is the host's own, and not a user's.
func (op Op) upkeep() bool {
	return slices.Contains([]Op{OpClaim, OpQuiesce, OpWake, OpWatch, OpTerminate, OpGrow, OpMemory}, op)
}

// connects reports whether an operation lasts for as long as its client likes.
func (op Op) connects() bool {
	return slices.Contains([]Op{OpDial, OpFollow, OpShell, OpSSH}, op)
}

// steers reports whether an operation acts on a command that has been started.
func (op Op) steers() bool {
	return slices.Contains([]Op{OpStdin, OpSignal, OpKill, OpStop, OpInterrupt, OpReset}, op)
}

// Request opens a call.
type Request struct {
	Op    Op     `json:"op"`
	Claim *Claim `json:"claim,omitempty"`
	Exec  *Exec  `json:"exec,omitempty"`
	Input *Input `json:"input,omitempty"`
	File  *File  `json:"file,omitempty"`
	// Upkeep makes a call the host's own, whatever its Op. Those do not count against a sandbox's limits.
	Upkeep bool `json:"-"`

	// SyncMS is how long OpQuiesce may wait for the disk to be written out. That
	// runs the pre-pause hooks, and freezes every command until OpWake.
	SyncMS int64 `json:"sync_ms,omitempty"`
	// UnixNano is the time, for OpWake.
	UnixNano int64 `json:"unix_nano,omitempty"`
	// Handled is the Serial of the last Wish that was acted on. OpWatch waits for another.
	Handled int64 `json:"handled,omitempty"`
	// DiskBytes is the size that the disk now has, for OpGrow.
	DiskBytes int64 `json:"disk_bytes,omitempty"`
	// Port is for OpDial, whose data frames carry a TCP connection to it.
	Port int `json:"port,omitempty"`
	// HalfClose has the agent send an end frame when the port stops sending, and go on taking data.
	HalfClose bool `json:"half_close,omitempty"`
	// SSHKeys are for OpSSH, which with none lets anyone in. With some, OpDial
	// falls back to OpSSH if nothing answers.
	SSHKeys []string `json:"ssh_keys,omitempty"`

	// Process addresses a managed process.
	Process *Process `json:"process,omitempty"`
	// Tree names, for OpSync, one client's view of the directory in File.
	Tree string `json:"tree,omitempty"`
	// TimeoutMS is for OpCode, whose data frames carry the code.
	TimeoutMS int64 `json:"timeout_ms,omitempty"`

	// Defaults is for OpSetDefaults, which comes once, before the first snapshot.
	Defaults *Defaults `json:"defaults,omitempty"`
	// Start is for OpStart, which replies once the command is ready, and leaves it running.
	Start *api.Start `json:"start,omitempty"`

	// Runner is for OpEquip, and Step for OpStep.
	Runner *Runner `json:"runner,omitempty"`
	Step   *Step   `json:"step,omitempty"`
}

// Defaults are an image's ENV, WORKDIR and USER.
type Defaults struct {
	Env  map[string]string `json:"env,omitempty"`
	Dir  string            `json:"dir,omitempty"`
	User string            `json:"user,omitempty"`
}

// Claim makes a restored guest a particular sandbox.
type Claim struct {
	UnixNano int64             `json:"unix_nano"`
	Entropy  []byte            `json:"entropy,omitempty"`
	Hostname string            `json:"hostname"`
	Env      map[string]string `json:"env,omitempty"`
	// Wake ends with what OpWake does.
	Wake bool `json:"wake,omitempty"`
	// Same says that this is a resume, and not a copy or a rollback.
	Same bool `json:"same,omitempty"`
}

// Wish is what a sandbox has asked to have done to itself.
type Wish struct {
	Serial int64  `json:"serial"`
	Action string `json:"action"`
	Reason string `json:"reason,omitempty"`
}

// The actions of a Wish.
const (
	WishPause  = "pause"
	WishDelete = "delete"
)

// Exec runs a command.
type Exec struct {
	ID        string            `json:"id,omitempty"`
	Argv      []string          `json:"argv,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	Cwd       string            `json:"cwd,omitempty"`
	User      string            `json:"user,omitempty"`
	TimeoutMS int64             `json:"timeout_ms,omitempty"`
	// HasStdin announces data frames and an end frame after the request.
	HasStdin  bool `json:"has_stdin,omitempty"`
	KeepStdin bool `json:"keep_stdin,omitempty"`
	// MaxOutput, if set, is how much of each stream is sent; the rest is dropped.
	MaxOutput int64 `json:"max_output,omitempty"`
	// Terminal is for OpSpawn and OpShell. With it, no Argv means a login shell.
	Terminal *api.TerminalSize `json:"terminal,omitempty"`
}

// Process is the argument of every operation on a managed process.
type Process struct {
	ID string `json:"id"`
	// WaitMS is how long OpAwait waits, or the grace that OpStop gives.
	WaitMS int64 `json:"wait_ms,omitempty"`
	// Tree has OpAwait wait for all that the process started.
	Tree   bool             `json:"tree,omitempty"`
	Signal string           `json:"signal,omitempty"`
	Size   api.TerminalSize `json:"size,omitzero"`
	// After is the last piece of output that OpFollow leaves out.
	After int64 `json:"after,omitempty"`
}

// Input addresses a running command, for OpStdin and OpSignal.
type Input struct {
	ExecID   string `json:"exec_id"`
	Signal   string `json:"signal,omitempty"`
	KeepOpen bool   `json:"keep_open,omitempty"`
}

// File is the argument of every file operation.
type File struct {
	Path        string  `json:"path"`
	FollowLinks bool    `json:"follow_links,omitempty"`
	Mode        *uint32 `json:"mode,omitempty"`
	User        string  `json:"user,omitempty"`
	Recursive   bool    `json:"recursive,omitempty"`
	Offset      int     `json:"offset,omitempty"`
	Limit       int     `json:"limit,omitempty"`
}

// Reply ends a call. It is also the payload of a started frame.
type Reply struct {
	Fault   *Fault         `json:"fault,omitempty"`
	Exit    *api.Exit      `json:"exit,omitempty"`
	Info    *api.FileInfo  `json:"info,omitempty"`
	Entries []api.FileInfo `json:"entries,omitempty"`
	Total   int            `json:"total,omitempty"`
	Bytes   int64          `json:"bytes,omitempty"`
	Wish    *Wish          `json:"wish,omitempty"`
	// Synced says that OpQuiesce got the disk written out in time.
	Synced bool `json:"synced,omitempty"`

	Process *api.Process `json:"process,omitempty"`
	// Seq numbers OpFeed's input. From OpFollow it is the oldest output, if what came next is gone.
	Seq int64 `json:"seq,omitempty"`
	// TimedOut and StateLost are from OpCode, as is an Exit if the interpreter died in it.
	TimedOut  bool `json:"timed_out,omitempty"`
	StateLost bool `json:"state_lost,omitempty"`
	// WasRunning is from OpInterrupt.
	WasRunning bool `json:"was_running,omitempty"`

	// Version is from OpEquip, and Ended from OpStep and OpHalt.
	Version string   `json:"version,omitempty"`
	Ended   *StepEnd `json:"ended,omitempty"`
}

// Fault is an operation that failed in the guest.
type Fault struct {
	Message string        `json:"message"`
	Errno   syscall.Errno `json:"errno,omitempty"`
}

func (f *Fault) Error() string { return f.Message }

// FaultOf describes err for the host, keeping its errno.
func FaultOf(err error) *Fault {
	fault := &Fault{Message: err.Error()}
	if inner, ok := errors.AsType[*Fault](err); ok {
		fault.Errno = inner.Errno
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		fault.Errno = errno
	}
	return fault
}
