//go:build linux

package node

import (
	"context"
	"errors"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/cluster/wire"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
)

var methods = wire.Table[*Node]{}

// A host that has no lease answers the first of these, and leaves the second to another host.
var (
	unleased = map[string]bool{"poll": true, "stop": true, "fate": true, "peers": true, "inventory": true}
	placed   = map[string]bool{"start": true, "prepare": true, "describe": true, "pull": true}
)

// None is the argument or the result of a method that has none.
type None struct{}

// On is an argument that is about one VM.
type On[A any] struct {
	Ref host.Ref
	Arg A
}

// Waiting is an argument whose work may outlast the caller's patience.
type Waiting[A any] struct {
	Arg  A
	Wait time.Duration
}

// Arguments and results.
type (
	// Saving names a new saved state.
	Saving struct {
		Name, From string
		DiskOnly   bool
	}
	// Captured is one that has been made.
	Captured struct {
		host.Paused
		Machine string
	}
	// Errand is a call to a guest.
	Errand struct {
		Request protocol.Request
		Upkeep  bool
		Limit   *host.Limit
	}
	// Answer is its result.
	Answer struct {
		Reply protocol.Reply
		Spent host.Spent
	}
	// Blob names an upload.
	Blob struct{ Owner, ID string }
	// Built is an image, or the line at which its Dockerfile failed.
	Built struct {
		host.Image
		FailedLine *int
	}
	// Bench is a template that is ready for the judge.
	Bench struct {
		host.Description
		Slowdown float64
	}
	// Space is what host.Host.Usage returns.
	Space struct {
		All      []host.Holding
		Free     int64
		Reflinks bool
	}
	// Trimming is what the records want of an inventory.
	Trimming struct {
		Of     host.Inventory
		Wanted host.Wanted
	}
)

func plain[A, R any](name string, answer func(context.Context, *Node, A) (R, error)) wire.Method[A, R] {
	return wire.Define(methods, name, func(ctx context.Context, n *Node, args A, _ protocol.Streams) (R, error) { return answer(ctx, n, args) })
}

func action[A any](name string, act func(context.Context, *Node, A) error) wire.Method[A, None] {
	return plain(name, func(ctx context.Context, n *Node, args A) (None, error) { return None{}, act(ctx, n, args) })
}

// direct is for a method of the host's that has one argument.
func direct[A, R any](name string, method func(*host.Host, context.Context, A) (R, error)) wire.Method[A, R] {
	return plain(name, func(ctx context.Context, n *Node, args A) (R, error) { return method(n.host, ctx, args) })
}

// logging sends each line of a log as a frame of output.
func logging[A, R any](name string, answer func(context.Context, *Node, A, func(string)) (R, error)) wire.Method[A, R] {
	return wire.Define(methods, name, func(ctx context.Context, n *Node, args A, streams protocol.Streams) (R, error) {
		return answer(ctx, n, args, func(line string) { _, _ = streams.Out.Write([]byte(line + "\n")) }) // or the caller has left
	})
}

// The methods of the host as a whole. Here and below, host.Host has the contracts.
var (
	Poll     = plain("poll", func(ctx context.Context, n *Node, order *Order) (Report, error) { return n.poll(ctx, order) })
	SetPeers = action("peers", func(_ context.Context, n *Node, peers Peers) error { return n.setPeers(peers) })
	Prepare  = action("prepare", func(ctx context.Context, n *Node, a Waiting[host.Template]) error {
		return n.prepare(ctx, a.Arg, a.Wait)
	})
	Expect   = action("expect", func(ctx context.Context, n *Node, t host.Template) error { return n.host.Expect(ctx, t) })
	Describe = plain("describe", func(ctx context.Context, n *Node, a Waiting[host.Template]) (b Bench, err error) {
		if err = n.prepare(ctx, a.Arg, a.Wait); err == nil {
			b.Slowdown, _ = n.host.Slowdown(ctx, 0) // which has been measured
			b.Description, err = n.host.Describe(ctx, a.Arg, 0)
		}
		return b, err
	})
	Usage = plain("usage", func(ctx context.Context, n *Node, _ None) (s Space, err error) {
		s.All, s.Free, s.Reflinks, err = n.host.Usage(ctx)
		return s, err
	})
	Verify    = plain("verify", func(ctx context.Context, n *Node, _ None) ([]host.Holding, error) { return n.host.Verify(ctx) })
	Inventory = plain("inventory", func(ctx context.Context, n *Node, _ None) (host.Inventory, error) { return n.host.Inventory(ctx) })
	Trim      = action("trim", func(ctx context.Context, n *Node, t Trimming) error { return n.trim(ctx, t) })
)

