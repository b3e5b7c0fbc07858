package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/client"
)

func (a *app) relayCommand() *cobra.Command {
	return &cobra.Command{
		Use: "relay", Short: "Join stdin and stdout to the local daemon; MAYFLY_URL=ssh://HOST runs this there", Args: arguments(0, 0), Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return client.NewLocal("").Relay(cmd.Context(), os.Stdin, os.Stdout, func(ctx context.Context) error {
				if err := a.StartDaemon(ctx); err != nil {
					return fmt.Errorf("%w (on that machine)", err)
				}
				return nil
			})
		},
	}
}
