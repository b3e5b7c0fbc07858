//go:build linux

package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/internal/image"
)

// ImageCommands returns the verbs of `mayfly image` that work on this machine's cache.
func ImageCommands() []*cobra.Command {
	var (
		p      places
		asJSON bool
		known  []string
	)
	for _, entry := range image.Catalog() {
		known = append(known, entry.Name)
	}
	known = append(known, image.Builder, image.Mounter)
	cmd := &cobra.Command{
		Use: "build [NAME...]", Short: "Build built-in images on this machine now, rather than on first use",
		Example: "  sudo mayfly image build devbox:1 builder",
		Long: `Build built-in images on this machine now, rather than on first use.

NAME is one of ` + strings.Join(known, ", ") + `; with none, all are built. The builder is the
image that pulls and templates are made in, and the mounter is the FUSE client for disks.
For a Dockerfile, see 'mayfly template build'.`,
		RunE: func(cmd *cobra.Command, names []string) error {
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			if i := slices.IndexFunc(names, func(name string) bool { return !slices.Contains(known, name) }); i >= 0 {
				return fmt.Errorf("%.64q is not a built-in image (%s); for a Dockerfile, use `mayfly template build`", names[i], strings.Join(known, ", "))
			}
			if err := errors.Join(requirePlatform(), requireRoot(), p.resolve()); err != nil {
				return err
			}
			if len(names) == 0 {
				names = known
			}
			built := map[string]string{}
			for _, name := range names {
				asset, err := buildAsset(ctx, image.Store{CacheDir: p.cache}, name)
				if err != nil {
					return err
				}
				if built[name] = asset.Dir; !asJSON {
					fmt.Println(name, "is in", asset.Dir)
				}
			}
			if asJSON {
				return json.NewEncoder(os.Stdout).Encode(built)
			}
			return nil
		},
	}
	p.addCacheFlag(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return []*cobra.Command{cmd}
}

func buildAsset(ctx context.Context, store image.Store, name string) (image.Asset, error) {
	progress := func(step string) { fmt.Fprintln(os.Stderr, "mayfly:", step) }
	if name == image.Mounter {
		return store.Mounter(ctx, progress)
	}
	root, err := store.Root(ctx, name, progress)
	return root.Asset, err
}
