//go:build linux

package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mayfly-vm/mayfly/internal/crash"
	"github.com/mayfly-vm/mayfly/internal/vmm"
)

const (
	// deathWait is how long a failed call waits to learn whether its VM has died.
	deathWait = time.Second
	// sharedAttempts bounds the tries at work that many callers may be waiting for.
	sharedAttempts = 3
)

// monitorError is of a VM whose monitor did not start or save, or ended through no doing of its guest.
type monitorError struct{ error }

func (e monitorError) Unwrap() error { return e.error }

// persist does work that has a VM of its own, and again if that VM's monitor fails.
func (h *Host) persist(ctx context.Context, work func() error) error {
	for attempt := 1; ; attempt++ {
		err := work()
		_, lost := errors.AsType[monitorError](hostError(err)) // not for a full disk
		if !lost || attempt == sharedAttempts || ctx.Err() != nil {
			return err
		}
		h.Log.Warn("trying again, with another VM", "error", err)
	}
}

// explain adds to the error of a call the reason why the VM died, if it has.
func (v *vm) explain(err error) error {
	if v.VM == nil || errors.Is(err, context.Canceled) || errors.Is(err, errClosed) {
		return err
	}
	cause, dead := v.death()
	if !dead {
		return err
	}
	if err = fmt.Errorf("%w: %s", err, cause); IsGuestCause(cause) {
		return err
	}
	return monitorError{err}
}

// death waits briefly for a VM that has stopped answering to be found dead.
func (v *vm) death() (cause string, dead bool) {
	select {
	case <-v.Done():
		return v.Cause(), true
	case <-time.After(deathWait):
		return "", false
	}
}

// condemn kills a VM, whose sandbox then fails for the given reason.
func (h *Host) condemn(v *vm, why string) {
	v.Logs() // the console goes with the monitor
	h.mu.Lock()
	v.condemned = why
	h.mu.Unlock()
	v.Kill()
}

// watch owns a running VM: it cleans up after its death, and lets go of it when
// the host closes.
func (h *Host) watch(v *vm) {
	select {
	case <-v.Done():
	case <-h.ctx.Done():
		h.mu.Lock()
		keep := v.ref != Ref{} && !v.ending
		h.mu.Unlock()
		if !keep {
			h.discard(v)
			return
		}
		v.agent.Close()
		v.Detach()
		if v.port != nil {
			v.port.Detach()
		}
		return
	}
	death := Death{Cause: v.Cause(), Logs: v.logs()}
	death.Logs.Traffic = v.traffic()
	if v.group.SawOOMKill() {
		death.Cause = "the host ran out of memory and killed the VM"
	}
	h.mu.Lock()
	death.Cause = cmp.Or(v.condemned, death.Cause)
	if !v.ending {
		death.Ref, v.died = v.ref, true
	}
	h.mu.Unlock()
	if death.Ref != (Ref{}) {
		select {
		case h.deaths <- death:
		case <-h.ctx.Done():
		}
	}
	v.saving.Lock() // a save that ends a VM has yet to take its files
	defer v.saving.Unlock()
	h.discard(v)
}

// discard ends a VM and removes all that it holds. It may be called many times;
// each call returns once that is done.
func (h *Host) discard(v *vm) {
	v.remove.Do(func() {
		h.mu.Lock()
		v.ending = true
		if v.pooledIn != nil {
			v.pooledIn.drop(v)
		}
		h.mu.Unlock()
		if v.VM != nil {
			v.Kill()
			crash.Point("monitor killed")
		}
		if v.agent != nil {
			v.agent.Close()
		}
		if v.port != nil {
			v.port.Close()
		}
		h.clear(v.slot)
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.vms, v)
		if h.sandboxes[v.ref] == v {
			delete(h.sandboxes, v.ref)
		}
		h.pokePool()
	})
}

// IsGuestCause reports whether the Cause of a Death is the guest's own doing.
func IsGuestCause(cause string) bool { return vmm.IsGuestCause(cause) }
