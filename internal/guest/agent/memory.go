//go:build linux

package agent

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// memoryInUse answers with what a new program could not have.
func memoryInUse(*protocol.Call) (protocol.Reply, error) {
	text, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return protocol.Reply{}, err
	}
	// Without fmt, which an emulated guest would have to translate for this alone.
	kib := func(key string) (int64, error) {
		_, rest, _ := strings.Cut(string(text), key)
		number, _, _ := strings.Cut(rest, " kB")
		return strconv.ParseInt(strings.TrimLeft(number, " "), 10, 64)
	}
	total, totalErr := kib("MemTotal:")
	available, err := kib("MemAvailable:")
	return protocol.Reply{Bytes: (total - available) << 10}, errors.Join(totalErr, err)
}
