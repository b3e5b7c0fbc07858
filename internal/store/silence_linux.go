package store

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// limitSilence ends a connection whose data has gone unacknowledged for 10 s, rather than a quarter of an hour.
func limitSilence(_, _ string, conn syscall.RawConn) error {
	return conn.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, 10_000) // it may not be TCP
	})
}
