//go:build linux

package agent

import (
	"fmt"
	"os"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// memoryInUse answers with what a new program could not have.
func memoryInUse(*protocol.Call) (protocol.Reply, error) {
	text, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return protocol.Reply{}, err
	}
	var total, free, available int64
	_, err = fmt.Sscanf(string(text), "MemTotal: %d kB\nMemFree: %d kB\nMemAvailable: %d kB", &total, &free, &available)
	return protocol.Reply{Bytes: (total - available) << 10}, err
}
