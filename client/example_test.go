package client_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

// This runs a script in a sandbox that can reach nothing.
func Example() {
	if err := count(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func count(ctx context.Context) error {
	c, err := client.FromEnv()
	if err != nil {
		return err
	}
	defer c.Close()

	// The timeout ends the sandbox even if this program is killed.
	request := api.CreateRequest{Egress: []string{api.EgressNone}}
	request.TimeoutMinutes = 10
	sb, err := c.Create(ctx, request)
	if err != nil {
		return err
	}
	defer func() { _, _ = c.Destroy(context.WithoutCancel(ctx), sb.ID) }()

	script := strings.NewReader("for n in 1 2 3; do echo $n; done")
	if _, err := c.Upload(ctx, sb.ID, "/job/count.sh", script, client.CreateOptions{}); err != nil {
		return err
	}
	out, err := c.Exec(ctx, sb.ID, api.ExecRequest{Cmd: "sh", Args: []string{"count.sh"}, Cwd: "/job"})
	if err != nil {
		return err
	}
	fmt.Println(out.Result.ExitCode, out.Result.Stdout)
	return nil
}
