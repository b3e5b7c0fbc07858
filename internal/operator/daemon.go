//go:build linux

package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/cluster/node"
	"github.com/mayfly-vm/mayfly/internal/dirs"
)

const (
	startWait   = 2 * time.Minute
	stopWait    = time.Minute
	maxLogBytes = 8 << 20
	pollEvery   = 10 * time.Millisecond
)

// onDemandFlags end the arguments of a daemon that a command started.
var onDemandFlags = []string{"--listen=", "--idle-exit", "15m"}

func startedOnDemand(pid int) bool {
	arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return strings.HasSuffix(string(arguments), "\x00"+strings.Join(onDemandFlags, "\x00")+"\x00")
}

// StartDaemon starts the local daemon in the background, unless another command
// gets there first, and returns once it answers.
func StartDaemon(ctx context.Context) error {
	if err := requirePlatform(); err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return reachDaemon(ctx, dirs.Data())
	}
	return startDaemon(ctx, places{dirs.Data(), dirs.Cache()})
}

func startDaemon(ctx context.Context, p places) error {
	if err := p.resolve(); err != nil {
		return err
	}
	if keysDir(p.data).has(node.MembershipFile) { // whose daemon has no socket
		return checkAlone(p.data)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, startWait, fmt.Errorf("the daemon does not answer; see %s", filepath.Join(p.data, logFile)))
	defer cancel()
	local := client.NewLocal(p.data)
	defer local.Close()
	var ours <-chan error // the end of the daemon that this call started
	for local.Health(ctx) != nil {
		var failure error
		select {
		case failure = <-ours:
			ours = nil
		case <-time.After(pollEvery):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		// If the directory is held, that daemon is on its way either up or down.
		switch pid, err := daemonPID(p.data); {
		case err != nil:
			return err
		case pid == 0 && failure != nil:
			return failure
		case pid == 0 && ours == nil:
			if ours, err = spawn(p); err != nil {
				return err
			}
		}
	}
	noteFallback(ctx, p)
	return nil
}

// spawn runs a daemon that outlives this process. The channel yields its last words.
func spawn(p places) (<-chan error, error) {
	self, err := os.Executable()
	if err := errors.Join(err, keepDescriptors()); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(p.data, 0o700); err != nil {
		return nil, fmt.Errorf("make the data directory: %w", err)
	}
	path := filepath.Join(p.data, logFile)
	if info, err := os.Stat(path); err == nil && info.Size() > maxLogBytes {
		_ = os.Rename(path, path+".old")
	}
	log, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	from, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, append([]string{"serve", "--data-dir", p.data, "--cache-dir", p.cache}, onDemandFlags...)...)
	cmd.Env = append(os.Environ(), "MAYFLY_DATABASE=")
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = "/", log, log, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	ended := make(chan error, 1)
	go func() {
		err := cmd.Wait()
		text, _ := os.ReadFile(path)
		if _, words, ok := strings.Cut("\n"+string(text[min(from, int64(len(text))):]), "\nmayfly: "); ok {
			ended <- errors.New(strings.TrimSpace(words))
		} else {
			ended <- errors.Join(fmt.Errorf("the daemon ended as it started; see %s", path), err)
		}
	}()
	return ended, nil
}

type stopReport struct {
	Stopped bool `json:"stopped"`
	Running int  `json:"sandboxes_left_running"`
}

func stopCommand() *cobra.Command {
	var (
		p                places
		onDemand, asJSON bool
	)
	cmd := &cobra.Command{
		Use: "stop", Short: "Stop the local daemon", Args: cobra.NoArgs,
		Long: "Stop the local daemon. Sandboxes keep running, and the next daemon adopts them.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if pid, _ := daemonPID(p.data); onDemand && pid != 0 && !startedOnDemand(pid) {
				return fmt.Errorf("the daemon of %s (process %d) was not started on demand, and is left running", p.data, pid)
			}
			report, err := stopDaemon(cmd.Context(), p.data)
			switch {
			case err != nil:
				return err
			case asJSON:
				return json.NewEncoder(os.Stdout).Encode(report)
			case !report.Stopped:
				fmt.Println("no daemon is running in", p.data)
			case report.Running > 0:
				fmt.Printf("stopped; sandboxes left running: %d (`mayfly sandbox list` shows them, and `rm` ends them)\n", report.Running)
			default:
				fmt.Println("stopped")
			}
			return nil
		},
	}
	p.addDataFlag(cmd)
	cmd.Flags().BoolVar(&onDemand, "if-on-demand", false, "stop it only if a command started it, as the systemd unit does before it takes over")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func stopDaemon(ctx context.Context, dataDir string) (report stopReport, err error) {
	if os.Geteuid() != 0 {
		return report, errors.New("only root can stop the local daemon; run this with sudo")
	}
	pid, err := daemonPID(dataDir)
	if err != nil || pid == 0 {
		return report, err
	}
	brief, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	local := client.NewLocal(dataDir)
	info, _ := local.System(brief) // a daemon that does not answer is stopped all the same
	local.Close()
	if err := syscall.Kill(pid, syscall.SIGTERM); err != nil && !errors.Is(err, syscall.ESRCH) {
		return report, fmt.Errorf("signal process %d: %w", pid, err)
	}
	for deadline := time.Now().Add(stopWait); time.Now().Before(deadline); time.Sleep(pollEvery) {
		if holder, err := daemonPID(dataDir); holder != pid {
			return stopReport{Stopped: true, Running: info.Sandboxes}, err
		}
	}
	return report, fmt.Errorf("the daemon has not stopped after %v; `kill -9 %d` is safe, and its next start cleans up", stopWait, pid)
}
