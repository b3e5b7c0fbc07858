//go:build linux

package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/zstd"
	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/backup"
	"github.com/mayfly-vm/mayfly/internal/control"
	"github.com/mayfly-vm/mayfly/internal/dirs"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/server"
)

const (
	// backupPath is served on the local socket alone: no key is worth every secret on the machine.
	backupPath  = "/local/backup"
	skipQuery   = "skip-running"
	stagePrefix = fsutil.TempPrefix + "backup-"
)

// backups is the daemon's side.
type backups struct {
	dataDir string
	keys    keysDir
	control *control.Control
	host    *host.Host // nil in a cluster
	log     *slog.Logger
}

// mount also clears away what a daemon that was killed in a backup left.
func (b backups) mount(next http.Handler) http.Handler {
	entries, _ := os.ReadDir(b.dataDir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), stagePrefix) {
			_ = os.RemoveAll(filepath.Join(b.dataDir, entry.Name())) // or the next start will
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != backupPath || r.Method != http.MethodPost || server.Vouched(r.Context()) == "" {
			next.ServeHTTP(w, r)
			return
		}
		if !fromOwnUser(r.Context()) { // the socket's group must not get the keys
			http.Error(w, "only root can take a backup", http.StatusForbidden)
			return
		}
		if b.host == nil {
			http.Error(w, "a cluster is backed up by PostgreSQL's own tools, with its bucket and secret.key; see the manual's page on clusters", http.StatusConflict)
			return
		}
		stage, err := os.MkdirTemp(b.dataDir, stagePrefix)
		if err == nil {
			defer os.RemoveAll(stage)
			err = b.stage(r.Context(), stage, r.URL.Query().Has(skipQuery))
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		b.control.Audit(r.Context(), api.AuditEvent{Account: api.AdminAccount, Actor: api.AdminAccount, Action: "backup", Status: http.StatusOK}, true)
		if err := backup.Write(w, stage); err != nil {
			b.log.Warn("a backup was not finished", "error", err)
			panic(http.ErrAbortHandler) // so that it cannot look whole
		}
	})
}

// stage makes of dir a data directory as this one is now. Its large files are links, so it is quick and small.
func (b backups) stage(ctx context.Context, dir string, skipRunning bool) error {
	for name, from := range map[string]keysDir{adminKeyFile: b.keys, secretFile: b.keys, presetsFile: keysDir(b.dataDir), ingressFile: keysDir(b.dataDir)} {
		text, err := os.ReadFile(from.path(name))
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), text, 0o600)
		}
		if err != nil && (name == secretFile || !errors.Is(err, os.ErrNotExist)) {
			return err
		}
	}
	return b.control.Freeze(ctx, filepath.Join(dir, databaseFile), skipRunning, func(saved []string) error { return b.host.LinkInto(ctx, dir, saved) })
}

func backupCommand() *cobra.Command {
	var (
		p           = places{cache: dirs.Cache()}
		skipRunning bool
		asJSON      bool
	)
	cmd := &cobra.Command{
		Use: "backup FILE", Short: "Write everything that this machine's server stores to one file, while it runs", Args: oneFile,
		Long: `Write everything that this machine's server stores to one file, while it runs:
accounts, the ledger, sandboxes, snapshots, templates, and the key that encrypts
their secrets. Keep the file as safe as the machine.

A running sandbox stands still while it is saved, as for a fork, and is restored
as paused. A FILE that ends in .zst is compressed, and - is stdout.`,
		Example: "  mayfly admin backup /srv/backups/mayfly.tar.zst",
		RunE: func(cmd *cobra.Command, args []string) error {
			if slices.Contains([]string{".gz", ".tgz", ".xz", ".bz2", ".zip"}, filepath.Ext(args[0])) {
				return errors.New("a backup is a tar archive, and zstd its only compression; end the name in .tar or .tar.zst")
			}
			if os.Getenv("MAYFLY_URL") != "" && !cmd.Flags().Changed("data-dir") {
				fmt.Fprintln(os.Stderr, "mayfly: a backup is always of this machine's server, whatever MAYFLY_URL says")
			}
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			size, err := writeBackup(args[0], func(to io.Writer) error { return fetchBackup(ctx, p, skipRunning, to) })
			if err != nil || args[0] == "-" {
				return err
			}
			return report(asJSON, map[string]any{"file": args[0], "bytes": size},
				"wrote %s, %s, from %s on this machine; it has the server's keys, so keep it private\n", args[0], humanize.IBytes(uint64(size)), p.data)
		},
	}
	p.addDataFlag(cmd)
	cmd.Flags().BoolVar(&skipRunning, skipQuery, false, "leave running sandboxes undisturbed; they are restored as failed")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func oneFile(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("usage: %s; see `%s --help`", cmd.UseLine(), cmd.CommandPath())
	}
	return nil
}

// writeBackup replaces a file only once the new one is whole and on disk.
func writeBackup(path string, fetch func(io.Writer) error) (size int64, _ error) {
	if info, err := os.Stat(path); path == "-" {
		if info, err := os.Stdout.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return 0, errors.New("a backup is not for a terminal; name a file, or send stdout somewhere")
		}
		return 0, fetch(os.Stdout)
	} else if err == nil && !info.Mode().IsRegular() {
		return 0, fmt.Errorf("%s is not a regular file; name the file to write, or - for stdout", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), fsutil.TempPrefix)
	if err != nil {
		return 0, fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if strings.HasSuffix(path, ".zst") {
		encoder, _ := zstd.NewWriter(file, zstd.WithEncoderLevel(zstd.SpeedFastest)) // the option is valid
		err = cmp.Or(fetch(encoder), encoder.Close())
	} else {
		err = fetch(file)
	}
	size, _ = file.Seek(0, io.SeekCurrent)
	if err := cmp.Or(err, file.Sync()); err != nil {
		return 0, err
	}
	return size, cmp.Or(os.Rename(file.Name(), path), fsutil.Sync(filepath.Dir(path)))
}

func fetchBackup(ctx context.Context, p places, skipRunning bool, to io.Writer) (failure error) {
	if _, err := os.Stat(filepath.Join(p.data, databaseFile)); errors.Is(err, os.ErrNotExist) && !keysDir(p.data).has(joinTokenFile) {
		return fmt.Errorf("%s has no server's data; name the directory with --data-dir, or for a cluster use PostgreSQL's own tools", p.data)
	}
	if os.Geteuid() != 0 {
		return errors.New("a backup is taken on the server's machine, as root; run this with sudo")
	}
	serving, err := daemonPID(p.data)
	if err == nil {
		err = startDaemon(ctx, p)
	}
	if err != nil {
		return err
	}
	if serving == 0 { // or it would keep the service from starting again
		defer func() {
			_, stopErr := stopDaemon(context.WithoutCancel(ctx), p.data)
			failure = cmp.Or(failure, stopErr)
		}()
	}
	target := "http://mayfly" + backupPath
	if skipRunning {
		target += "?" + skipQuery
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, nil)
	if err != nil {
		return err
	}
	local := http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return fsutil.DialUnix(ctx, dirs.Socket(p.data))
	}}
	response, err := local.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return errors.New("the running daemon is too old to take a backup; restart it with this version")
	} else if response.StatusCode != http.StatusOK {
		words, _ := io.ReadAll(io.LimitReader(response.Body, 4096))
		return fmt.Errorf("no backup was taken: %s", strings.TrimSpace(string(words)))
	}
	if _, err := io.Copy(to, response.Body); err != nil {
		return fmt.Errorf("the backup was not finished: %w", err)
	}
	return nil
}
