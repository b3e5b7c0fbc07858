//go:build linux

package control

import (
	"context"
	"strconv"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

const (
	// listenEvery keeps the call out of the way of a sandbox's first command, and a
	// guest from keeping the host busy. A wish waits in the guest meanwhile.
	listenEvery = time.Second
	// wishGrace lets the command that made a wish finish, and its caller hear so.
	wishGrace = 2 * time.Second
)

// listenTo has a running sandbox's load read, and grants its wishes to be paused or
// destroyed, for as long as it has its present VM.
func (c *Control) listenTo(sb *store.Sandbox) {
	if sb.Kind == store.KindUser && c.fleet == nil { // or its host's steward does
		c.workers.Go(func() { c.listen(c.ctx, sb) })
	}
}

func (c *Control) listen(ctx context.Context, sb *store.Sandbox) {
	ref, request := refOf(sb), protocol.Request{Op: protocol.OpWatch}
	c.beginReadings(sb)
	for delay(ctx, listenEvery) == nil {
		reply, err := c.host.Call(ctx, ref, request, protocol.Streams{Budget: api.MaxExecTimeout})
		if api.ReasonOf(err) == api.ReasonConflict {
			return // the VM is gone, or its agent has no wishes
		}
		if err == nil && reply.Wish != nil {
			c.grant(ref, *reply.Wish)
			request.Handled = reply.Wish.Serial
		}
	}
}

func (c *Control) grant(ref host.Ref, wish protocol.Wish) {
	for until := time.Now().Add(wishGrace); c.activity.busy(ref.ID) && time.Now().Before(until) && c.sleep(20*time.Millisecond); {
	}
	reason := "it asked for that itself"
	if wish.Reason != "" {
		reason += ": " + strconv.Quote(wish.Reason[:min(len(wish.Reason), api.MaxSelfReasonBytes)])
	}
	err := c.whileRunning(ref, func(sb *store.Sandbox) (err error) {
		switch wish.Action {
		case protocol.WishPause:
			err = c.pauseUnasked(sb, reason)
		case protocol.WishDelete:
			_, err = c.destroy(c.ctx, sb, reason)
		}
		return err
	})
	if err != nil {
		c.log.Warn("cannot do what a sandbox asked for", "sandbox", ref.ID, "error", err)
	}
}
