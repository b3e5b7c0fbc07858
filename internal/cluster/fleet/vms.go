//go:build linux

package fleet

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/cluster/node"
	"github.com/mayfly-vm/mayfly/internal/cluster/wire"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// find returns the record of a VM that may be running.
func (f *Fleet) find(ctx context.Context, ref host.Ref) (*store.VM, error) {
	v, err := f.store.VM(ctx, ref.ID, ref.Generation)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, api.Errorf(api.ReasonConflict, "sandbox %s is no longer running", ref.ID)
	case err == nil && v.Lost:
		return v, api.Errorf(api.ReasonConflict, "sandbox %s was lost with its host, %s", ref.ID, v.Host)
	}
	return v, err
}

func isGone(err error) bool { return api.ReasonOf(err) == api.ReasonConflict }

func onVM[A, R any](ctx context.Context, f *Fleet, ref host.Ref, m wire.Method[A, R], args A) (result R, _ error) {
	v, err := f.find(ctx, ref)
	if err != nil {
		return result, err
	}
	return call(ctx, f, peerAt(v), m, args)
}

func on[A any](ref host.Ref, arg A) node.On[A] { return node.On[A]{Ref: ref, Arg: arg} }

// Stop fails while the VM's host neither answers nor has been given up on, since that may still be running it.
func (f *Fleet) Stop(ctx context.Context, ref host.Ref, fate string) (logs host.Logs, _ error) {
	v, err := f.find(ctx, ref)
	switch {
	case err == nil:
		if logs, err = call(ctx, f, peerAt(v), node.Stop, on(ref, fate)); err != nil {
			return logs, repeatable(err)
		}
	case !isGone(err):
		return logs, err
	case v == nil:
		return logs, nil
	}
	return logs, f.unplace(ctx, v)
}

func (f *Fleet) unplace(ctx context.Context, v *store.VM) error {
	err := f.store.Unplace(ctx, v)
	if err == nil && len(v.Networks) > 0 {
		f.workers.Go(func() { f.tellPeers(context.WithoutCancel(ctx), v.Networks) })
	}
	return err
}

// Fate is what has become of a VM.
type Fate struct {
	node.Fate
	// LostHost is set if its host has been given up on, and LastSeen is then when that was last heard.
	LostHost string
	LastSeen time.Time
	// Unused says that it is the judge's, and that the replica which started it has gone.
	Unused bool
}

// Fate asks a VM's host, once that has finished whatever it is doing to it.
func (f *Fleet) Fate(ctx context.Context, ref host.Ref) (fate Fate, _ error) {
	v, err := f.store.AssignedVM(ctx, ref.ID, ref.Generation)
	switch {
	case errors.Is(err, store.ErrNotFound):
		holders, err := f.store.Holders(ctx, ref.PauseName())
		machine, _, factsErr := f.store.StoredFacts(ctx, ref.PauseName())
		fate.Paused = len(holders) > 0 && machine != ""
		return fate, errors.Join(err, factsErr)
	case err != nil:
		return fate, err
	case v.Lost:
		if h, err := f.store.Host(ctx, v.Host); err == nil && h.Lost {
			fate.LastSeen = time.Now().Add(-h.Silence)
		}
		fate.LostHost = v.Host
		return fate, nil
	}
	fate.Fate, err = call(ctx, f, peerAt(&v.VM), node.Ask, ref)
	fate.Unused = v.Kind == store.KindJudge && !v.Wanted
	return fate, repeatable(err)
}

// capture records where a state will be before it is made, and what it needs afterwards.
func capture[A any](ctx context.Context, f *Fleet, ref host.Ref, name string, m wire.Method[node.On[A], node.Captured], arg A) (*store.VM, node.Captured, error) {
	v, err := f.find(ctx, ref)
	if err == nil {
		err = f.store.AddCopies(ctx, v.Host, name)
	}
	if err != nil {
		return nil, node.Captured{}, err
	}
	captured, err := call(ctx, f, peerAt(v), m, on(ref, arg))
	if err == nil {
		err = f.store.NoteStored(ctx, name, captured.Machine, false)
	}
	return v, captured, err
}

// Pause may have been carried out although it fails, if the host stops answering. Fate then tells.
func (f *Fleet) Pause(ctx context.Context, ref host.Ref, fate string) (host.Paused, error) {
	v, captured, err := capture(ctx, f, ref, ref.PauseName(), node.Pause, fate)
	if err == nil {
		err = f.unplace(ctx, v)
	}
	return captured.Paused, err
}

// Save is as for a host, like all that follows.
func (f *Fleet) Save(ctx context.Context, ref host.Ref, name string, diskOnly bool) error {
	_, _, err := capture(ctx, f, ref, name, node.Save, node.Saving{Name: name, DiskOnly: diskOnly})
	return repeatable(err)
}

