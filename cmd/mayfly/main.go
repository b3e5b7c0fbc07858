// Command mayfly is Mayfly's command line, server and host daemon.
package main

import (
	"os"

	"github.com/mayfly-vm/mayfly/internal/cli"
	"github.com/mayfly-vm/mayfly/internal/operator"
)

func main() {
	os.Exit(cli.Main(cli.Platform{
		Commands: operator.Commands(), ImageCommands: operator.ImageCommands(), AdminCommands: operator.AdminCommands(), StartDaemon: operator.StartDaemon,
	}))
}