// The methods of one VM. Those that change it for good go on if their caller leaves.
var (
	Start = plain("start", func(ctx context.Context, n *Node, l Launch) (host.Started, error) { return n.start(ctx, l) })
	Stop  = plain("stop", func(ctx context.Context, n *Node, a On[string]) (host.Logs, error) { return n.stop(ctx, a.Ref, a.Arg) })
	Ask   = plain("fate", func(ctx context.Context, n *Node, ref host.Ref) (Fate, error) { return n.fate(ctx, ref) })
	Pause = plain("pause", func(ctx context.Context, n *Node, a On[string]) (Captured, error) {
		defer n.inTurn(a.Ref)()
		paused, err := n.host.Pause(context.WithoutCancel(ctx), a.Ref, a.Arg)
		return Captured{paused, n.host.MachineOf(a.Ref.PauseName())}, err
	})
	Save = plain("save", func(ctx context.Context, n *Node, a On[Saving]) (Captured, error) {
		defer n.inTurn(a.Ref)()
		err := n.host.Save(context.WithoutCancel(ctx), a.Ref, a.Arg.Name, a.Arg.DiskOnly)
		return Captured{Machine: n.host.MachineOf(a.Arg.Name)}, err
	})
	Grow = action("grow", func(ctx context.Context, n *Node, a On[int]) error {
		return n.host.Grow(context.WithoutCancel(ctx), a.Ref, a.Arg)
	})
	Configure = plain("configure", func(ctx context.Context, n *Node, a On[host.Policy]) (string, error) {
		return n.configure(ctx, a.Ref, a.Arg)
	})
	Traffic = plain("traffic", func(ctx context.Context, n *Node, a On[bool]) (*host.Traffic, error) {
		traffic, found, err := n.host.Traffic(ctx, a.Ref, a.Arg)
		if !found {
			return nil, err
		}
		return &traffic, err
	})
	Logs  = direct("logs", (*host.Host).Logs)
	Load  = direct("load", (*host.Host).Load)
	Quiet = direct("quiet", (*host.Host).Quiet)
	Call  = wire.Define(methods, "call", func(ctx context.Context, n *Node, a On[Errand], streams protocol.Streams) (answer Answer, err error) {
		if a.Arg.Request.Upkeep = a.Arg.Upkeep; a.Arg.Limit == nil {
			answer.Reply, err = n.host.Call(ctx, a.Ref, a.Arg.Request, streams)
		} else {
			answer.Reply, answer.Spent, err = n.host.CallTimed(ctx, a.Ref, a.Arg.Request, streams, *a.Arg.Limit)
		}
		return answer, err
	})
	Dial = wire.Define(methods, "dial", func(ctx context.Context, n *Node, a On[int], streams protocol.Streams) (None, error) {
		return None{}, n.dial(ctx, a.Ref, a.Arg, streams)
	})
	KeepPoint = action("keep point", func(_ context.Context, n *Node, a On[api.LoadPoint]) error {
		n.keepPoint(a.Ref.ID, a.Arg)
		return nil
	})
	Points = plain("points", func(_ context.Context, n *Node, id string) ([]api.LoadPoint, error) { return n.points(id), nil })

	PrepareMounts = action("prepare mounts", func(ctx context.Context, n *Node, ref host.Ref) error { return n.host.PrepareMounts(ctx, ref) })
	Mount         = plain("mount", func(ctx context.Context, n *Node, a On[[]host.MountSpec]) ([]string, error) {
		return n.host.Mount(ctx, a.Ref, a.Arg)
	})
	Mounts  = direct("mounts", (*host.Host).Mounts)
	Unmount = action("unmount", func(ctx context.Context, n *Node, a On[string]) error { return n.host.Unmount(ctx, a.Ref, a.Arg) })
)

// The methods of saved states, images and uploads.
var (
	CheckSaved = action("check saved", func(ctx context.Context, n *Node, name string) error { return n.host.CheckSaved(ctx, name) })
	CopyDisk   = action("copy disk", func(ctx context.Context, n *Node, s Saving) error { return n.host.CopyDisk(ctx, s.From, s.Name) })
	Size       = plain("size", func(ctx context.Context, n *Node, a Waiting[string]) (int64, error) {
		return n.host.Size(ctx, a.Arg, a.Wait)
	})
	Drop   = action("drop", func(ctx context.Context, n *Node, name string) error { return n.host.Drop(ctx, name) })
	Upload = plain("upload", func(ctx context.Context, n *Node, a Waiting[host.UploadSpec]) (host.Uploaded, error) {
		return n.host.Upload(ctx, a.Arg, a.Wait)
	})

	Image = logging("image", func(ctx context.Context, n *Node, name string, log func(string)) (host.Image, error) {
		return n.host.Image(ctx, name, log)
	})
	Pull = logging("pull", func(ctx context.Context, n *Node, spec host.PullSpec, log func(string)) (host.Image, error) {
		return n.host.Pull(ctx, spec, log)
	})
	Build = logging("build", func(ctx context.Context, n *Node, spec host.BuildSpec, log func(string)) (b Built, err error) {
		b.Image, err = n.host.Build(ctx, spec, log)
		if step, ok := errors.AsType[*host.StepError](err); ok {
			b.FailedLine, err = &step.Line, errors.New(err.Error()) // whole, whatever it wraps
		}
		return b, err
	})
	Receive = wire.Define(methods, "receive", func(ctx context.Context, n *Node, owner string, streams protocol.Streams) (api.Blob, error) {
		return n.host.Receive(ctx, owner, streams.In)
	})
	CheckUpload = action("check upload", func(ctx context.Context, n *Node, b Blob) error { return n.host.CheckUpload(ctx, b.Owner, b.ID) })
	DropUpload  = action("drop upload", func(ctx context.Context, n *Node, b Blob) error { return n.host.DropUpload(ctx, b.Owner, b.ID) })
)

func (n *Node) trim(ctx context.Context, t Trimming) error {
	t.Wanted.AsOf = time.Now()
	_, _, err := n.host.Trim(ctx, t.Wanted.About(t.Of))
	return err
}
