//go:build linux

// Package timers slows the monitor thread of Go's runtime, which polls every 20 µs while
// any goroutine runs. In an emulated guest, a poll takes several times that.
package timers

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	ownSlack    = 20 * time.Millisecond
	normalSlack = 50 * time.Microsecond
)

// Slacken lets this process's timers be late. It needs root. New threads inherit the slack.
func Slacken() error {
	threads, err := os.ReadDir("/proc/self/task")
	if err != nil {
		return err
	}
	for _, thread := range threads {
		err := os.WriteFile("/proc/"+thread.Name()+"/timerslack_ns", strconv.AppendInt(nil, ownSlack.Nanoseconds(), 10), 0)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// WithNormal runs fork so that its child does not inherit the slack.
func WithNormal(fork func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(normalSlack), 0, 0, 0) // it cannot fail
	fork()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(ownSlack), 0, 0, 0)
}
