//go:build linux

// Package operator holds the commands that run and examine a host, and wires the
// daemon's parts together.
package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/internal/control"
	"github.com/mayfly-vm/mayfly/internal/dirs"
)

// Names in the data directory.
const (
	lockFile     = "daemon.lock"
	logFile      = "daemon.log"
	databaseFile = "mayfly.db"
	adminKeyFile = control.AdminKeyName
	// emulatingFile is there once the user has been told of that.
	emulatingFile = "emulating"
	secretFile    = "secret.key"
	joinTokenFile = "join.token"
	// migratedFile is there once the records have been moved to a cluster.
	migratedFile = "migrated"
)

// Commands returns the operator's commands.
func Commands() []*cobra.Command {
	return []*cobra.Command{serveCommand(), hostCommand(), setupCommand(), doctorCommand(), stopCommand()}
}

// AdminCommands returns the verbs of `mayfly admin` that work on this machine's files.
func AdminCommands() []*cobra.Command {
	return []*cobra.Command{backupCommand(), restoreCommand(), migrateCommand()}
}

// report prints a command's result.
func report(asJSON bool, value any, format string, args ...any) error {
	if asJSON {
		return json.NewEncoder(os.Stdout).Encode(value)
	}
	_, err := fmt.Printf(format, args...)
	return err
}

// places are the two directories.
type places struct{ data, cache string }

func (p *places) addDataFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.data, "data-dir", dirs.Data(), "`directory` for the database, keys and disks ($MAYFLY_DATA_DIR)")
}

func (p *places) addCacheFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.cache, "cache-dir", dirs.Cache(), "`directory` for built images; it may be shared and deleted ($MAYFLY_CACHE_DIR)")
}

// resolve makes the paths absolute: the daemon's threads change directory.
func (p *places) resolve() (err error) {
	for _, path := range []*string{&p.data, &p.cache} {
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
	}
	return nil
}

// asDaemon makes a command of what runs until it is told to stop.
func asDaemon(run func(context.Context, *slog.Logger) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		ctx, stop := untilSignal(cmd.Context())
		defer stop()
		go releaseAtRest(ctx, restPeriod)
		return run(ctx, slog.New(slog.NewTextHandler(os.Stderr, nil)))
	}
}

func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	// A log that nobody reads any more is no reason to die without cleaning up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(ctx, signals...)
}

// keepDescriptors stops the descriptors that this process inherited from passing
// on to its children: a daemon that lasts, or a jail.
func keepDescriptors() error {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}

func requireRoot() error {
	if os.Geteuid() != 0 {
		return errors.New("hosting VMs needs root, to jail them; run this with sudo")
	}
	return nil
}

// findAgent returns the path of mayfly-guest, which is installed beside mayfly.
func findAgent() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := filepath.Join(filepath.Dir(self), "mayfly-guest")
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%s is missing; `make build` makes it, the packages have it, and it must stay beside mayfly", path)
	}
	return path, nil
}
