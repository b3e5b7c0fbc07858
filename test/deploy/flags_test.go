//go:build linux && chart

package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	flagName     = regexp.MustCompile(`--[a-z][a-z-]*`)
	variableName = regexp.MustCompile(`\bMAYFLY_[A-Z_]+`)
)

// wantKnown checks the flags and the variables in a text against a command's help.
func wantKnown(t *testing.T, command, text string) {
	t.Helper()
	help, err := exec.CommandContext(t.Context(), root+"bin/mayfly", command, "--help").CombinedOutput()
	if err != nil {
		t.Errorf("mayfly %s --help: %v: %s", command, err, help)
		return
	}
	flags := flagName.FindAllString(text, -1)
	if len(flags) == 0 {
		t.Errorf("found no flags for %s", command)
	}
	for _, flag := range flags {
		if !regexp.MustCompile(`(?m)^ +(-\w, )?` + flag + ` `).Match(help) {
			t.Errorf("mayfly %s has no %s", command, flag)
		}
	}
	for _, name := range variableName.FindAllString(text, -1) {
		if name != "MAYFLY_FLAGS" && !slices.Contains(variableName.FindAllString(string(help), -1), name) {
			t.Errorf("mayfly %s does not say that it reads %s", command, name)
		}
	}
}

func TestTheChartPassesOnlyKnownFlags(t *testing.T) {
	var commands []string
	for _, values := range []string{least, most} {
		for _, m := range newTools(t).render(values) {
			pod := m.Spec.Template.Spec
			for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
				words := c.Args
				for _, env := range c.Env {
					words = append(words, env.Name)
				}
				commands = append(commands, words[0])
				wantKnown(t, words[0], strings.Join(words, " "))
			}
		}
	}
	if slices.Sort(commands); strings.Join(commands, " ") != "host host serve serve setup" {
		t.Errorf("it runs %v", commands)
	}
}

func TestTheUnitsPassOnlyKnownFlags(t *testing.T) {
	for _, path := range unitFiles(t) {
		unit, err := os.ReadFile(path)
		check(t, err)
		command := regexp.MustCompile(`(?m)^ExecStart=mayfly (\w+)`).FindSubmatch(unit)
		envFile := regexp.MustCompile(`(?m)^EnvironmentFile=.*/(.+)`).FindSubmatch(unit)
		if command == nil || envFile == nil {
			t.Fatalf("%s has no command, or no EnvironmentFile", path)
		}
		env, err := os.ReadFile(filepath.Join(units, string(envFile[1])))
		check(t, err)
		before := regexp.MustCompile(`(?m)^ExecStartPre=-mayfly (\w+).*`)
		for _, line := range before.FindAllStringSubmatch(string(unit), -1) {
			wantKnown(t, line[1], line[0])
		}
		wantKnown(t, string(command[1]), before.ReplaceAllString(string(unit), "")+string(env))
	}
}
