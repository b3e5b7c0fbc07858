//go:build linux

package agent

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	thrashWindow = time.Second
	// Commands are thrashing if, at their memory limit and with less page cache
	// than starvedCache, they read back more than thrashRefaults pages in each of
	// thrashStrikes windows in a row.
	thrashStrikes  = 3
	starvedCache   = 16 << 20
	thrashRefaults = 256
)

// endThrashing calls in the out-of-memory killer where the kernel would not. As
// long as it can evict a program's own code, reclaim counts as making progress,
// and a command at the limit can crawl for minutes instead of dying.
func endThrashing() {
	events, err := unix.Open(workloadPath+"/memory.events", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	// atLimit waits for commands to run into their limit again.
	atLimit := func(timeoutMS int) bool {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(events), Events: unix.POLLPRI}}, timeoutMS)
		return n > 0
	}
	for strikes := 0; ; {
		if !atLimit(0) {
			strikes = 0
			atLimit(-1)
		}
		if _, ok := says(events, ""); !ok { // reading it clears the event
			return
		}
		_, before := cacheState()
		time.Sleep(thrashWindow)
		cache, after := cacheState()
		if strikes++; cache >= starvedCache || after-before <= thrashRefaults || !nearLimit() {
			strikes = 0
		}
		if strikes == thrashStrikes {
			strikes = 0
			_ = os.WriteFile("/proc/sysrq-trigger", []byte("f"), 0)
		}
	}
}

// cacheState returns the commands' evictable page cache in bytes, and how many
// pages they have had to read again.
func cacheState() (cache, refaults int64) {
	text, _ := os.ReadFile(workloadPath + "/memory.stat")
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch n, _ := strconv.ParseInt(value, 10, 64); key {
		case "active_file", "inactive_file":
			cache += n
		case "workingset_refault_file":
			refaults = n
		}
	}
	return cache, refaults
}

// nearLimit is false once the kernel has made room by itself.
func nearLimit() bool {
	read := func(file string) int64 {
		text, _ := os.ReadFile(workloadPath + "/" + file)
		n, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		return n
	}
	limit := read("memory.max")
	return limit > 0 && limit-read("memory.current") < 4<<20
}
