//go:build linux

package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/vmm"
)

type setupOptions struct {
	places
	vmm     string
	release image.Release
	// download is set if the release was described, which asks for that very one.
	download bool
	asJSON   bool
}

func setupCommand() *cobra.Command {
	var o setupOptions
	cmd := &cobra.Command{
		Use: "setup", Short: "Install or build what VMs need now, rather than on first use", Args: cobra.NoArgs,
		Example: "  sudo mayfly setup",
		Long: `Install Firecracker if this machine has KVM, and build QEMU, the guest kernel and
the base image now, rather than on first use.

Firecracker and its jailer are taken from PATH, or else version ` + image.FirecrackerRelease + ` is downloaded
and checked against its published checksum. --vmm firecracker installs it even
without KVM, as for a machine's image; --vmm qemu leaves it out. A server that is
running keeps its monitor until it is restarted.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			pinned := cmd.Flags().Changed("firecracker-sha256")
			if pinned && o.release.SHA256 == "" { // as from an unset variable
				return errors.New("--firecracker-sha256 is empty; give 64 hexadecimal digits")
			}
			o.download = pinned || cmd.Flags().Changed("firecracker-url")
			return o.setup(ctx)
		},
	}
	o.addCacheFlag(cmd)
	addVMMFlag(cmd.Flags(), &o.vmm)
	flags := cmd.Flags()
	flags.StringVar(&o.release.URL, "firecracker-url", image.OfficialReleases, "download from this `mirror` of the releases")
	flags.StringVar(&o.release.SHA256, "firecracker-sha256", "", "download, and accept only an archive with this `checksum`")
	flags.BoolVar(&o.asJSON, "json", false, "print JSON")
	return cmd
}

func (o *setupOptions) setup(ctx context.Context) error {
	if o.download && (o.vmm == vmmQEMU || o.vmm == vmmEmulate) {
		return fmt.Errorf("--vmm or %s is %s, which leaves Firecracker out; drop that or the --firecracker flags", vmmVariable, o.vmm)
	}
	if err := errors.Join(checkVMM(o.vmm), o.release.Check(), requirePlatform(), requireRoot(), o.resolve()); err != nil {
		return err
	}
	images := image.Store{CacheDir: o.cache}
	progress := func(step string) { fmt.Fprintln(os.Stderr, "mayfly:", step) }
	var report struct {
		image.Versions
		Firecracker string `json:"firecracker,omitempty"`
	}
	// QEMU works without it, so a failure here is kept for the end.
	var installErr error
	if o.download || o.vmm == vmmFirecracker || (o.vmm == vmmAuto && vmm.CheckKVM() == nil) {
		report.Firecracker, installErr = o.installFirecracker(ctx, images, progress)
		if installErr != nil && (o.download || o.vmm == vmmFirecracker) {
			return installErr
		}
	} else if _, err := image.FirecrackerOnPath(ctx); err == nil && o.vmm == vmmAuto {
		progress("leaving Firecracker out, since this machine has no KVM; --vmm firecracker installs it all the same")
	}
	if _, err := images.Root(ctx, api.DefaultRootfs, progress); err != nil {
		return errors.Join(installErr, err)
	}
	tools, err := images.Tools(ctx, progress)
	if err := errors.Join(installErr, err); err != nil {
		return err
	}
	if report.Versions = tools.Versions; o.asJSON {
		return json.NewEncoder(os.Stdout).Encode(report)
	}
	if report.Firecracker != "" {
		fmt.Printf("Firecracker %s, ", report.Firecracker)
	}
	fmt.Printf("QEMU %s, kernel %s and the base image are in %s\n", tools.QEMU, tools.Kernel, o.cache)
	return nil
}

func (o *setupOptions) installFirecracker(ctx context.Context, images image.Store, progress image.Progress) (version string, err error) {
	onPath, err := image.FirecrackerOnPath(ctx)
	if err != nil && !o.download && !errors.Is(err, image.ErrNoFirecracker) {
		progress(fmt.Sprint("passing over the Firecracker on PATH: ", err))
	}
	defer func() {
		if kept := images.KeptFirecracker(); err == nil && kept != nil && kept.Version != version {
			progress("servers prefer the higher version in " + kept.Dir + ", unless that is deleted or they have another on PATH")
		}
	}()
	switch kept := images.KeptFirecracker(); {
	case o.download:
	case onPath != nil:
		progress("using the Firecracker in " + onPath.Dir)
		_, err := images.Keep(ctx, onPath)
		return onPath.Version, err
	case kept != nil && !kept.Outdated():
		_, err := images.Keep(ctx, kept) // which finds damage
		return kept.Version, err
	}
	program, err := images.Download(ctx, o.release, progress)
	if err != nil && o.download {
		return "", fmt.Errorf("install Firecracker: %w; nothing was installed", err)
	}
	if err != nil {
		return "", fmt.Errorf("install Firecracker: %w; try again, name a mirror with --firecracker-url, put firecracker and jailer on PATH, or do without by --vmm qemu", err)
	}
	if onPath != nil {
		progress("a server that has " + onPath.Dir + " on its PATH will prefer the Firecracker there")
	}
	return program.Version, nil
}
