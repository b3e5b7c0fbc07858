//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// readingsWith has one gauge take some values, 1,000 requests apart, and the others stay level. The first two are not warm.
func readingsWith(name string, values ...int64) (readings []reading) {
	for i, value := range values {
		r := reading{warm: i >= 2, requests: int64(1000 * i), values: map[string]int64{}}
		for _, g := range gauges {
			r.values[g.name] = 100
		}
		r.values[name] = value
		readings = append(readings, r)
	}
	return readings
}

func TestGrowthOfAnyGaugeIsCaught(t *testing.T) {
	for _, g := range gauges {
		most := 100 + g.slack + 3000*g.perRequest
		if err := growth(readingsWith(g.name, 100, 100, 100, most)); err != nil {
			t.Errorf("within its limit: %v", err)
		}
		if err := growth(readingsWith(g.name, 100, 100, 100, most+1)); err == nil || !strings.HasPrefix(err.Error(), g.name+":") {
			t.Errorf("a leak of %s gave %v", g.name, err)
		}
	}
}

func TestWarmingIsNotGrowthButASlowLeakIs(t *testing.T) {
	if err := growth(readingsWith(heapKiB, 1000, 5000, 9000, 9500, 9100)); err != nil {
		t.Error(err)
	}
	if growth(readingsWith(heapKiB, 1000, 5000, 9000, 10000, 11000, 12000)) == nil {
		t.Error("a leak that is within the slack in each round passed")
	}
}

func TestAGaugeThatWasNotReadFails(t *testing.T) {
	readings := readingsWith(bpfMaps, 1, 1)
	if delete(readings[1].values, bpfMaps); growth(readings) == nil {
		t.Error("it passed")
	}
}

func TestTheMeterSeesRealLeaks(t *testing.T) {
	dir := t.TempDir()
	read := func() map[string]int64 {
		m := &meter{values: map[string]int64{}}
		if err := attempt(func() { m.process(os.Getpid()); m.data(dir) }); err != nil {
			t.Fatal(err)
		}
		return m.values
	}
	read() // the runtime opens its poller at first use
	before := read()
	file, err := os.Create(filepath.Join(dir, "left behind"))
	if err == nil {
		defer file.Close()
		_, err = file.WriteString(strings.Repeat("x", 64<<10))
	}
	if err != nil {
		t.Fatal(err)
	}
	after := read()
	for _, name := range []string{descriptors, dataFiles, dataKiB} {
		if after[name] <= before[name] {
			t.Errorf("%s went from %d to %d", name, before[name], after[name])
		}
	}
}
