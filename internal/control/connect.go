//go:build linux

package control

import (
	"context"
	"io"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

const sshPort = 22

// Link is a client's connection, to be joined to something in a sandbox.
type Link interface {
	// Open is called once the sandbox has accepted. Until then a Read waits.
	Open(processID string) error
	io.ReadWriter
	CloseWrite() error
	// Hurry is called if the sandbox goes, and must end a Write that is stuck.
	Hurry()
}

func streamsOf(link Link, processID string) protocol.Streams {
	return protocol.Streams{
		In: link, Out: link, Ended: link.CloseWrite, Lost: link.Hurry, Budget: protocol.Unhurried,
		Started: func(protocol.Reply) error { return link.Open(processID) },
	}
}

// Shell runs a terminal for a client, and hangs it up if that leaves first.
func (c *Control) Shell(ctx context.Context, owner, id string, request api.ProcessRequest, link Link) (api.Process, error) {
	spec, err := processSpec(request)
	if err != nil {
		return api.Process{}, err
	}
	return processOf(c.call(ctx, owner, id, protocol.Request{Op: protocol.OpShell, Exec: spec}, streamsOf(link, spec.ID)))
}

// Tunnel joins a client to one of a sandbox's ports. If that is SSH's and nothing
// listens there, the agent answers for a sandbox that has keys.
func (c *Control) Tunnel(ctx context.Context, owner, id string, port int, link Link) error {
	if err := api.CheckTunnelPort(port); err != nil {
		return err
	}
	return c.connect(ctx, owner, id, protocol.Request{Op: protocol.OpDial, Port: port, HalfClose: true}, link)
}

// SSH joins a client to the agent's SSH server.
func (c *Control) SSH(ctx context.Context, owner, id string, link Link) error {
	return c.connect(ctx, owner, id, protocol.Request{Op: protocol.OpSSH, Port: sshPort}, link)
}

func (c *Control) connect(ctx context.Context, owner, id string, request protocol.Request, link Link) error {
	if request.Port == sshPort {
		sb, err := c.record(ctx, owner, id)
		if err != nil {
			return err
		}
		request.SSHKeys = sb.SSHKeys
	}
	_, err := c.call(ctx, owner, id, request, streamsOf(link, ""))
	return err
}
