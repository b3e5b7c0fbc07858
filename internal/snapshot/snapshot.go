//go:build linux

// Package snapshot stores a VM as files: a manifest, memory, device state and
// the writable disk. A snapshot is written aside, synced and renamed, and what it
// holds never changes after that.
//
// A VM that was restored is first stored as a diff, beside a hard link to the
// memory file that it mapped. Merge makes one memory file of the two, and Seal
// then drops them. So no snapshot needs another, and the filesystem keeps a memory
// file for as long as any snapshot or VM has a link to it.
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

// Format is the version of the layout and the manifest. Format 1 always has
// whole memory, and no sums.
const Format = 2

const (
	manifestFile = "manifest.json"
	sealFile     = "sums.json"
	memoryFile   = "memory"
	stateFile    = "state"
	diskFile     = "disk"
	parentFile   = "parent"
	diffFile     = "diff"
)

// Origin is everything that a snapshot was made with and of.
type Origin struct {
	VMM        vmm.Info `json:"vmm"`
	VMMVersion string   `json:"vmm_version"`
	// Tools holds the kernel, its modules, and the monitor unless Program does; Image
	// the root filesystem. All must be kept for as long as the snapshot is.
	Tools      Asset  `json:"tools"`
	Program    Asset  `json:"program,omitzero"`
	Image      Asset  `json:"image"`
	Kernel     string `json:"kernel"`
	KernelArgs string `json:"kernel_args"`
	Agent      string `json:"agent"`
	VCPUs      int    `json:"vcpus"`
	MemMiB     int    `json:"mem_mib"`
	DiskMiB    int    `json:"disk_mib"`
	// Preload is a digest of how it was equipped for the judge, if it was.
	Preload string `json:"preload,omitempty"`
	// StartOf is the template whose start command was run in it, if any.
	StartOf string `json:"start_of,omitempty"`
	// Parent names the snapshot that the VM was restored from, or whose disk it was
	// booted from. Nothing of it is needed.
	Parent string `json:"parent,omitempty"`
}

// Machine lists the assets that memory needs beside the image: Tools, and then any Program.
func (o Origin) Machine() []Asset {
	if o.Program == (Asset{}) {
		return []Asset{o.Tools}
	}
	return []Asset{o.Tools, o.Program}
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
	// Frozen says that the guest's commands stand still until it is woken.
	Frozen bool `json:"frozen,omitempty"`
	// Unsynced says that the guest had not written out its disk, so that a cold
	// boot may miss the latest changes to files.
	Unsynced bool `json:"unsynced,omitempty"`
	// ToolVersion is that of the language that a judge's guest is equipped for.
	ToolVersion string           `json:"tool_version,omitempty"`
	Sizes       map[string]int64 `json:"sizes"`
	// Sums has those of the state and the diff. Seal adds the large files' later.
	Sums map[string]string `json:"sums,omitempty"`
}

// Snapshot is a directory and its manifest.
type Snapshot struct {
	Dir string
	Manifest
}

// Errors that callers branch on.
var (
	ErrNewerFormat = errors.New("written by a newer version of Mayfly")
	ErrDamaged     = errors.New("damaged")
)

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

func (s *Snapshot) path(name string) string { return filepath.Join(s.Dir, name) }

func (s *Snapshot) has(name string) bool {
	_, ok := s.Sizes[name]
	return ok
}

// HasMemory is false for a snapshot of the disk alone.
func (s *Snapshot) HasMemory() bool { return s.has(memoryFile) }

// Name is that of the directory.
func (s *Snapshot) Name() string { return filepath.Base(s.Dir) }

// Saved names the files that the monitor reads and writes.
func (s *Snapshot) Saved() vmm.Saved {
	return vmm.Saved{Memory: s.path(memoryFile), State: s.path(stateFile)}
}

// Disk is the path of the writable disk as it was.
func (s *Snapshot) Disk() string { return s.path(diskFile) }

// Write makes a snapshot at dir. capture must create the Disk. For memory too, it
// either creates the Saved files or calls WriteDiff.
func Write(dir string, origin Origin, capture func(*Snapshot) error) (*Snapshot, error) {
	s := &Snapshot{Manifest: Manifest{Format: Format, Origin: origin, Sizes: map[string]int64{}, Sums: map[string]string{}}}
	err := fsutil.PublishDir(dir, 0o700, func(temp string) error {
		s.Dir = temp
		if err := capture(s); err != nil {
			return err
		}
		for _, name := range []string{memoryFile, stateFile, diskFile, diffFile} {
			if err := s.adopt(name); err != nil && (name == diskFile || !errors.Is(err, os.ErrNotExist)) {
				return err
			}
		}
		text, err := json.MarshalIndent(s.Manifest, "", "  ")
		if err != nil {
			return err
		}
		return os.WriteFile(s.path(manifestFile), text, 0o400)
	})
	if err != nil {
		return nil, err
	}
	s.Dir = dir
	return s, nil
}

// adopt enters a file in the manifest.
func (s *Snapshot) adopt(name string) error {
	info, err := os.Stat(s.path(name))
	if err != nil {
		return err
	}
	s.Sizes[name] = info.Size()
	if name == stateFile || name == diffFile {
		s.Sums[name], err = sumWhole(s.path(name))
	}
	// Monitors, each under a uid of its own, read these through a mount. The
	// directory is what keeps everyone else out.
	return errors.Join(err, os.Chown(s.path(name), os.Geteuid(), os.Getegid()), os.Chmod(s.path(name), 0o444))
}

// Read returns a snapshot of which only the manifest has been looked at.
func Read(dir string) (*Snapshot, error) {
	s := &Snapshot{Dir: dir}
	text, err := os.ReadFile(s.path(manifestFile))
	if _, dirErr := os.Stat(dir); errors.Is(err, os.ErrNotExist) && dirErr == nil {
		return nil, damaged("%s is missing", manifestFile)
	}
	if err != nil {
		return nil, err
	}
	// The format alone first: a newer one may give the other fields other types.
	var version struct{ Format int }
	if json.Unmarshal(text, &version) == nil && version.Format > Format {
		return nil, ErrNewerFormat
	}
	if err := json.Unmarshal(text, &s.Manifest); err != nil {
		return nil, damaged("%s: %v", manifestFile, err)
	}
	if s.Format < 1 || !s.has(diskFile) {
		return nil, damaged("%s is incomplete", manifestFile)
	}
	return s, nil
}

// Open is Read and then Check.
func Open(dir string) (*Snapshot, error) {
	s, err := Read(dir)
	if err != nil {
		return nil, err
	}
	return s, s.Check()
}

// Check is the quick check before a restore, and after Merge: of sizes, and of the
// devices' state. A mapped file that is too short would otherwise kill a VM at
// some later moment.
func (s *Snapshot) Check() error {
	for _, name := range []string{memoryFile, stateFile, diskFile} {
		if err := s.checkSize(name, s.Sizes[name]); err != nil {
			return err
		}
	}
	return s.checkSum(stateFile)
}

// CheckDisk is the quick check before a cold boot.
func (s *Snapshot) CheckDisk() error { return s.checkSize(diskFile, s.Sizes[diskFile]) }

func (s *Snapshot) checkSize(name string, want int64) error {
	switch info, err := os.Stat(s.path(name)); {
	case errors.Is(err, os.ErrNotExist):
		return damaged("%s is missing", name)
	case err != nil:
		return err
	case info.Size() != want:
		return damaged("%s has %d bytes, not %d", name, info.Size(), want)
	}
	return nil
}
