//go:build linux

package qemu

func readTSC() uint64
