//go:build linux

package main

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/mayfly-vm/mayfly/test/testbed"
)

// dyingTime is how long a busy machine may take to end a killed monitor, and the daemon to notice.
const dyingTime = 3 * time.Second

// shots kills monitors, and knows whose they were.
type shots struct {
	mu    sync.Mutex
	known map[string]bool // the sandboxes that clients have been told of
	at    map[string]int  // by sandbox
	// strays are those at any other VM: pooled, starting, the judge's, or a builder.
	all, strays []time.Time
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

// since counts the shots that something which began then may have met.
func (s *shots) since(began time.Time) (all, strays int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	recent := func(times []time.Time) int {
		older, _ := slices.BinarySearchFunc(times, began.Add(-dyingTime), time.Time.Compare)
		return len(times) - older
	}
	return recent(s.all), recent(s.strays)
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
		s.at[id]++
		if s.all = append(s.all, time.Now()); stray {
			s.strays = append(s.strays, time.Now())
			return strings.TrimSpace("the unowned VM " + name + " " + id)
		}
		return id
	}
	return ""
}
