//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

// qmp drives a QEMU as its manual describes, apart from Mayfly's driver.
type qmp struct {
	conn     *net.UnixConn
	messages *json.Decoder
	migrated string // the last status that a migration reported
}

func dialQMP(ctx context.Context, path string) (*qmp, error) {
	conn, err := fsutil.DialUnix(ctx, path)
	if err != nil {
		return nil, err
	}
	q := &qmp{conn: conn.(*net.UnixConn), messages: json.NewDecoder(conn)}
	return q, q.call("qmp_capabilities", nil, nil)
}

// next reads one message, and reports whether it answers a command.
func (q *qmp) next() (answer bool, _ error) {
	var message struct {
		Return, Error json.RawMessage
		Event         string
		Data          struct{ Status string }
	}
	if err := q.messages.Decode(&message); err != nil || message.Error != nil {
		return false, errors.Join(err, fmt.Errorf("QEMU said %s", message.Error))
	}
	if message.Event == "MIGRATION" {
		q.migrated = message.Data.Status
	}
	return message.Return != nil, nil
}

func (q *qmp) call(command string, args map[string]any, rights []byte) error {
	request := map[string]any{"execute": command}
	if args != nil {
		request["arguments"] = args
	}
	text, err := json.Marshal(request)
	if err == nil {
		_, _, err = q.conn.WriteMsgUnix(text, rights, nil)
	}
	for answered := false; err == nil && !answered; {
		answered, err = q.next()
	}
	return err
}

func (q *qmp) migrate(command string, file *os.File, ignoreShared bool) error {
	capabilities := []map[string]any{{"capability": "x-ignore-shared", "state": ignoreShared}, {"capability": "events", "state": true}}
	q.migrated = ""
	err := errors.Join(
		q.call("migrate-set-capabilities", map[string]any{"capabilities": capabilities}, nil),
		// The default would hold it to 128 MiB a second.
		q.call("migrate-set-parameters", map[string]any{"max-bandwidth": 1 << 40}, nil),
		q.call("add-fd", map[string]any{"fdset-id": 99}, unix.UnixRights(int(file.Fd()))),
		q.call(command, map[string]any{"uri": "file:/dev/fdset/99"}, nil),
	)
	for err == nil && q.migrated != "completed" {
		if _, err = q.next(); q.migrated == "failed" {
			err = errors.New("the migration failed")
		}
	}
	return errors.Join(err, q.call("remove-fd", map[string]any{"fdset-id": 99}, nil))
}

func (q *qmp) save(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(q.call("stop", nil, nil), q.migrate("migrate", file, false), file.Sync(), file.Close())
}

func (q *qmp) load(path string, ignoreShared bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(q.migrate("migrate-incoming", file, ignoreShared), file.Close())
}
