//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func mustRun(ctx context.Context, c *client.Client, id string, request api.ExecRequest) error {
	out, err := c.Exec(ctx, id, request)
	if err == nil && out.Result.ExitCode != 0 {
		err = fmt.Errorf("%s %q failed: %+v", request.Cmd, request.Args, out.Result)
	}
	return err
}

func sh(ctx context.Context, c *client.Client, id, script string) error {
	return mustRun(ctx, c, id, api.ExecRequest{Cmd: "sh", Args: []string{"-c", script}})
}

func runTrue(ctx context.Context, c *client.Client, id string) error {
	return mustRun(ctx, c, id, api.ExecRequest{Cmd: "true"})
}
