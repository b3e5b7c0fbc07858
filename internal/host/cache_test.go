//go:build linux

package host

import (
	"os"
	"testing"

	"github.com/mayfly-vm/mayfly/internal/image"
)

// A cluster's host is trimmed by what it had, which an image that it is still fetching is not among.
func TestTrimmingCancelsOnlyTheBuildsThatTheRecordsDisown(t *testing.T) {
	spec := Template{Image: image.BuiltPrefix + "1", StartOf: "tpl-1"}
	images, templates := []string{spec.Image}, []string{spec.StartOf}
	named := Wanted{Images: map[string]bool{spec.Image: false}, Templates: map[string]bool{spec.StartOf: true}}
	for name, c := range map[string]struct {
		wanted    Wanted
		cancelled bool
	}{
		"neither was asked about":     {Wanted{}.About(Inventory{}), false},
		"its image is on its way":     {Wanted{Templates: named.Templates}.About(Inventory{Templates: templates}), false},
		"both are named":              {named.About(Inventory{Images: images, Templates: templates}), false},
		"its image is disowned":       {Wanted{}.About(Inventory{Images: images}), true},
		"its template is disowned":    {Wanted{}.About(Inventory{Templates: templates}), true},
		"one machine names both":      {named, false},
		"one machine has no such one": {Wanted{}, true},
	} {
		dir, cancelled := t.TempDir(), false
		h := &Host{Config: Config{DataDir: dir}, images: ImageStore(dir, t.TempDir()), templates: map[string]*template{}}
		for _, name := range []string{assetsDir, layersDir, snapshotsDir, uploadsDir} {
			if err := os.Mkdir(h.path(name), 0o700); err != nil {
				t.Fatal(err)
			}
		}
		b := &build{done: make(chan struct{})}
		b.cancel = func() { cancelled = true; close(b.done) }
		h.entry(spec).build = b
		if _, _, err := h.Trim(t.Context(), c.wanted); err != nil || cancelled != c.cancelled {
			t.Errorf("%s: cancelled is %v, and the error %v", name, cancelled, err)
		}
	}
}
