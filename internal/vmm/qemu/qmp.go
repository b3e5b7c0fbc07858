//go:build linux

package qemu

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"time"
)

// maxQMPLine bounds a message from QEMU, which a guest may have taken over.
const maxQMPLine = 1 << 20

const (
	// qmpTimeout allows for a stop, which waits for the drives.
	qmpTimeout = 2 * time.Minute
	// qmpWriteTimeout runs out only on a QEMU that has long stopped reading.
	qmpWriteTimeout = 5 * time.Second
)

var errMonitorGone = errors.New("QEMU closed its control socket")

// monitor speaks QMP, QEMU's control protocol.
type monitor struct {
	conn *net.UnixConn

	turn    chan struct{} // one command at a time
	lastID  int
	replies chan qmpMessage

	migrated chan string   // the final status of a migration
	shutdown chan string   // the reason for which the guest stopped
	diskFull chan struct{} // the guest has been stopped for lack of space
	closed   chan struct{} // closed when nothing more will arrive
}

type qmpMessage struct {
	ID     int             `json:"id"`
	Return json.RawMessage `json:"return"`
	Error  *struct {
		Desc string `json:"desc"`
	} `json:"error"`
	Event string `json:"event"`
	Data  struct {
		Status string `json:"status"`
		Reason string `json:"reason"`
		Action string `json:"action"`
	} `json:"data"`
}

func newMonitor(conn *net.UnixConn) *monitor {
	m := &monitor{
		// QEMU may still answer a daemon that was killed, on the next one's connection.
		lastID: 1 + rand.IntN(1<<30),
		conn:   conn, turn: make(chan struct{}, 1), replies: make(chan qmpMessage, 8),
		migrated: make(chan string, 1), shutdown: make(chan string, 1), diskFull: make(chan struct{}, 1), closed: make(chan struct{}),
	}
	go m.read()
	return m
}

func offer[T any](ch chan<- T, value T) {
	select {
	case ch <- value:
	default:
	}
}

func (m *monitor) read() {
	defer close(m.closed)
	lines := bufio.NewScanner(m.conn)
	lines.Buffer(nil, maxQMPLine)
	for lines.Scan() {
		var message qmpMessage
		switch err := json.Unmarshal(lines.Bytes(), &message); {
		case err != nil:
		case message.ID != 0:
			offer(m.replies, message)
		case message.Event == "SHUTDOWN":
			offer(m.shutdown, message.Data.Reason)
		case message.Event == "BLOCK_IO_ERROR" && message.Data.Action == "stop":
			offer(m.diskFull, struct{}{})
		case message.Event == "MIGRATION" && (message.Data.Status == "completed" || message.Data.Status == "failed"):
			offer(m.migrated, message.Data.Status)
		}
	}
}

// call runs a command, and decodes what it returns into result unless that is nil.
func (m *monitor) call(ctx context.Context, command string, args map[string]any, result any) error {
	return m.callWith(ctx, command, args, nil, result)
}

// callWith is call, with a control message that passes descriptors.
func (m *monitor) callWith(ctx context.Context, command string, args map[string]any, rights []byte, result any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, qmpTimeout, errors.New("QEMU does not answer"))
	defer cancel()
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return fmt.Errorf("%s: %w", command, context.Cause(ctx))
	}
	m.lastID++
	request := map[string]any{"execute": command, "id": m.lastID}
	if args != nil {
		request["arguments"] = args
	}
	line, err := json.Marshal(request)
	if err != nil {
		return err
	}
	_ = m.conn.SetWriteDeadline(time.Now().Add(qmpWriteTimeout))
	if _, _, err := m.conn.WriteMsgUnix(append(line, '\n'), rights, nil); err != nil {
		return errMonitorGone
	}
	for {
		select {
		case reply := <-m.replies:
			switch {
			case reply.ID != m.lastID:
				continue // to a call that gave up
			case reply.Error != nil:
				return fmt.Errorf("%s: %s", command, reply.Error.Desc)
			case result == nil:
				return nil
			}
			return json.Unmarshal(reply.Return, result)
		case <-m.closed:
			return errMonitorGone
		case <-ctx.Done():
			return fmt.Errorf("%s: %w", command, context.Cause(ctx))
		}
	}
}

// migrate saves or loads the devices' state. Memory is left out: it is the file
// that the VM maps. With listsMemory, the stream says where that goes.
func (m *monitor) migrate(ctx context.Context, command string, listsMemory bool) error {
	capabilities := []map[string]any{{"capability": ignoreShared, "state": listsMemory}, {"capability": "events", "state": true}}
	if err := m.call(ctx, "migrate-set-capabilities", map[string]any{"capabilities": capabilities}, nil); err != nil {
		return err
	}
	if err := m.call(ctx, command, map[string]any{"uri": "file:" + statePath}, nil); err != nil {
		return err
	}
	select {
	case status := <-m.migrated:
		if status != "completed" {
			var info struct {
				Cause string `json:"error-desc"`
			}
			_ = m.call(ctx, "query-migrate", nil, &info)
			return fmt.Errorf("%s %s: %s", command, status, info.Cause)
		}
		return nil
	case <-m.closed:
		return errMonitorGone
	case <-ctx.Done():
		return fmt.Errorf("%s: %w", command, context.Cause(ctx))
	}
}
