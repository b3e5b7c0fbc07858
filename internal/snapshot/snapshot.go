//go:build linux

// Package snapshot stores a VM as files: a manifest, memory, device state and
// the writable disk. A snapshot is written aside, synced and renamed, and never
// changes after that.
package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/vmm"
)

// Format is the version of the layout and the manifest.
const Format = 1

const (
	manifestFile = "manifest.json"
	memoryFile   = "memory"
	stateFile    = "state"
	diskFile     = "disk"
)

// Origin is everything that a snapshot was made with and of.
type Origin struct {
	VMM        vmm.Info `json:"vmm"`
	VMMVersion string   `json:"vmm_version"`
	// Tools holds the monitor, the kernel and its modules; Image the root
	// filesystem. Both must be kept for as long as the snapshot is.
	Tools      Asset  `json:"tools"`
	Image      Asset  `json:"image"`
	Kernel     string `json:"kernel"`
	KernelArgs string `json:"kernel_args"`
	Agent      string `json:"agent"`
	VCPUs      int    `json:"vcpus"`
	MemMiB     int    `json:"mem_mib"`
	DiskMiB    int    `json:"disk_mib"`
	// Preload is a digest of the command left waiting in it, if any.
	Preload string `json:"preload,omitempty"`
	// Parent names the snapshot that the VM was restored from, if it was not booted.
	Parent string `json:"parent,omitempty"`
}

// Asset names a directory among the data directory's assets.
type Asset struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
}

// Manifest describes a snapshot.
type Manifest struct {
	Format int `json:"format"`
	Origin
	Sizes map[string]int64 `json:"sizes"`
}

// Snapshot is a directory whose manifest has been checked.
type Snapshot struct {
	Dir string
	Manifest
}

// Saved names the files that the monitor reads and writes.
func (s *Snapshot) Saved() vmm.Saved {
	return vmm.Saved{Memory: filepath.Join(s.Dir, memoryFile), State: filepath.Join(s.Dir, stateFile)}
}

// Disk is the path of the writable disk as it was.
func (s *Snapshot) Disk() string { return filepath.Join(s.Dir, diskFile) }

// Write makes a snapshot at dir. capture must create the files that its argument names.
func Write(dir string, origin Origin, capture func(*Snapshot) error) (*Snapshot, error) {
	err := fsutil.PublishDir(dir, 0o700, func(temp string) error {
		s := &Snapshot{Dir: temp, Manifest: Manifest{Format: Format, Origin: origin, Sizes: map[string]int64{}}}
		if err := capture(s); err != nil {
			return err
		}
		for _, name := range []string{memoryFile, stateFile, diskFile} {
			// Monitors, each under a uid of its own, read these through a mount.
			// The directory is what keeps everyone else out.
			path := filepath.Join(temp, name)
			info, err := os.Stat(path)
			if err := errors.Join(err, os.Chown(path, os.Geteuid(), os.Getegid()), os.Chmod(path, 0o444)); err != nil {
				return err
			}
			s.Sizes[name] = info.Size()
		}
		text, err := json.MarshalIndent(s.Manifest, "", "  ")
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(temp, manifestFile), text, 0o400)
	})
	if err != nil {
		return nil, err
	}
	return Open(dir)
}

// ErrNewerFormat marks a snapshot that a later version wrote.
var ErrNewerFormat = errors.New("written by a newer version of Mayfly")

// Open reads a snapshot's manifest and checks its files against it.
func Open(dir string) (*Snapshot, error) {
	s := &Snapshot{Dir: dir}
	text, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &s.Manifest); err != nil {
		return nil, fmt.Errorf("snapshot %s: read manifest: %w", dir, err)
	}
	if s.Format > Format {
		return nil, fmt.Errorf("snapshot %s: %w", dir, ErrNewerFormat)
	}
	return s, s.Check()
}

// Check reports a file that is missing or has changed size. A mapped file that
// is too short would otherwise kill a VM at some later moment.
func (s *Snapshot) Check() error {
	for _, name := range []string{memoryFile, stateFile, diskFile} {
		info, err := os.Stat(filepath.Join(s.Dir, name))
		if err != nil {
			return err
		}
		if info.Size() != s.Sizes[name] {
			return fmt.Errorf("snapshot %s: %s has %d bytes, not %d", s.Dir, name, info.Size(), s.Sizes[name])
		}
	}
	return nil
}
