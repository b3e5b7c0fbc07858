//go:build linux

package host

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
)

func TestAStartDeletesOnlyWhatNothingCanNeed(t *testing.T) {
	origin := func(name string) *snapshot.Origin {
		return &snapshot.Origin{Tools: snapshot.Asset{Name: name + "-tools"}, Image: snapshot.Asset{Name: name + "-root"}}
	}
	const all = "built-1 old-root old-tools paused-root paused-tools running-root running-tools"
	for name, c := range map[string]struct {
		adopted record
		// manifest is that of one more saved state, if it is not empty.
		manifest, snapshots, assets string
	}{
		"all is known":              {record{Origin: origin("running")}, "", "notes pause-1", "built-1 paused-root paused-tools running-root running-tools"},
		"a VM of the first release": {record{Snapshot: "base-old"}, "", "base-old notes pause-1", all},
		"a damaged state":           {record{Origin: origin("running")}, "{", "notes pause-1 save-1", all},
		"a newer version's state":   {record{Origin: origin("running")}, `{"format": 99}`, "notes pause-1 save-1", all},
	} {
		dir := t.TempDir()
		h := &Host{Config: Config{DataDir: dir}, images: ImageStore(dir, t.TempDir())}
		err := errors.Join(os.MkdirAll(h.path(snapshotsDir, fsutil.TempPrefix+"1"), 0o700), os.Mkdir(h.path(snapshotsDir, "notes"), 0o700))
		for asset := range strings.FieldsSeq(all) {
			err = errors.Join(err, os.MkdirAll(h.path(assetsDir, asset), 0o700))
		}
		for saved, of := range map[string]string{"pause-1": "paused", "base-old": "old"} {
			_, writeErr := snapshot.Write(h.path(snapshotsDir, saved), *origin(of), func(s *snapshot.Snapshot) error { return os.WriteFile(s.Disk(), nil, 0o600) })
			err = errors.Join(err, writeErr)
		}
		if saved := h.path(snapshotsDir, "save-1"); c.manifest != "" {
			err = errors.Join(err, os.Mkdir(saved, 0o700), os.WriteFile(filepath.Join(saved, "manifest.json"), []byte(c.manifest), 0o600))
		}
		if err := errors.Join(err, h.collectUnused([]*vm{{record: c.adopted}})); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for dir, want := range map[string]string{snapshotsDir: c.snapshots, assetsDir: c.assets} {
			if left, _ := h.list(dir); !slices.Equal(left, strings.Fields(want)) {
				t.Errorf("%s: %s has %v, not %s", name, dir, left, want)
			}
		}
	}
}
