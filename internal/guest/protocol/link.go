package protocol

import (
	"bytes"
	"errors"
	"io"
)

// A serial port has no connection boundary, and a snapshot or a host crash can
// land in the middle of anything. So a session opens with a hello, the marker
// and a nonce, which the agent must recognise wherever it falls.
//
// For that, the host wraps everything else that it sends in packets:
//
//	0x00, length (low byte, then high byte below 0x80), payload, 0x00
//
// It splits a payload that contains the marker, and every byte of the marker is
// above 0x7f, so the marker never appears by accident. A hello has no zero byte,
// so it cannot complete a packet that was cut short.
//
// The agent answers with the same hello, and the host discards all before it.
// That direction needs no packets: the nonce is never seen earlier.
const (
	marker      = "\xf7\x9c\xe3\xb1\x8d\xd6\xa4\xcb\xfe\x92\xb8\xed"
	nonceSize   = 26 // the length of rand.Text
	helloSize   = len(marker) + nonceSize
	packetHead  = 3
	maxPacket   = 0x7fff
	linkBufSize = 128 << 10
)

// appendPackets appends p to dst as packets.
func appendPackets(dst, p []byte) []byte {
	for len(p) > 0 {
		n := min(len(p), maxPacket)
		if at := bytes.Index(p[:n], []byte(marker)); at >= 0 {
			n = at + 1
		}
		dst = append(dst, 0, byte(n), byte(n>>8))
		dst = append(dst, p[:n]...)
		dst = append(dst, 0)
		p = p[n:]
	}
	return dst
}

// errHello ends a session's input: the host has begun another session.
var errHello = errors.New("the host began a new session")

// linkReader is the agent's view of what the host sends.
type linkReader struct {
	r       io.Reader
	store   []byte
	buf     []byte // the unread part of store
	scanned int    // no marker begins in buf[:scanned]
	payload []byte // the unread part of the current packet
}

func newLinkReader(r io.Reader) *linkReader {
	return &linkReader{r: r, store: make([]byte, linkBufSize)}
}

func (l *linkReader) fill() error {
	if cap(l.buf)-len(l.buf) <= maxPacket {
		l.buf = l.store[:copy(l.store, l.buf)]
	}
	n, err := l.r.Read(l.buf[len(l.buf):cap(l.buf)])
	l.buf = l.buf[:len(l.buf)+n]
	return err
}

func (l *linkReader) discard(n int) {
	l.buf, l.scanned = l.buf[n:], max(0, l.scanned-n)
}

// findMarker returns the marker's position in buf, or -1.
func (l *linkReader) findMarker() int {
	if at := bytes.Index(l.buf[l.scanned:], []byte(marker)); at >= 0 {
		l.scanned += at
		return l.scanned
	}
	l.scanned = max(l.scanned, len(l.buf)-len(marker)+1)
	return -1
}

// Read yields packet payloads up to the next hello, and then errHello.
func (l *linkReader) Read(p []byte) (int, error) {
	for len(l.payload) == 0 {
		if err := l.nextPacket(); err != nil {
			return 0, err
		}
	}
	n := copy(p, l.payload)
	l.payload = l.payload[n:]
	return n, nil
}

func (l *linkReader) nextPacket() error {
	for {
		whole := l.buf
		at := l.findMarker()
		if at >= 0 {
			whole = l.buf[:at]
		}
		if len(whole) > 0 && whole[0] != 0 {
			return errHello
		}
		if len(whole) >= packetHead {
			end := packetHead + (int(whole[1]) | int(whole[2])<<8)
			if end > packetHead+maxPacket || (end < len(whole) && whole[end] != 0) {
				return errHello
			}
			if end < len(whole) {
				l.payload = whole[packetHead:end]
				l.discard(end + 1)
				return nil
			}
		}
		if at >= 0 {
			return errHello
		}
		if err := l.fill(); err != nil {
			return err
		}
	}
}

// nextHello discards input up to a complete hello, and returns that hello.
func (l *linkReader) nextHello() ([]byte, error) {
	l.payload = nil
	for {
		at := l.findMarker()
		l.discard(l.scanned)
		if at >= 0 && len(l.buf) >= helloSize {
			// A nonce is ASCII. One that was cut short runs into the next marker.
			if hello := l.buf[:helloSize]; bytes.IndexByte(hello[1:], marker[0]) < 0 {
				l.discard(helloSize)
				return bytes.Clone(hello), nil
			}
			l.discard(1)
			continue
		}
		if err := l.fill(); err != nil {
			return nil, err
		}
	}
}
