//go:build linux

package control

import (
	"context"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// mountsFor finds and checks the disks that a create names.
func (c *Control) mountsFor(_ context.Context, _ *store.Sandbox, asked []api.DiskMount) ([]store.Mount, error) {
	if len(asked) > 0 {
		return nil, invalid("this version of Mayfly does not support disks; leave it out")
	}
	return nil, nil
}

// mountDisks brings a new VM's mounts into line with its record. The caller holds the sandbox's lock.
func (c *Control) mountDisks(context.Context, *store.Sandbox) {}

// maySnapshot refuses a sandbox whose saved state would hold a disk's credentials.
func maySnapshot(*store.Sandbox) error { return nil }
