package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/mcp"
	"github.com/mayfly-vm/mayfly/internal/version"
)

const mcpTokenVariable = "MAYFLY_MCP_TOKEN"

func (a *app) mcpCommand() *cobra.Command {
	var (
		options       = mcp.Options{Version: version.Version, Warn: warn, FindRootfs: a.findRootfs}
		listen        string
		timeoutMillis = mcp.DefaultSessionTimeout.Milliseconds()
	)
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Offer sandboxes to a model, as MCP tools",
		Long: `Offer sandboxes to a model, as tools of the Model Context Protocol.

It speaks on stdin and stdout, for an agent that starts it. With --listen it
serves streamable HTTP at ` + mcp.Path + `, to clients that send the bearer token in
` + mcpTokenVariable + `.

A session reaches only the sandboxes that it made, and they are destroyed when it
ends. No tool reads or writes this machine's files.`,
		Example: "  mayfly mcp --rootfs devbox:1\n  mayfly mcp --egress pypi.org --egress files.pythonhosted.org --lock-egress\n  mayfly mcp --listen 7790",
		Args:    arguments(0, 0),
	}
	flags := cmd.Flags()
	flags.StringVar(&listen, "listen", "", "serve HTTP at this `address`: a port on loopback, or HOST:PORT")
	flags.StringVar(&options.Rootfs, "rootfs", "", "default "+rootfsUsage+" (default "+api.DefaultRootfs+")")
	flags.StringArrayVar(&options.AllowedRootfs, "allow-rootfs", nil, "let the model choose this `image` or template, as it may the built-in ones; '*' for any (repeatable)")
	flags.StringVar(&options.Shape, "shape", "", "default `shape` (size) of a VM; see 'mayfly sandbox shapes' (default "+api.DefaultShape+")")
	flags.StringArrayVar(&options.Egress, "egress", nil, "by default, "+egressUsage)
	flags.BoolVar(&options.LockEgress, "lock-egress", false, "give every sandbox the rules of --egress, and let no tool change them")
	flags.IntVar(&options.MaxSandboxes, "max-sandboxes", mcp.DefaultMaxSandboxes, "`number` of sandboxes that a session may have at once")
	addDuration(cmd, "session-timeout", &timeoutMillis, 24*time.Hour, "with --listen: end a session that has had no request or stream open for this `duration` (default 30m)")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case options.MaxSandboxes < 1:
			return usageError(cmd, errors.New("--max-sandboxes must be 1 or more"))
		case options.LockEgress && len(options.Egress) == 0:
			return usageError(cmd, errors.New("--lock-egress needs the rules to fix; give --egress RULE, or --egress @none"))
		case options.LockEgress && slices.Contains(options.AllowedRootfs, mcp.AnyRootfs):
			return usageError(cmd, errors.New("with --lock-egress, name each image in --allow-rootfs: '*' would let the model have the server contact any registry"))
		case flags.Changed("listen") && listen == "":
			return usageError(cmd, errors.New("--listen is empty; give a port, such as 7790"))
		case flags.Changed("session-timeout") && listen == "":
			return usageError(cmd, errors.New("--session-timeout needs --listen; on stdio a session ends with stdin"))
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := client.FromEnv()
		if err != nil {
			return fmt.Errorf("MAYFLY_URL: %w", err)
		}
		options.Client, options.SessionTimeout = c, time.Duration(timeoutMillis)*time.Millisecond
		// Not now, so that the tools are listed at once; and at each use, since an idle daemon exits.
		options.Wake = func(ctx context.Context) error {
			if c.Local() && c.Health(ctx) != nil {
				return a.StartDaemon(ctx)
			}
			return nil
		}
		ctx, stop := untilSignal(cmd.Context())
		defer stop()
		// Agents send one signal soon after another, and that must not cut the clean-up short.
		notifyUnlessIgnored(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		survivePipe()
		if listen == "" {
			return mcp.ServeStdio(ctx, options)
		}
		return serveMCP(ctx, options, listen)
	}
	return cmd
}

func serveMCP(ctx context.Context, options mcp.Options, address string) error {
	token := strings.TrimSpace(os.Getenv(mcpTokenVariable))
	if len(token) < mcp.MinTokenBytes {
		return fmt.Errorf("--listen needs a secret of %d characters or more in %s (sudo drops it), for clients to send as a bearer token; `openssl rand -hex 32` makes one", mcp.MinTokenBytes, mcpTokenVariable)
	}
	if token == strings.TrimSpace(os.Getenv("MAYFLY_API_KEY")) {
		return fmt.Errorf("%s is the API key, which reaches every sandbox; give it a secret of its own", mcpTokenVariable)
	}
	if port := strings.TrimPrefix(address, ":"); !strings.Contains(port, ":") {
		address = "127.0.0.1:" + port
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("--listen takes a free port, or HOST:PORT: %w", err)
	}
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		warn("this is plain HTTP, so whoever is on the path can read the token; unless you trust the network, listen on loopback behind a TLS proxy or an SSH tunnel")
	}
	warn("serving MCP at http://%s%s", listener.Addr(), mcp.Path)
	return mcp.ServeHTTP(ctx, options, listener, token)
}
