//go:build linux

package host

import (
	"cmp"
	"errors"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// maxFaultBytes bounds an error message that comes from a guest.
const maxFaultBytes = 2 * (api.MaxPathBytes + 256)

// hostError gives a full host disk its own reason.
func hostError(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return api.Errorf(api.ReasonDiskFull, "the host's disk is full; free some space in the data directory's filesystem")
	}
	return err
}

func (h *Host) callError(v *vm, err error) error {
	if fault, ok := errors.AsType[*protocol.Fault](err); ok {
		return &api.Error{
			Reason: reasonOf(fault.Errno), Errno: unix.ErrnoName(fault.Errno),
			Message: fault.Message[:min(len(fault.Message), maxFaultBytes)],
		}
	}
	switch {
	case errors.Is(err, protocol.ErrBusy):
		return api.Errorf(api.ReasonBusy, "sandbox %s has %d commands and transfers in progress; wait for one to end", v.ref.ID, api.MaxCallsPerSandbox)
	case errors.Is(err, protocol.ErrCrowded):
		return api.Errorf(api.ReasonBusy, "sandbox %s has %d shells, tunnels and followers connected; close one", v.ref.ID, api.MaxConnectionsPerSandbox)
	case errors.Is(err, errors.ErrUnsupported):
		return api.Errorf(api.ReasonConflict, "%v; create a new sandbox", err)
	case !errors.Is(err, protocol.ErrUnreachable):
		return err
	}
	if cause, dead := v.death(); dead {
		return h.fateOf(v, cause)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return api.Errorf(api.ReasonGuestUnreachable, "sandbox %s does not answer (%v); if that lasts, destroy it", v.ref.ID, err)
}

// fateOf words the end of a sandbox's VM, for a call that it cut short.
func (h *Host) fateOf(v *vm, cause string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if v.ending && !v.died {
		return api.Errorf(api.ReasonConflict, "sandbox %s %s", v.ref.ID, v.fate)
	}
	return api.Errorf(api.ReasonGuestUnreachable, "sandbox %s has failed: %s", v.ref.ID, cmp.Or(v.condemned, cause))
}

func reasonOf(errno syscall.Errno) api.Reason {
	switch errno {
	case syscall.ENOENT, syscall.ESRCH:
		return api.ReasonNotFound
	case syscall.EACCES, syscall.EPERM, syscall.EROFS:
		return api.ReasonForbidden
	case syscall.EEXIST, syscall.ENOTEMPTY, syscall.EBUSY, syscall.ETXTBSY, syscall.EPIPE:
		return api.ReasonConflict
	case syscall.EAGAIN:
		return api.ReasonBusy
	case syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG:
		return api.ReasonDiskFull
	case syscall.EINVAL, syscall.EISDIR, syscall.ENOTDIR, syscall.ELOOP, syscall.ENAMETOOLONG, syscall.ENXIO:
		return api.ReasonInvalid
	}
	return api.ReasonGuestUnreachable
}
