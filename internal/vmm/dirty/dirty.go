//go:build linux

// Package dirty reads, from outside a process, the pages that it has written in a
// private mapping of a file. The kernel gives each such page a copy of its own, so
// they are those that are present or swapped, and not the file's.
package dirty

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	pageSize = 4096
	// A batch is read in one system call, which takes up to 1,024 pieces.
	batchBytes  = 1 << 20
	batchPieces = batchBytes / pageSize
)

// span is a range of a process's addresses.
type span struct{ start, end uint64 }

// Copy writes each written page to its offset in the file that the process knows
// as path. The process must not be writing to them.
func Copy(ctx context.Context, to io.WriterAt, pid int, path string) error {
	err := copyFound(ctx, to, pid, path, find)
	if errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("%w (this needs CAP_SYS_PTRACE; in a container, run it privileged)", err)
	}
	return err
}

type finder func(pagemap *os.File, in span) ([]span, error)

func copyFound(ctx context.Context, to io.WriterAt, pid int, path string, find finder) error {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return err
	}
	mappings, err := proc.ProcMaps()
	if err != nil {
		return err
	}
	pagemap, err := os.Open(fmt.Sprintf("/proc/%d/pagemap", pid))
	if err != nil {
		return err
	}
	defer pagemap.Close()
	var covered int64
	for _, m := range mappings {
		if strings.TrimSuffix(m.Pathname, " (deleted)") != path {
			continue
		}
		// So a process cannot have the same pages copied again and again.
		if m.Perms.Shared || m.Offset != covered {
			return fmt.Errorf("%s is not mapped once, whole and privately", path)
		}
		covered += int64(m.EndAddr - m.StartAddr)
		spans, err := find(pagemap, span{uint64(m.StartAddr), uint64(m.EndAddr)})
		if err != nil {
			return fmt.Errorf("find written pages: %w", err)
		}
		if err := copySpans(ctx, to, pid, spans, m.Offset-int64(m.StartAddr)); err != nil {
			return err
		}
	}
	if covered == 0 {
		return fmt.Errorf("%s is not mapped", path)
	}
	return nil
}

// copySpans uses up spans. An address plus shift is an offset.
func copySpans(ctx context.Context, to io.WriterAt, pid int, spans []span, shift int64) error {
	buf, pieces := make([]byte, batchBytes), make([]unix.RemoteIovec, 0, batchPieces)
	for len(spans) > 0 && ctx.Err() == nil {
		size := 0
		for pieces = pieces[:0]; len(spans) > 0 && size < batchBytes; {
			n := min(int(spans[0].end-spans[0].start), batchBytes-size)
			pieces, size = append(pieces, unix.RemoteIovec{Base: uintptr(spans[0].start), Len: n}), size+n
			if spans[0].start += uint64(n); spans[0].start == spans[0].end {
				spans = spans[1:]
			}
		}
		if n, err := unix.ProcessVMReadv(pid, []unix.Iovec{{Base: &buf[0], Len: uint64(size)}}, pieces, 0); n != size {
			return errors.Join(io.ErrUnexpectedEOF, err)
		}
		rest := buf
		for _, piece := range pieces {
			if _, err := to.WriteAt(rest[:piece.Len], int64(piece.Base)+shift); err != nil {
				return err
			}
			rest = rest[piece.Len:]
		}
	}
	return context.Cause(ctx)
}

func find(pagemap *os.File, in span) ([]span, error) {
	spans, err := scan(pagemap, in)
	if errors.Is(err, unix.ENOTTY) { // before Linux 6.7
		return read(pagemap, in)
	}
	return spans, err
}

func extend(spans []span, next span) []span {
	if last := len(spans) - 1; last >= 0 && spans[last].end == next.start {
		spans[last].end = next.end
		return spans
	}
	return append(spans, next)
}

// scan uses PAGEMAP_SCAN, whose time does not grow with untouched memory.
func scan(pagemap *os.File, in span) (spans []span, err error) {
	const (
		pagemapScan              = 0xc0606610
		isFile, present, swapped = 1 << 2, 1 << 3, 1 << 4
	)
	regions := make([]struct {
		span
		categories uint64
	}, 4096)
	var pinner runtime.Pinner
	pinner.Pin(&regions[0])
	defer pinner.Unpin()
	for in.start < in.end {
		arg := struct{ size, flags, start, end, walkEnd, vec, vecLen, maxPages, inverted, required, anyOf, returned uint64 }{
			start: in.start, end: in.end, vec: uint64(uintptr(unsafe.Pointer(&regions[0]))), vecLen: uint64(len(regions)),
			inverted: isFile, required: isFile, anyOf: present | swapped, returned: present | swapped,
		}
		arg.size = uint64(unsafe.Sizeof(arg))
		n, _, errno := unix.Syscall(unix.SYS_IOCTL, pagemap.Fd(), pagemapScan, uintptr(unsafe.Pointer(&arg)))
		if errno != 0 {
			return nil, errno
		}
		for _, region := range regions[:n] {
			spans = extend(spans, region.span)
		}
		// The kernel fills its own buffer in rounds, and walkEnd can be that of an
		// earlier one. Only a full result has more after it.
		if int(n) < len(regions) {
			break
		}
		in.start = regions[n-1].end
	}
	return spans, nil
}

// read goes through the entry of every page.
func read(pagemap *os.File, in span) (spans []span, err error) {
	const entrySize, isFile, swapped, present = 8, 1 << 61, 1 << 62, 1 << 63
	buf := make([]byte, 512<<10)
	for at := in.start; at < in.end; {
		entries := buf[:min(uint64(len(buf)), (in.end-at)/pageSize*entrySize)]
		if _, err := pagemap.ReadAt(entries, int64(at/pageSize*entrySize)); err != nil {
			return nil, err
		}
		for ; len(entries) > 0; entries, at = entries[entrySize:], at+pageSize {
			if entry := binary.NativeEndian.Uint64(entries); entry&(present|swapped) != 0 && entry&isFile == 0 {
				spans = extend(spans, span{at, at + pageSize})
			}
		}
	}
	return spans, nil
}
