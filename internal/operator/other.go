//go:build !linux

// Package operator holds the commands that run and examine a host, which must be Linux.
package operator

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
)

// Commands returns none: this platform is only a client.
func Commands() []*cobra.Command { return nil }

// StartDaemon says why it cannot.
func StartDaemon(context.Context) error {
	return errors.New("only Linux can host VMs; set MAYFLY_URL and MAYFLY_API_KEY to use a server")
}

// ImageCommands returns none either.
func ImageCommands() []*cobra.Command { return nil }

// AdminCommands likewise.
func AdminCommands() []*cobra.Command { return nil }
