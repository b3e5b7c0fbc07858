//go:build linux

package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

const (
	// configFile has the "config" object of an OCI image's configuration.
	configFile = "config.json"
	// startLabel has an api.Start, so that an image which is built on this one starts it too.
	startLabel = "mayfly.start"
)

// Config is what an image says about how to run it.
type Config struct {
	protocol.Defaults
	Start *api.Start
	// Command is its ENTRYPOINT and CMD, unless those are over api.MaxStartBytes.
	Command []string
	// Triggers is set if it has ONBUILD instructions.
	Triggers bool
	// Text is all of it, as JSON.
	Text json.RawMessage
}

// ParseConfig reads a configuration that a user or a guest may have written.
func ParseConfig(text []byte) (Config, error) {
	var fields struct {
		User, WorkingDir string
		Env, OnBuild     []string
		Entrypoint, Cmd  []string
		Labels           map[string]string
	}
	if len(text) == 0 {
		text = []byte("{}")
	}
	if err := json.Unmarshal(text, &fields); err != nil {
		return Config{}, api.Errorf(api.ReasonInvalid, "the image's configuration cannot be read: %.200s", err.Error())
	}
	config := Config{Defaults: protocol.Defaults{User: fields.User, Env: map[string]string{}}, Triggers: len(fields.OnBuild) > 0, Text: text}
	if fields.WorkingDir != "" {
		config.Dir = path.Join("/", fields.WorkingDir)
	}
	if command := append(fields.Entrypoint, fields.Cmd...); len(strings.Join(command, " ")) <= api.MaxStartBytes {
		config.Command = command
	}
	all := strings.Join(fields.Env, "")
	switch {
	case len(all) > api.MaxEnvBytes || len(config.User) > api.MaxUserBytes || len(config.Dir) > api.MaxPathBytes:
		return Config{}, api.Errorf(api.ReasonInvalid, "the image's ENV, USER or WORKDIR is too long; the limits are %d, %d and %d bytes", api.MaxEnvBytes, api.MaxUserBytes, api.MaxPathBytes)
	case strings.ContainsRune(all+config.User+config.Dir, 0):
		return Config{}, api.Errorf(api.ReasonInvalid, "the image's ENV, USER or WORKDIR has a NUL byte")
	}
	for _, pair := range fields.Env {
		if key, value, ok := strings.Cut(pair, "="); ok && key != "" {
			config.Env[key] = value
		}
	}
	if label := fields.Labels[startLabel]; label != "" {
		config.Start = new(api.Start)
		if err := errors.Join(json.Unmarshal([]byte(label), config.Start), config.Start.Check()); err != nil {
			return Config{}, api.Errorf(api.ReasonInvalid, "the image's label %s: %.300s", startLabel, err.Error())
		}
	}
	return config, nil
}

// Config reads the image's. One that has none sets nothing.
func (r Root) Config() (Config, error) {
	text, err := os.ReadFile(filepath.Join(r.Dir, configFile))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return Config{}, fmt.Errorf("read an image's configuration: %w", err)
	}
	return ParseConfig(text)
}
