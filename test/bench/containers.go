//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// runtimes are what Mayfly is compared with. runc keeps its default cgroup, which is beneath the caller's on v1.
// gVisor's would not be, so it is spared that, and a network.
var runtimes = [...][]string{{"runc"}, {"runsc", "--ignore-cgroups", "--network=none"}}

// container is a bundle that runs one of the host's programs under runc's default settings.
type container struct {
	bundle string
	runs   int
}

func newContainer(dir string, argv ...string) (*container, error) {
	bundle, err := os.MkdirTemp(dir, "container")
	if err != nil {
		return nil, err
	}
	root := filepath.Join(bundle, "rootfs")
	if err := errors.Join(os.MkdirAll(root+"/usr", 0o755), os.Symlink("usr/lib", root+"/lib"), os.Symlink("usr/lib64", root+"/lib64")); err != nil {
		return nil, err
	}
	if out, err := exec.Command("runc", "spec", "--bundle", bundle).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("runc spec: %w: %s", err, out)
	}
	path := filepath.Join(bundle, "config.json")
	text, err := os.ReadFile(path)
	var config map[string]any
	if err := errors.Join(err, json.Unmarshal(text, &config)); err != nil {
		return nil, err
	}
	process := config["process"].(map[string]any)
	process["terminal"], process["args"] = false, argv
	config["mounts"] = append(config["mounts"].([]any), map[string]any{"destination": "/usr", "type": "bind", "source": "/usr", "options": []string{"bind", "ro"}})
	if text, err = json.Marshal(config); err != nil {
		return nil, err
	}
	return &container{bundle: bundle}, os.WriteFile(path, text, 0o600)
}

func (c *container) run(ctx context.Context, runtime []string) error {
	c.runs++
	name := fmt.Sprintf("mayfly-bench-%d-%d", os.Getpid(), c.runs)
	args := slices.Concat(runtime[1:], []string{"--root", filepath.Join(c.bundle, runtime[0]), "run", "--bundle", c.bundle, name})
	if out, err := exec.CommandContext(ctx, runtime[0], args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s run: %w: %s", runtime[0], err, out)
	}
	return nil
}

// versionOf returns a runtime's first words on that.
func versionOf(runtime []string) string {
	out, _ := exec.Command(runtime[0], "--version").Output()
	line, _, _ := strings.Cut(string(out), "\n")
	return line
}

// workload is a command, timed in a sandbox of its own, from nothing until that has been removed.
type workload struct {
	name      string
	argv      []string
	rounds    int
	ours      series
	inRuntime [len(runtimes)]series
}

func (r *results) measureContainers(ctx context.Context, s *testbed.Server) error {
	r.workloads = []workload{
		{name: "true", argv: []string{"true"}, rounds: *rounds},
		{name: "Python, printing a number", argv: []string{"python3", "-c", "print(6 * 7)"}, rounds: *rounds},
		{name: "Python, summing 3 million squares", argv: []string{"python3", "-c", "print(sum(i * i for i in range(3_000_000)))"}, rounds: min(*rounds, 5)},
		{name: "a shell, starting 100 programs", argv: []string{"sh", "-c", "for i in $(seq 100); do env true; done"}, rounds: min(*rounds, 5)},
	}
	if err := startBilled(ctx, s); err != nil {
		return err
	}
	for i := range r.workloads {
		if err := r.workloads[i].measure(ctx, s); err != nil {
			return err
		}
	}
	return s.Stop()
}

func (w *workload) measure(ctx context.Context, s *testbed.Server) error {
	c, err := newContainer(s.Dir, w.argv...)
	for round := 0; round < w.rounds && err == nil; round++ {
		err = s.AwaitPool(2)
		for i, runtime := range runtimes {
			err = errors.Join(err, w.inRuntime[i].add(func() error { return c.run(ctx, runtime) }))
		}
		err = errors.Join(err, w.ours.add(func() error {
			sb, err := s.Client.Create(ctx, createRequest(round, "", usualRules))
			if err != nil {
				return err
			}
			err = mustRun(ctx, s.Client, sb.ID, api.ExecRequest{Cmd: w.argv[0], Args: w.argv[1:]})
			_, destroyErr := s.Client.Destroy(ctx, sb.ID)
			return errors.Join(err, destroyErr)
		}))
	}
	return err
}
