//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

// gauge is something that must not grow from one checkpoint to the next.
type gauge struct {
	name string
	// warms is set if a daemon has more of it once it has done a round's work. It is then held to that, and not to the start.
	warms bool
	// slack is how far it may pass its baseline, and perRequest how much further for each request since.
	slack, perRequest int64
}

// The gauges' names.
const (
	descriptors   = "descriptors"
	dbDescriptors = "descriptors of the database"
	goroutines    = "goroutines"
	heapKiB       = "live heap, KiB"
	residentKiB   = "resident memory, KiB"
	children      = "child processes"
	monitors      = "monitors"
	cgroups       = "cgroups"
	mounts        = "mounts"
	namespaces    = "network namespaces"
	devices       = "network devices"
	routes        = "routes"
	nftEntries    = "nftables rules and elements"
	bpfPrograms   = "eBPF programs"
	bpfMaps       = "eBPF maps"
	bpfEntries    = "eBPF map entries"
	dataFiles     = "data: other files"
	dataKiB       = "data: other files, KiB"
	builtIn       = "data: built-in images and their snapshots"
	layersMiB     = "data: layer caches, MiB"
	databaseBytes = "data: database, bytes"
	walKiB        = "data: its write-ahead log, KiB"
)

var gauges = []gauge{
	{name: descriptors},
	{name: dbDescriptors, slack: 10},                  // two for each of five connections, which are opened as needed
	{name: goroutines, slack: 3},                      // those of the scrape that counts them come and go
	{name: heapKiB, warms: true, slack: 2 << 10},      // an ended sandbox's load readings are kept for an hour
	{name: residentKiB, warms: true, slack: 32 << 10}, // the runtime gives freed memory back slowly
	{name: children}, {name: monitors}, {name: cgroups}, {name: mounts}, {name: namespaces}, {name: devices}, {name: routes},
	{name: nftEntries}, {name: bpfPrograms}, {name: bpfMaps}, {name: bpfEntries},
	{name: dataFiles},
	{name: dataKiB, slack: 2 << 10},                          // the pool's VMs write a little to their disks
	{name: builtIn, slack: 2},                                // taken at first use: the builder, and the client for buckets
	{name: layersMiB, slack: imageCacheMiB},                  // a cache with that limit
	{name: databaseBytes, slack: 256 << 10, perRequest: 256}, // history, which is kept for months
	{name: walKiB, slack: 16 << 10},
}

// reading is the gauges with no sandbox, and a full pool.
type reading struct {
	name string
	// warm is set if this daemon has lived through all of the round before.
	warm     bool
	requests int64
	values   map[string]int64
}

// limit is the most that g may be at the last of some readings, if any can be set yet.
func (g gauge) limit(readings []reading) (limit int64, ok bool) {
	from, last := 0, len(readings)-1
	if g.warms {
		from = slices.IndexFunc(readings, func(r reading) bool { return r.warm })
	}
	if from < 0 || from >= last {
		return 0, false
	}
	return readings[from].values[g.name] + g.slack + g.perRequest*(readings[last].requests-readings[from].requests), true
}

// growth names each gauge that is over its limit at the last reading.
func growth(readings []reading) (err error) {
	last := readings[len(readings)-1]
	for _, g := range gauges {
		value, read := last.values[g.name]
		if limit, ok := g.limit(readings); !read {
			err = errors.Join(err, fmt.Errorf("%s: not read", g.name))
		} else if ok && value > limit {
			err = errors.Join(err, fmt.Errorf("%s: %d after %s, which is over %d", g.name, value, last.name, limit))
		}
	}
	return err
}

func printReadings(to io.Writer, readings []reading) {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	row := func(name string, cell func(reading) any, last any) {
		fmt.Fprint(table, name)
		for _, r := range readings {
			fmt.Fprint(table, "\t", cell(r))
		}
		fmt.Fprint(table, "\t", last, "\n")
	}
	row("\nAT REST", func(r reading) any { return r.name }, "LIMIT")
	row("requests so far", func(r reading) any { return r.requests }, "")
	for _, g := range gauges {
		limit, ok := g.limit(readings)
		row(g.name, func(r reading) any { return r.values[g.name] }, map[bool]any{true: limit, false: "none yet"}[ok])
	}
	_ = table.Flush()
}