// Grow enlarges a sandbox's disk.
func (f *Fleet) Grow(ctx context.Context, ref host.Ref, mib int) error {
	return repeatable(errorOf(onVM(ctx, f, ref, node.Grow, on(ref, mib))))
}

// Logs returns what a sandbox's VM has said, if it has one.
func (f *Fleet) Logs(ctx context.Context, ref host.Ref) (host.Logs, error) {
	logs, err := onVM(ctx, f, ref, node.Logs, ref)
	if isGone(err) {
		err = nil
	}
	return logs, repeatable(err)
}

// Load returns what a sandbox's VM has used.
func (f *Fleet) Load(ctx context.Context, ref host.Ref) (host.Load, error) {
	return onVM(ctx, f, ref, node.Load, ref)
}

// KeepPoint leaves a reading of a sandbox's load with its host.
func (f *Fleet) KeepPoint(ctx context.Context, ref host.Ref, point api.LoadPoint) error {
	return errorOf(onVM(ctx, f, ref, node.KeepPoint, on(ref, point)))
}

// Points returns those that a host has of a sandbox.
func (f *Fleet) Points(ctx context.Context, hostID, id string) ([]api.LoadPoint, error) {
	h, err := f.store.Host(ctx, hostID)
	if errors.Is(err, store.ErrNotFound) || (err == nil && h.Lost) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	points, err := call(ctx, f, peerOf(h), node.Points, id)
	return points, repeatable(err)
}

// Traffic returns a sandbox's record, if it has a VM.
func (f *Fleet) Traffic(ctx context.Context, ref host.Ref, clearLog bool) (host.Traffic, bool, error) {
	traffic, err := onVM(ctx, f, ref, node.Traffic, on(ref, clearLog))
	if isGone(err) {
		err = nil
	}
	if traffic == nil {
		return host.Traffic{}, false, repeatable(err)
	}
	return *traffic, true, nil
}

// Quiet returns how long a sandbox's VM has sent and received nothing.
func (f *Fleet) Quiet(ctx context.Context, ref host.Ref) (time.Duration, error) {
	return onVM(ctx, f, ref, node.Quiet, ref)
}

func (f *Fleet) errand(ctx context.Context, ref host.Ref, request protocol.Request, streams protocol.Streams, limit *host.Limit) (node.Answer, error) {
	v, err := f.find(ctx, ref)
	if err != nil {
		return node.Answer{}, err
	}
	return stream(ctx, f, peerAt(v), node.Call, on(ref, node.Errand{Request: request, Upkeep: request.Upkeep, Limit: limit}), streams)
}

// Call makes one call to a sandbox's agent.
func (f *Fleet) Call(ctx context.Context, ref host.Ref, request protocol.Request, streams protocol.Streams) (protocol.Reply, error) {
	answer, err := f.errand(ctx, ref, request, streams, nil)
	return answer.Reply, err
}

// CallTimed is Call under a time limit, which the host keeps.
func (f *Fleet) CallTimed(ctx context.Context, ref host.Ref, request protocol.Request, streams protocol.Streams, limit host.Limit) (protocol.Reply, host.Spent, error) {
	answer, err := f.errand(ctx, ref, request, streams, &limit)
	return answer.Reply, answer.Spent, err
}

// Dial connects to a port on a sandbox's loopback. The connection ends with ctx.
func (f *Fleet) Dial(ctx context.Context, ref host.Ref, port int) (net.Conn, error) {
	v, err := f.find(ctx, ref)
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	stop := context.AfterFunc(ctx, func() { _ = far.Close() })
	outcome := make(chan error, 2)
	go func() {
		defer stop()
		defer far.Close()
		outcome <- errorOf(stream(ctx, f, peerAt(v), node.Dial, on(ref, port), protocol.Streams{In: far, Out: far, Started: func(protocol.Reply) error {
			outcome <- nil
			return nil
		}}))
	}()
	if err := <-outcome; err != nil {
		return nil, err
	}
	return near, nil
}

// PrepareMounts gives a sandbox the program that mounts disks.
func (f *Fleet) PrepareMounts(ctx context.Context, ref host.Ref) error {
	return errorOf(onVM(ctx, f, ref, node.PrepareMounts, ref))
}

// Mount brings a sandbox's mounts into line with some.
func (f *Fleet) Mount(ctx context.Context, ref host.Ref, specs []host.MountSpec) ([]string, error) {
	return onVM(ctx, f, ref, node.Mount, on(ref, specs))
}

// Mounts lists those that it has.
func (f *Fleet) Mounts(ctx context.Context, ref host.Ref) ([]string, error) {
	return onVM(ctx, f, ref, node.Mounts, ref)
}

// Unmount ends one.
func (f *Fleet) Unmount(ctx context.Context, ref host.Ref, path string) error {
	return errorOf(onVM(ctx, f, ref, node.Unmount, on(ref, path)))
}
