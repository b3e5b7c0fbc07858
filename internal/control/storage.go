//go:build linux

package control

import (
	"cmp"
	"context"
	"slices"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
)

// DiskUsage says what takes the space in the data directory.
func (c *Control) DiskUsage(ctx context.Context) (usage api.DiskUsage, err error) {
	var holdings []host.Holding
	if holdings, usage.FreeBytes, usage.Reflinks, err = c.host.Usage(ctx); err != nil {
		return usage, err
	}
	err = c.attribute(ctx, holdings)
	usage.Items = []api.Usage{}
	for _, one := range holdings {
		usage.Items, usage.TotalBytes = append(usage.Items, api.Usage{Stored: one.Stored, Bytes: one.Bytes, SharedWith: one.SharedWith}), usage.TotalBytes+one.Bytes
	}
	slices.SortStableFunc(usage.Items, func(a, b api.Usage) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return usage, err
}

// Verify reads every snapshot and image, and reports those that are not as they were written.
func (c *Control) Verify(ctx context.Context) (api.Verification, error) {
	checked, err := c.host.Verify(ctx)
	if err != nil {
		return api.Verification{}, err
	}
	lost, err := c.lostStates(ctx)
	checked = append(checked, lost...)
	err = cmp.Or(err, c.attribute(ctx, checked))
	result := api.Verification{Checked: len(checked), Problems: []api.Problem{}}
	for _, one := range checked {
		if one.Problem != "" && one.Kind != api.StoredGarbage {
			result.Problems = append(result.Problems, api.Problem{Stored: one.Stored, Problem: one.Problem})
		}
	}
	return result, err
}

// lostStates returns the saved states that a record names and the host does not have.
func (c *Control) lostStates(ctx context.Context) (lost []host.Holding, _ error) {
	holders, _, err := c.holders(ctx)
	if err != nil {
		return nil, err
	}
	for saved, holder := range holders {
		has, err := c.host.HasSaved(ctx, saved)
		if err != nil {
			return nil, err
		}
		if !has && c.bucket != nil && c.fleet == nil {
			has = c.host.CheckSaved(ctx, saved) == nil
		}
		if !has && holder.settled {
			lost = append(lost, host.Holding{Stored: api.Stored{Kind: api.StoredSnapshot}, Saved: saved, Problem: "its directory, " + saved + ", is missing"})
		}
	}
	return lost, nil
}

// holder is the record that stands for a saved state.
type holder struct {
	api.Stored
	settled bool // the state is not still being written
}

// holders returns those by saved state, and live sandboxes' names by id.
func (c *Control) holders(ctx context.Context) (map[string]holder, map[string]string, error) {
	snapshots, snapshotErr := c.store.AllSnapshots(ctx)
	sandboxes, sandboxErr := c.store.LiveSandboxes(ctx)
	holders, names := map[string]holder{}, map[string]string{}
	add := func(saved string, kind api.StoredKind, id, name string, settled bool) {
		if _, taken := holders[saved]; !taken && saved != "" {
			holders[saved] = holder{api.Stored{Kind: kind, ID: id, Name: name}, settled}
		}
	}
	for _, snap := range snapshots {
		add(snap.Saved, api.StoredSnapshot, snap.ID, snap.Name, snap.Status == api.SnapshotReady)
	}
	for _, sb := range sandboxes {
		names[sb.ID] = sb.Name
		add(sb.Saved, api.StoredPaused, sb.ID, sb.Name, sb.Status == api.StatusPaused || sb.Status == api.StatusError)
	}
	return holders, names, cmp.Or(snapshotErr, sandboxErr)
}

// attribute says whose each holding is.
func (c *Control) attribute(ctx context.Context, holdings []host.Holding) error {
	holders, names, err := c.holders(ctx)
	images, imagesErr := c.imageHolders(ctx)
	for i := range holdings {
		switch one, whose := &holdings[i], holders[holdings[i].Saved]; one.Kind {
		case api.StoredSnapshot:
			one.Kind, one.ID, one.Name = cmp.Or(whose.Kind, api.StoredGarbage), whose.ID, whose.Name
		case api.StoredBase:
			one.ID = whose.ID
		case api.StoredRunning:
			one.Name = names[one.ID]
		case api.StoredImage:
			if known, ok := images[one.Name]; ok {
				one.ID, one.Name = known.ID, known.Name
			}
		}
	}
	return cmp.Or(err, imagesErr)
}

// imageHolders returns what users call their images, by the host's names for those.
func (c *Control) imageHolders(ctx context.Context) (map[string]api.Stored, error) {
	templates, templatesErr := c.store.Templates(ctx, "")
	images, imagesErr := c.store.Images(ctx, "")
	holders := map[string]api.Stored{}
	// One that adds nothing to its base shares that image, so the oldest has it.
	for _, t := range templates {
		holders[t.Image] = api.Stored{ID: t.ID, Name: t.Name}
	}
	for _, pulled := range images {
		holders[pulled.Image] = api.Stored{Name: pulled.Name}
	}
	return holders, cmp.Or(templatesErr, imagesErr)
}
