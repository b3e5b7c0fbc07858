package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func (a *app) tunnelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "tunnel SANDBOX --remote PORT [--local PORT]", Short: "Forward a local port to one in a sandbox, until interrupted", Args: arguments(1, 1),
		Long: "Forward a local port to one in a sandbox, until interrupted, and print the local\naddress. It needs no ingress, and any user of this machine can connect.",
	}
	explain(cmd, "", "mayfly sandbox tunnel work --remote 5432 --local 15432")
	remote := cmd.Flags().Int("remote", 0, "the `port` in the sandbox")
	local := cmd.Flags().String("local", "", "the `port` on 127.0.0.1, 0 for any free one, or ADDRESS:PORT (default: the same as --remote)")
	format := addOutput(cmd)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if *remote < 1 || *remote > 65535 {
			return usageError(cmd, errors.New("give --remote, a port from 1 to 65535"))
		}
		return api.CheckTunnelPort(*remote)
	}
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, _ []string) error {
		if sb, err := c.Get(ctx, id); err != nil {
			return err
		} else if sb.Status != api.StatusRunning {
			return fmt.Errorf("sandbox %s is %s, not running", id, sb.Status)
		}
		address := *local
		if address == "" {
			address = fmt.Sprint(*remote)
		}
		if !strings.Contains(address, ":") {
			address = "127.0.0.1:" + address
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return fmt.Errorf("%w; choose another --local", err)
		}
		defer listener.Close()
		ctx, end := context.WithCancelCause(ctx)
		defer end(nil)
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		err = format.print(map[string]string{"address": listener.Addr().String()}, func(t *table) { t.row(listener.Addr()) })
		for err == nil {
			var conn net.Conn
			if conn, err = listener.Accept(); err == nil {
				go forward(ctx, c, id, *remote, conn.(*net.TCPConn), end)
			}
		}
		return cmp.Or(context.Cause(ctx), err)
	})
	return cmd
}

// forward passes on each side's end of data, and a failure as a reset. It calls end if the sandbox has ended.
func forward(ctx context.Context, c *client.Client, id string, port int, near *net.TCPConn, end func(error)) {
	defer near.Close()
	far, err := c.Tunnel(ctx, id, port)
	if err != nil {
		if _ = near.SetLinger(0); isGone(ctx, c, id) {
			end(err)
		} else {
			warn("%v", err)
		}
		return
	}
	defer far.Close()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if _, err := io.Copy(far, near); err == nil {
			_ = far.CloseWrite()
		} else {
			_ = far.Close()
		}
	}()
	if _, err := io.Copy(near, far); err != nil {
		_ = near.SetLinger(0)
		return
	}
	_ = near.CloseWrite()
	<-sent
}
