//go:build linux

package main

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/mayfly-vm/mayfly/test/testbed"
)

// shots kills monitors, and knows whose they were.
type shots struct {
	mu     sync.Mutex
	known  map[string]bool // the sandboxes that clients have been told of
	at     map[string]int  // by sandbox
	aimed  int
	strays int // at any other VM: pooled, starting, the judge's, or a builder
}

func newShots() *shots { return &shots{known: map[string]bool{}, at: map[string]int{}} }

func (s *shots) know(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known[id] = true
}

func (s *shots) count(id string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.at[id]
}

func (s *shots) strayCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.strays
}

func (s *shots) total() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.aimed + s.strays
}

// fire kills one monitor, if there is one of the kind, and says whose.
func (s *shots) fire(server *testbed.Server, random *rand.Rand, stray bool) (victim string) {
	monitors := server.Monitors()
	names := slices.Sorted(maps.Keys(monitors))
	random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	s.mu.Lock() // so no client sees a death before it is counted
	defer s.mu.Unlock()
	for _, name := range names {
		var record struct{ Sandbox struct{ ID string } }
		text, _ := os.ReadFile(filepath.Join(server.DataDir(), "vms", name, "sandbox.json"))
		_ = json.Unmarshal(text, &record) // an unclaimed VM has none
		id := record.Sandbox.ID
		if s.known[id] == stray || syscall.Kill(monitors[name], syscall.SIGKILL) != nil {
			continue
		}
		if s.at[id]++; stray {
			s.strays++
			return "VM " + name + ", which is no client's " + id
		}
		s.aimed++
		return id
	}
	return ""
}
