//go:build linux

package agent

import (
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// memoryInUse answers with what a new program could not have. It does without fmt, os.File
// and an open, which an emulated guest would have to translate for this alone.
func (a *agent) memoryInUse(*protocol.Call) (protocol.Reply, error) {
	var text [256]byte // its first lines
	if _, err := unix.Pread(a.meminfo, text[:], 0); err != nil {
		return protocol.Reply{}, err
	}
	kib := func(key string) (int64, error) {
		_, rest, _ := strings.Cut(string(text[:]), key)
		number, _, _ := strings.Cut(rest, " kB")
		return strconv.ParseInt(strings.TrimLeft(number, " "), 10, 64)
	}
	total, totalErr := kib("MemTotal:")
	available, err := kib("MemAvailable:")
	return protocol.Reply{Bytes: (total - available) << 10}, errors.Join(totalErr, err)
}
