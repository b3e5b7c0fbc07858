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
	"time"
)

// container is a bundle that runs the host's `true` under runc's default settings.
type container struct{ bundle string }

func newContainer(dir string) (*container, error) {
	c := &container{bundle: filepath.Join(dir, "runc")}
	root := filepath.Join(c.bundle, "rootfs")
	if err := errors.Join(os.MkdirAll(root, 0o755), os.Symlink("usr/lib", root+"/lib"), os.Symlink("usr/lib64", root+"/lib64")); err != nil {
		return nil, err
	}
	if out, err := exec.Command("runc", "spec", "--bundle", c.bundle).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("runc spec: %w: %s", err, out)
	}
	path := filepath.Join(c.bundle, "config.json")
	text, err := os.ReadFile(path)
	var config map[string]any
	if err := errors.Join(err, json.Unmarshal(text, &config)); err != nil {
		return nil, err
	}
	process := config["process"].(map[string]any)
	process["terminal"], process["args"] = false, []string{"true"}
	config["mounts"] = append(config["mounts"].([]any), map[string]any{"destination": "/usr", "source": "/usr", "options": []string{"bind", "ro"}})
	if text, err = json.Marshal(config); err != nil {
		return nil, err
	}
	return c, os.WriteFile(path, text, 0o600)
}

// timeRun leaves runc its default cgroup, which is beneath the caller's on v1.
func (c *container) timeRun(ctx context.Context, round int) (time.Duration, error) {
	name := fmt.Sprintf("mayfly-bench-%d-%d", os.Getpid(), round)
	cmd := exec.CommandContext(ctx, "runc", "--root", filepath.Join(c.bundle, "state"), "run", "--bundle", c.bundle, name)
	began := time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("runc run: %w: %s", err, out)
	}
	return time.Since(began), nil
}
