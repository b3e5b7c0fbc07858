package eval

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"
)

// ManifestFormat is the version of a manifest's layout.
const ManifestFormat = 1

// Manifest records all that a run's results depend on.
type Manifest struct {
	Format   int       `json:"format"`
	Mayfly   string    `json:"mayfly"`
	Finished time.Time `json:"finished"`
	Samples  Input     `json:"samples"`
	Problems Input     `json:"problems"`
	Options  Options   `json:"options"`
	// Environments has one for each language, image and shape.
	Environments []Environment `json:"environments"`
	// Reused counts the samples whose verdicts an interrupted run had reached.
	Reused int `json:"reused"`
}

// Input is a file that a run read.
type Input struct {
	// Path is absolute, or the name of a public set.
	Path    string   `json:"path"`
	SHA256  string   `json:"sha256"`
	Count   int      `json:"count"`
	Formats []string `json:"formats,omitempty"`
}

// ManifestPath is where the manifest of some results is.
func ManifestPath(resultsPath string) string {
	return strings.TrimSuffix(resultsPath, ".jsonl") + ".manifest.json"
}

// ReadManifest reads that of some results.
func ReadManifest(resultsPath string) (*Manifest, error) {
	path, m := ManifestPath(resultsPath), new(Manifest)
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, m); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if m.Format > ManifestFormat {
		return nil, fmt.Errorf("%s was written by a newer version of Mayfly", path)
	}
	return m, nil
}

// Differences names what, apart from their samples, could make two runs' verdicts differ.
func (m *Manifest) Differences(other *Manifest) (names []string) {
	aspects := func(m *Manifest) []key {
		var images, shapes, limits []any
		for _, e := range m.Environments {
			images, shapes, limits = append(images, e.ImageDigest), append(shapes, e.Shape), append(limits, e.TimeLimitMS)
		}
		return []key{keyOf(m.Problems.SHA256), keyOf(images...), keyOf(shapes...), keyOf(limits...), keyOf(m.Options.Seed), keyOf(m.Options.Extract)}
	}
	ours, theirs := aspects(m), aspects(other)
	for i, name := range []string{"their problem files", "their images", "their shapes", "their time limits", "their seeds", "--extract"} {
		if ours[i] != theirs[i] {
			names = append(names, name)
		}
	}
	return names
}
