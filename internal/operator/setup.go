//go:build linux

package operator

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/image"
)

func setupCommand() *cobra.Command {
	var (
		p      places
		asJSON bool
	)
	cmd := &cobra.Command{
		Use: "setup", Short: "Build QEMU, the guest kernel and the base image now, rather than on first use", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			if err := errors.Join(requireAMD64(), requireRoot(), p.resolve()); err != nil {
				return err
			}
			images := image.Store{CacheDir: p.cache}
			progress := func(step string) { fmt.Fprintln(os.Stderr, "mayfly:", step) }
			if _, err := images.Root(ctx, api.DefaultRootfs, progress); err != nil {
				return err
			}
			tools, err := images.Tools(ctx, progress)
			if err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(os.Stdout).Encode(tools.Versions)
			}
			fmt.Printf("QEMU %s, kernel %s and the base image are in %s\n", tools.QEMU, tools.Kernel, p.cache)
			return nil
		},
	}
	p.addCacheFlag(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
