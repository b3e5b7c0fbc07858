//go:build linux

package host

import (
	"context"
	"io"
	"net"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

var errOverQuota = api.Errorf(api.ReasonBusy, "the sandbox has used up its bandwidth quota; recharge it")

// Dial connects to a port on a sandbox's loopback, by way of its agent, so no egress
// rule is in the way. The bytes count as its traffic. The connection ends with ctx.
func (h *Host) Dial(ctx context.Context, ref Ref, port int) (net.Conn, error) {
	v, err := h.find(ref)
	if err != nil {
		return nil, err
	}
	if !v.count(0, 0) {
		return nil, errOverQuota
	}
	near, far := net.Pipe()
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = far.Close() })
	outcome, end := make(chan error, 2), &counted{far, v, cancel}
	go func() {
		defer cancel()
		_, err := v.agent.Call(ctx, protocol.Request{Op: protocol.OpDial, Port: port}, protocol.Streams{
			In: end, Out: end, Budget: api.MaxExecTimeout,
			Started: func(protocol.Reply) error {
				outcome <- nil
				return nil
			},
		})
		outcome <- h.callError(v, err)
	}()
	if err := <-outcome; err != nil {
		return nil, err
	}
	return near, nil
}

func (v *vm) count(sent, received int) (withinQuota bool) {
	return v.port == nil || v.port.Count(sent, received)
}

// counted is the agent's side of a Dial.
type counted struct {
	io.ReadWriter
	vm     *vm
	hangUp context.CancelFunc
}

func (c *counted) Read(buf []byte) (int, error) {
	n, err := c.ReadWriter.Read(buf)
	if c.vm.count(0, n); err != nil {
		c.hangUp()
	}
	return n, err
}

func (c *counted) Write(buf []byte) (int, error) {
	if !c.vm.count(0, 0) {
		return 0, errOverQuota
	}
	n, err := c.ReadWriter.Write(buf)
	c.vm.count(n, 0)
	return n, err
}
