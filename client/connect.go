package client

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/mayfly-vm/mayfly/api"
)

// Conn is a connection to something in a sandbox. The context that made it closes it too.
type Conn struct {
	stream  halfCloser
	release func() bool
}

type halfCloser interface {
	io.ReadWriteCloser
	CloseWrite() error
}

func (c *Conn) Read(p []byte) (int, error)  { return c.stream.Read(p) }
func (c *Conn) Write(p []byte) (int, error) { return c.stream.Write(p) }

// CloseWrite tells the other end that nothing more will come. It can still answer.
func (c *Conn) CloseWrite() error { return c.stream.CloseWrite() }

// Close ends both directions.
func (c *Conn) Close() error {
	c.release()
	return c.stream.Close()
}

func (c *Client) upgrade(ctx context.Context, path string, query url.Values) (*Conn, http.Header, error) {
	response, err := c.send(ctx, request{method: http.MethodPost, path: path, query: query, upgrade: true})
	if err != nil {
		return nil, nil, err
	}
	stream, ok := response.Body.(halfCloser)
	if !ok {
		_ = response.Body.Close()
		return nil, nil, fmt.Errorf("%w: %s did not upgrade the connection; check any proxy on the way", ErrNotMayfly, c.base)
	}
	return &Conn{stream: stream, release: context.AfterFunc(ctx, func() { _ = stream.Close() })}, response.Header, nil
}

// Tunnel connects to a port in a sandbox, even one that listens only on its loopback.
func (c *Client) Tunnel(ctx context.Context, id string, port int) (*Conn, error) {
	conn, _, err := c.upgrade(ctx, sandboxPath(id, fmt.Sprint("/tunnel/", port)), nil)
	return conn, err
}

// SSH connects to the SSH server that every sandbox has, whatever its image.
func (c *Client) SSH(ctx context.Context, id string) (*Conn, error) {
	conn, _, err := c.upgrade(ctx, sandboxPath(id, "/ssh"), nil)
	return conn, err
}

// AddSSHKeys adds public keys, and returns how many the sandbox has. With any, SSH needs one of them.
func (c *Client) AddSSHKeys(ctx context.Context, id string, keys []string) (int, error) {
	added, err := call[api.SSHKeyCount](ctx, c, post(sandboxPath(id, "/ssh-pubkeys"), api.SSHKeys{Keys: keys}))
	return added.Count, err
}

// Shell is a terminal in a sandbox. Closing it hangs that up.
type Shell struct {
	// ProcessID names it among the sandbox's processes, whose record has its exit code.
	ProcessID string

	conn    *Conn
	writing sync.Mutex
}

// Shell runs a program in a terminal: with no Cmd, a login shell.
func (c *Client) Shell(ctx context.Context, id string, process api.ProcessRequest) (*Shell, error) {
	if err := checkProcess(process); err != nil {
		return nil, err
	}
	query := url.Values{"arg": process.Args}
	setIf(query, "cmd", process.Cmd)
	setIf(query, "cwd", process.Cwd)
	setIf(query, "user", process.User)
	for key, value := range process.Env {
		query.Add("env", key+"="+value)
	}
	if size := process.PTY; size != nil {
		query.Set("rows", fmt.Sprint(size.Rows))
		query.Set("cols", fmt.Sprint(size.Cols))
	}
	conn, header, err := c.upgrade(ctx, sandboxPath(id, "/shell"), query)
	if err != nil {
		return nil, err
	}
	return &Shell{ProcessID: header.Get(api.ProcessIDHeader), conn: conn}, nil
}

// Read returns what the terminal shows.
func (s *Shell) Read(p []byte) (int, error) { return s.conn.Read(p) }

// Write types into the terminal.
func (s *Shell) Write(p []byte) (written int, err error) {
	for part := range slices.Chunk(p, 32<<10) {
		if err = s.frame(api.ShellInput, part); err != nil {
			break
		}
		written += len(part)
	}
	return written, err
}

// Resize sets the terminal's size.
func (s *Shell) Resize(size api.TerminalSize) error {
	return s.frame(api.ShellResize, binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, uint16(size.Rows)), uint16(size.Cols)))
}

func (s *Shell) frame(kind byte, payload []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	_, err := s.conn.Write(append(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(payload))), payload...))
	return err
}

// Close hangs the terminal up, if its program is still running.
func (s *Shell) Close() error { return s.conn.Close() }
