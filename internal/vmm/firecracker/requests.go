//go:build linux

package firecracker

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/vmm"
	"github.com/mayfly-vm/mayfly/internal/vmm/jail"
)

// Every request is made in this file, so that a test can check them all against
// Firecracker's API.

// Paths inside the jail.
const (
	apiPath     = "/run/api.sock"
	vsockPath   = "/run/vsock.sock"
	consolePath = "/console"
	kernelPath  = "/kernel"
	initrdPath  = "/initramfs"
	memoryPath  = "/memory"
	statePath   = "/state"
	// What a save writes.
	writtenPath  = "/written"
	newStatePath = "/run/state"
)

// kernelArgs has a guest end through the keyboard controller, which is all that
// Firecracker has of one.
const kernelArgs = " console=ttyS0 reboot=k i8042.nokbd i8042.noaux i8042.nopnp " + vmm.KVMKernelArgs

type object = map[string]any

type request struct {
	method, path string
	body         object
}

func describe() request { return request{http.MethodGet, "/", nil} }

func consoleTo() request {
	return request{http.MethodPut, "/serial", object{"serial_out_path": consolePath}}
}

// machine describes what a guest sees. Changing it changes Info.Machine, so that
// older snapshots are not restored on it.
func machine(spec vmm.Spec) []request {
	// without clears one bit of a CPUID leaf's ECX.
	without := func(leaf string, bit int) object {
		bitmap := "0b" + strings.Repeat("x", 31-bit) + "0" + strings.Repeat("x", bit)
		return object{"leaf": leaf, "subleaf": "0x0", "flags": 0, "modifiers": []object{{"register": "ecx", "bitmap": bitmap}}}
	}
	const vmx, svm = 5, 2
	all := []request{
		{http.MethodPut, "/machine-config", object{"vcpu_count": spec.VCPUs, "mem_size_mib": spec.MemMiB, "track_dirty_pages": true}},
		// Nested virtualisation is much of KVM's surface for attack, and cannot be saved.
		{http.MethodPut, "/cpu-config", object{"cpuid_modifiers": []object{without("0x1", vmx), without("0x80000001", svm)}}},
	}
	for i, drive := range spec.Drives {
		// A flush would stall the thread that serves every device, and buy nothing: a
		// running VM does not survive its host, and a save syncs.
		all = append(all, request{http.MethodPut, "/drives/" + driveID(i), object{
			"drive_id": driveID(i), "path_on_host": jail.DrivePath(i), "is_root_device": false, "is_read_only": drive.ReadOnly, "cache_type": "Unsafe",
		}})
	}
	return append(all,
		request{http.MethodPut, "/network-interfaces/net", object{"iface_id": "net", "host_dev_name": jail.TapName, "guest_mac": protocol.GuestMAC}},
		request{http.MethodPut, "/vsock", object{"guest_cid": 3, "uds_path": vsockPath}},
		request{http.MethodPut, "/balloon", object{"amount_mib": 0, "deflate_on_oom": true, "free_page_reporting": true}},
	)
}

func driveID(i int) string { return fmt.Sprint("drive", i) }

func boot(args string) []request {
	return []request{
		{http.MethodPut, "/boot-source", object{"kernel_image_path": kernelPath, "initrd_path": initrdPath, "boot_args": args + kernelArgs}},
		{http.MethodPut, "/actions", object{"action_type": "InstanceStart"}},
	}
}

// load leaves the guest paused.
func load() request {
	return request{http.MethodPut, "/snapshot/load", object{
		"snapshot_path": statePath, "mem_backend": object{"backend_type": "File", "backend_path": memoryPath}, "track_dirty_pages": true,
	}}
}

func limitDrives(spec vmm.Spec) (all []request) {
	perSecond := func(n int64) object { return object{"size": n, "refill_time": 1000} }
	for i, drive := range spec.Drives {
		if !drive.ReadOnly {
			all = append(all, request{http.MethodPatch, "/drives/" + driveID(i), object{
				"drive_id": driveID(i), "rate_limiter": object{"bandwidth": perSecond(drive.Rate.Bytes), "ops": perSecond(drive.Rate.Operations)},
			}})
		}
	}
	return all
}

// reopenDrive has the guest told of a drive's new size.
func reopenDrive(i int) request {
	return request{http.MethodPatch, "/drives/" + driveID(i), object{"drive_id": driveID(i), "path_on_host": jail.DrivePath(i)}}
}

func pause() request { return request{http.MethodPatch, "/vm", object{"state": "Paused"}} }

func resume() request { return request{http.MethodPatch, "/vm", object{"state": "Resumed"}} }

// save lays over the written file the pages that have changed since the last save,
// boot or load, or else the whole of memory.
func save(whole bool) request {
	kind := "Diff"
	if whole {
		kind = "Full"
	}
	return request{http.MethodPut, "/snapshot/create", object{"snapshot_type": kind, "snapshot_path": newStatePath, "mem_file_path": writtenPath}}
}
