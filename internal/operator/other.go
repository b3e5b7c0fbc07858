//go:build !linux

// Package operator holds the commands that run and examine a host, which must be Linux.
package operator

import (
	"context"

	"github.com/spf13/cobra"
)

// Commands returns doctor, and for each of a host's commands one that says why it cannot run.
func Commands() []*cobra.Command {
	doctor := &cobra.Command{Use: "doctor", Short: doctorSummary, Args: cobra.NoArgs}
	asJSON := doctor.Flags().Bool("json", false, "print JSON")
	doctor.RunE = func(cmd *cobra.Command, _ []string) error {
		return clientDoctor(cmd.Context(), requirePlatform(), *asJSON)
	}
	return append(refusing("serve", "host", "setup", "stop"), doctor)
}

// StartDaemon says why it cannot.
func StartDaemon(context.Context) error { return requirePlatform() }

// ImageCommands likewise.
func ImageCommands() []*cobra.Command { return refusing("build") }

// AdminCommands likewise.
func AdminCommands() []*cobra.Command { return refusing("backup", "restore", "migrate") }

func refusing(names ...string) (commands []*cobra.Command) {
	for _, name := range names {
		commands = append(commands, &cobra.Command{
			Use: name, Hidden: true, DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error { return requirePlatform() },
		})
	}
	return commands
}
