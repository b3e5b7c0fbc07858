//go:build linux && !amd64

package qemu

// Only x86-64 hosts run VMs; the daemon refuses to start elsewhere.
func readTSC() uint64 { return 0 }
