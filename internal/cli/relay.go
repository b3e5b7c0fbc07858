package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/client"
)

func (a *app) relayCommand() *cobra.Command {
	return &cobra.Command{
		Use: "relay", Short: "Join stdin and stdout to the local daemon; MAYFLY_URL=ssh://HOST runs this there", Args: arguments(0, 0), Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return client.NewLocal("").Relay(cmd.Context(), os.Stdin, os.Stdout, a.StartDaemon)
		},
	}
}
