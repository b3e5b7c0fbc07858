package try

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/tarball"
	"github.com/mayfly-vm/mayfly/internal/treesync"
)

// manifestPath lists, in a setup's snapshot, the files that were copied into it. Each line
// has a fingerprint, a space and a quoted path.
const manifestPath = "/var/lib/mayfly/try-manifest"

// fingerprint begins with the kind.
func fingerprint(e treesync.Entry) string {
	if e.Kind == treesync.Dir {
		e.Mode = 0
	}
	return fmt.Sprintf("%d:%o:%x:%x:%x", e.Kind, e.Mode, e.Size, e.Hash, e.Text)
}

func (t *Trial) writeManifest(ctx context.Context, id string) error {
	var lines bytes.Buffer
	for name, e := range t.files {
		fmt.Fprintf(&lines, "%s %q\n", fingerprint(e), name)
	}
	_, err := t.client.Upload(ctx, id, manifestPath, &lines, client.CreateOptions{User: "0"})
	return err
}

// update sends what has changed since the setup, and leaves what that made.
func (t *Trial) update(ctx context.Context, id string) error {
	manifest, err := t.client.Download(ctx, id, manifestPath)
	if err != nil {
		return err
	}
	defer manifest.Close()
	var gone []string
	changed, lines := maps.Clone(t.files), bufio.NewScanner(io.LimitReader(manifest, api.MaxSyncListingBytes))
	for count := 0; count < api.MaxSyncEntries && lines.Scan(); count++ {
		was, quoted, _ := strings.Cut(lines.Text(), " ")
		name, err := strconv.Unquote(quoted)
		if err != nil || was == "" {
			return api.Errorf(api.ReasonUnrestorable, "the snapshot's list of files is damaged")
		}
		if now := fingerprint(t.files[name]); now == was {
			delete(changed, name)
		} else if now[0] != was[0] {
			gone = append(gone, name)
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return t.change(ctx, id, t.Dir, gone, slices.Sorted(maps.Keys(changed)), atPresent)
}

// Whatever the setup builds must look newer than the first copy, and older than any change,
// even to a tool that counts in seconds.
func inThePast(modified time.Time) time.Time {
	return time.Unix(min(modified.Unix(), time.Now().Unix()-2), 0)
}

func atPresent(time.Time) time.Time { return time.Now() }

// change deletes some paths in a sandbox, and then copies others from dir.
func (t *Trial) change(ctx context.Context, id, dir string, gone, names []string, retime func(time.Time) time.Time) error {
	removals, removing := errgroup.WithContext(ctx)
	removals.SetLimit(8)
	slices.Sort(gone)
	for _, name := range gone {
		if _, withParent := slices.BinarySearch(gone, path.Dir(name)); !withParent {
			removals.Go(func() error {
				if err := t.client.Remove(removing, id, path.Join(t.Workdir, name), true); api.ReasonOf(err) != api.ReasonNotFound {
					return err
				}
				return nil
			})
		}
	}
	if err := removals.Wait(); err != nil {
		return err
	}
	archive, writer := io.Pipe()
	defer archive.Close()
	go func() { _ = writer.CloseWithError(tarball.PackNamed(writer, dir, names, retime)) }()
	_, err := t.client.UploadArchive(ctx, id, t.Workdir, archive, "")
	return err
}
