//go:build linux

package testbed

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// DataFile returns the path of a file among the public data sets, which are not
// in the repository. It fails if MAYFLY_TEST_DATA does not lead to it.
func DataFile(name string) (string, error) {
	dir := os.Getenv("MAYFLY_TEST_DATA")
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil || dir == "" {
		return "", fmt.Errorf("MAYFLY_TEST_DATA does not name a directory with %s in it", name)
	}
	return path, nil
}

// HumanEval reads a gzipped file of its problems.
func HumanEval(path string) (problems []map[string]string, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	for lines := json.NewDecoder(text); lines.More(); {
		var problem map[string]string
		if err := lines.Decode(&problem); err != nil {
			return nil, err
		}
		problems = append(problems, problem)
	}
	return problems, nil
}

// CanonicalSamples returns a sample for each problem of a HumanEval file: its own solution.
func CanonicalSamples(problemsPath string) (lines []string, _ error) {
	problems, err := HumanEval(problemsPath)
	for _, problem := range problems {
		line, _ := json.Marshal(map[string]string{"task_id": problem["task_id"], "completion": problem["canonical_solution"]}) // strings always can be
		lines = append(lines, string(line))
	}
	return lines, err
}

// ReferenceDir is where InstallReference puts the packages.
const ReferenceDir = "/opt/reference"

// InstallReference gives a sandbox the harnesses of test/reference.txt.
func InstallReference(ctx context.Context, s *Server, id string) error {
	archive, err := os.Open(os.Getenv("MAYFLY_TEST_REFERENCE"))
	if err != nil {
		return fmt.Errorf("MAYFLY_TEST_REFERENCE, which the Makefile sets: %w", err)
	}
	defer archive.Close()
	_, err = s.Client.UploadArchive(ctx, id, ReferenceDir, archive, "")
	return err
}
