//go:build linux

package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/account"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// maxHookOutput is how much of each of a hook's streams goes to the console, which is slow.
const maxHookOutput = 4 << 10

// findHooks lists the executables of one stage, each directory's in name order.
func findHooks(stage string) (paths []string) {
	for _, root := range []string{"/etc/mayfly/", "/etc/createos/"} {
		// Most sandboxes have none, and this is the cheapest way to learn so.
		if unix.Access(root, unix.F_OK) != nil {
			continue
		}
		entries, _ := os.ReadDir(root + stage)
		for _, entry := range entries {
			path := filepath.Join(root, stage, entry.Name())
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
				paths = append(paths, path)
			} else {
				fmt.Printf("hook %s: skipped, since it is not an executable file\n", path)
			}
		}
	}
	return paths
}

// runPrePauseHooks kills what has not finished in time.
func (a *agent) runPrePauseHooks() {
	if hooks := findHooks("pre-pause.d"); hooks != nil {
		a.runHooks(hooks, api.MaxPrePauseTime)
	}
}

// runPostResumeHooks stops waiting for what has not finished in time, and leaves it running.
func (a *agent) runPostResumeHooks() {
	hooks := findHooks("post-resume.d")
	if hooks == nil {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		a.runHooks(hooks, api.DefaultExecTimeout)
	}()
	select {
	case <-done:
	case <-time.After(api.MaxPostResumeWait):
	}
}

// runHooks runs programs in turn. What they print, and how they fail, goes to the console.
func (a *agent) runHooks(paths []string, limit time.Duration) {
	deadline := time.Now().Add(limit)
	for _, path := range paths {
		if err := a.runHook(path, time.Until(deadline)); err != nil {
			fmt.Printf("hook %s: %v\n", path, err)
		}
	}
}

func (a *agent) runHook(path string, limit time.Duration) error {
	if limit <= 0 {
		return errors.New("skipped, for lack of time")
	}
	p, err := a.start(&protocol.Exec{Argv: []string{path}, User: account.Root})
	if err != nil {
		return err
	}
	defer a.cgroups.release(p.group)
	_ = p.stdin.Close()
	output := forwardOutput(p, toConsole, maxHookOutput)
	exit := p.wait(limit, nil)
	output.flush()
	switch {
	case exit.TimedOut:
		return errors.New("killed, for lack of time")
	case exit.ExitCode != 0:
		return fmt.Errorf("ended with %s", cmp.Or(exit.Signal, fmt.Sprint("status ", exit.ExitCode)))
	}
	return nil
}

func toConsole(_ protocol.Kind, text []byte) error {
	_, err := os.Stdout.Write(text)
	return err
}
