//go:build linux

package operator

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/backup"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

const restorePrefix = fsutil.TempPrefix + "restore-"

func restoreCommand() *cobra.Command {
	var (
		p      places
		asJSON bool
	)
	cmd := &cobra.Command{
		Use: "restore FILE", Short: "Fill an empty data directory from a backup", Args: oneFile,
		Long: `Fill an empty data directory from a backup, or from stdin if FILE is -. A server
that is then started on it has the same accounts, keys and paused sandboxes.
It never replaces anything: move the old directory aside first.`,
		Example: "  mayfly admin restore /srv/backups/mayfly.tar.zst --data-dir /var/lib/mayfly",
		RunE: func(_ *cobra.Command, args []string) (err error) {
			from := os.Stdin
			if args[0] != "-" {
				if from, err = os.Open(args[0]); err != nil {
					return err
				}
				defer from.Close()
			}
			manifest, err := restore(from, p.data)
			if err != nil {
				return fmt.Errorf("cannot restore %s: %w", args[0], err)
			}
			return report(asJSON, map[string]any{"data_dir": p.data, "taken_at": manifest.TakenAt, "version": manifest.Version},
				"restored the backup of %s; `mayfly serve --data-dir %s` serves it\n", manifest.TakenAt.Local().Format(time.DateTime), p.data)
		},
	}
	p.addDataFlag(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// checkEmpty allows what a new filesystem has, and what an attempt that failed has left.
func checkEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		return e.Name() != lockFile && e.Name() != "lost+found" && !strings.HasPrefix(e.Name(), restorePrefix)
	}) {
		return fmt.Errorf("%s is not empty; move it aside, or name another directory with --data-dir", dir)
	}
	return err
}

func restore(from io.Reader, dir string) (manifest backup.Manifest, _ error) {
	if os.Geteuid() != 0 {
		return manifest, errors.New("the data directory is root's; run this with sudo")
	}
	if err := checkEmpty(dir); err != nil {
		return manifest, err
	}
	lock, err := lockDataDir(dir)
	if err != nil {
		return manifest, err
	}
	defer lock.Close()
	stage := filepath.Join(dir, restorePrefix)
	defer os.RemoveAll(stage)
	if err := cmp.Or(checkEmpty(dir), os.Chmod(dir, 0o700), os.RemoveAll(stage), os.Mkdir(stage, 0o700)); err != nil {
		return manifest, err
	}
	if manifest, err = backup.Extract(from, stage); err != nil {
		return manifest, err
	}
	entries, err := os.ReadDir(stage)
	if err := cmp.Or(err, unix.Syncfs(int(lock.Fd()))); err != nil {
		return manifest, err
	}
	for _, entry := range entries {
		err = errors.Join(err, os.Rename(filepath.Join(stage, entry.Name()), filepath.Join(dir, entry.Name())))
	}
	return manifest, cmp.Or(err, fsutil.Sync(dir))
}
