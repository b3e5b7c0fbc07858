//go:build linux

package operator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/cluster/node"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/host"
)

const answerWait = 5 * time.Second

func doctorCommand() *cobra.Command {
	var (
		p       places
		monitor string
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use: "doctor", Short: doctorSummary, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(checkVMM(monitor), p.resolve()); err != nil {
				return err
			}
			if err := requirePlatform(); err != nil {
				return clientDoctor(cmd.Context(), err, asJSON)
			}
			if os.Geteuid() != 0 && os.Getenv("MAYFLY_URL") != "" {
				return printFindings([]check{serverCheck(cmd.Context())}, asJSON, "the server of MAYFLY_URL cannot be used; unset that to check this machine")
			}
			if _, err := os.Stat(p.data); os.Geteuid() != 0 && !errors.Is(err, os.ErrNotExist) {
				return userDoctor(cmd.Context(), p.data, asJSON)
			}
			return doctor(cmd.Context(), p, monitor, asJSON)
		},
	}
	p.addDataFlag(cmd)
	p.addCacheFlag(cmd)
	addVMMFlag(cmd.Flags(), &monitor)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func doctor(ctx context.Context, p places, monitor string, asJSON bool) error {
	checks := append(requirements(p),
		check{"disk", func() (string, error) { return checkDisk(p.data) }},
		check{"vmm", func() (string, error) {
			choice, err := ChooseMonitors(ctx, monitor, p.data, p.cache)
			return choice.Why, err
		}},
		check{"firecracker", func() (string, error) { return describeFirecracker(ctx, p), nil }},
		check{"network", func() (string, error) { return checkNetwork(p.data) }},
		check{"daemon", func() (string, error) { return describeDaemon(ctx, p.data) }},
	)
	return printFindings(checks, asJSON, "this machine cannot host VMs as asked until the failed checks are mended")
}

// userDoctor is for a user who is not root, on a machine that has had a daemon. That has
// the privileges and the files, and checked them when it started.
func userDoctor(ctx context.Context, dataDir string, asJSON bool) error {
	return printFindings([]check{{"platform", checkPlatform}, {"daemon", func() (string, error) { return describeSharedDaemon(ctx, dataDir) }}},
		asJSON, "you cannot run VMs here until the failed checks are mended")
}

func describeSharedDaemon(ctx context.Context, dataDir string) (string, error) {
	if err := reachDaemon(ctx, dataDir); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	info, err := client.NewLocal(dataDir).System(ctx)
	if err != nil {
		return "", fmt.Errorf("it does not answer (%w); `sudo mayfly doctor` can tell more", err)
	}
	return describeServer(info) + ". You need no sudo to use it; `sudo mayfly doctor` checks the rest", nil
}

func checkDisk(dataDir string) (string, error) {
	dir := nearest(dataDir)
	free, err := fsutil.FreeBytes(dir)
	if err != nil {
		return "", err
	}
	if free>>20 < int64(defaultCapacity.MinFreeDiskMiB) {
		return "", fmt.Errorf("only %d MiB are free; make room, or choose another --data-dir", free>>20)
	}
	found := fmt.Sprintf("%.1f GiB free", float64(free)/(1<<30))
	switch {
	case os.Geteuid() != 0:
		return found, nil
	case fsutil.HasReflinks(dir):
		return found + ", with reflinks", nil
	}
	return found + "; no reflinks, so a create, resume or fork copies what its disk and memory hold (XFS and Btrfs share it)", nil
}

// describeFirecracker never fails, since QEMU can stand in.
func describeFirecracker(ctx context.Context, p places) string {
	program, err := host.ImageStore(p.data, p.cache).Firecracker(ctx)
	if err != nil {
		return err.Error()
	}
	return program.Version + " in " + program.Dir
}

func describeDaemon(ctx context.Context, dataDir string) (string, error) {
	if os.Geteuid() != 0 {
		return describeSharedDaemon(ctx, dataDir)
	}
	switch pid, err := daemonPID(dataDir); {
	case err != nil:
		return "", err
	case pid == 0:
		return "not running; it starts on demand", nil
	case keysDir(dataDir).has(node.MembershipFile):
		return fmt.Sprintf("process %d, a cluster's host", pid), nil
	default:
		ctx, cancel := context.WithTimeout(ctx, answerWait)
		defer cancel()
		info, err := client.NewLocal(dataDir).System(ctx)
		if err != nil {
			return "", fmt.Errorf("process %d does not answer (%w); try `mayfly stop`", pid, err)
		}
		if !keysDir(dataDir).has(databaseFile) || keysDir(dataDir).has(migratedFile) {
			return fmt.Sprintf("process %d, version %s, a cluster's server; it runs no VMs, and so needs none of the above", pid, info.Version), nil
		}
		return fmt.Sprintf("process %d, %s", pid, describeServer(info)), nil
	}
}
