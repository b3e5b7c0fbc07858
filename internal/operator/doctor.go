//go:build linux

package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/cluster/node"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/host"
)

type finding struct {
	Check  string `json:"check"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
}

func doctorCommand() *cobra.Command {
	var (
		p       places
		monitor string
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use: "doctor", Short: "Check that this machine can host VMs, and say how it will", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(checkVMM(monitor), p.resolve()); err != nil {
				return err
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
	var (
		findings []finding
		failed   error
	)
	for _, c := range checks {
		detail, err := c.run()
		if err != nil {
			detail, failed = err.Error(), errors.New("this machine cannot host VMs as asked until the failed checks are mended")
		}
		findings = append(findings, finding{Check: c.name, OK: err == nil, Detail: detail})
	}
	if asJSON {
		return errors.Join(json.NewEncoder(os.Stdout).Encode(map[string]any{"ok": failed == nil, "checks": findings}), failed)
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, f := range findings {
		fmt.Fprintf(out, "%s\t%s\t%s\n", map[bool]string{true: "ok", false: "FAIL"}[f.OK], f.Check, f.Detail)
	}
	return errors.Join(out.Flush(), failed)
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
	switch pid, err := daemonPID(dataDir); {
	case errors.Is(err, os.ErrPermission):
		return "only root can tell", nil
	case err != nil:
		return "", err
	case pid == 0:
		return "not running; it starts on demand", nil
	case keysDir(dataDir).has(node.MembershipFile):
		return fmt.Sprintf("process %d, a cluster's host", pid), nil
	default:
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		info, err := client.NewLocal(dataDir).System(ctx)
		if err != nil {
			return "", fmt.Errorf("process %d does not answer (%w); try `mayfly stop`", pid, err)
		}
		if !keysDir(dataDir).has(databaseFile) || keysDir(dataDir).has(migratedFile) {
			return fmt.Sprintf("process %d, version %s, a cluster's server; it runs no VMs, and so needs none of the above", pid, info.Version), nil
		}
		if info.Emulated {
			info.VMM += ", emulating"
		}
		return fmt.Sprintf("process %d, version %s, on %s; sandboxes: %d, warm VMs: %d", pid, info.Version, info.VMM, info.Sandboxes, info.Pooled), nil
	}
}
