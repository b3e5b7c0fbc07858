//go:build linux

package control

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

const (
	// stillCores is so little that a guest's memory is taken to be as it was. Asking would wake it.
	stillCores = 0.01
	// shortestReading is many ticks of the clock that CPU time is counted by.
	shortestReading = 500 * time.Millisecond
	memoryWait      = 2 * time.Second
)

// loads has each user's sandbox's recent readings. They are not stored.
type loads struct {
	mu     sync.Mutex
	gauges map[string]gauge
}

// gauge outlasts its sandbox for as long as its points do, so it is kept small.
type gauge struct {
	// These are of its latest VM.
	ref               host.Ref
	cpuMillis, memMiB int
	// since is when that VM was first read, and the rest is its latest reading.
	since, at time.Time
	cpu       time.Duration
	memory    int64
	points    []api.LoadPoint
}

func (l *loads) get(id string) gauge {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.gauges[id]
}

// beginReadings takes the first of a VM's.
func (c *Control) beginReadings(sb *store.Sandbox) {
	load, err := c.host.Load(c.ctx, refOf(sb))
	c.loads.mu.Lock()
	defer c.loads.mu.Unlock()
	if old := c.loads.gauges[sb.ID]; err == nil && old.ref.Generation < sb.Generation {
		c.loads.gauges[sb.ID] = gauge{ref: refOf(sb), cpuMillis: sb.CPUMillis, memMiB: sb.MemMiB, since: time.Now(), at: time.Now(), cpu: load.CPU, points: old.points}
	}
}

func rounded(value float64) float64 { return math.Round(value*1000) / 1000 }

// read moves a gauge on to now, and returns the load since its last reading.
func (c *Control) read(ctx context.Context, g *gauge) (api.LoadPoint, error) {
	if err := delay(ctx, shortestReading-time.Since(g.at)); err != nil {
		return api.LoadPoint{}, err
	}
	load, err := c.host.Load(ctx, g.ref)
	if err != nil {
		return api.LoadPoint{}, err
	}
	now, limit := time.Now(), int64(g.memMiB)<<20
	cores := max(0, float64(load.CPU-g.cpu)/float64(now.Sub(g.at)))
	if g.at, g.cpu = now, load.CPU; g.memory == 0 || cores > stillCores {
		g.memory = min(max(0, c.memoryOf(ctx, g.ref, load)), limit)
	}
	return api.LoadPoint{At: api.Time{Time: now}, Load: api.Load{
		MemoryBytes: g.memory, MemoryPct: rounded(100 * float64(g.memory) / float64(limit)),
		CPUCoresUsed: rounded(cores), CPUPct: rounded(min(100, 100*cores*1000/float64(g.cpuMillis))),
	}}, nil
}

// memoryOf falls back on what the guest has written, if its agent is too old or too slow to say.
func (c *Control) memoryOf(ctx context.Context, ref host.Ref, load host.Load) int64 {
	ctx, cancel := context.WithTimeout(ctx, memoryWait)
	defer cancel()
	reply, err := c.host.Call(ctx, ref, protocol.Request{Op: protocol.OpMemory}, protocol.Streams{})
	if err != nil {
		return load.WrittenBytes
	}
	return reply.Bytes
}

// watchLoads reads every gauge in each step, until Close.
func (c *Control) watchLoads() {
	const atOnce = 16
	for next := time.Now().Add(api.LoadStep); c.sleep(time.Until(next)); {
		next = time.Now().Add(api.LoadStep)
		c.loads.mu.Lock()
		maps.DeleteFunc(c.loads.gauges, func(_ string, g gauge) bool {
			return time.Since(g.at) > api.LoadWindow || (len(g.points) == 0 && time.Since(g.at) > 6*api.LoadStep)
		})
		c.loads.mu.Unlock()
		settings, _ := c.store.Settings(c.ctx) // or the rule is off for a step
		var readers errgroup.Group
		readers.SetLimit(atOnce)
		for _, ref := range c.host.Sandboxes() {
			if g := c.loads.get(ref.ID); g.ref == ref {
				readers.Go(func() error { return c.takeReading(g, settings) })
			}
		}
		_ = readers.Wait() // one fails only if its VM has gone
	}
}

func (c *Control) takeReading(g gauge, settings api.Settings) error {
	point, err := c.read(c.ctx, &g)
	if err != nil {
		return err
	}
	g.points = append(slices.Clone(since(g.points, point.At.Add(-api.LoadWindow))), point)
	c.loads.mu.Lock()
	if c.loads.gauges[g.ref.ID].ref == g.ref {
		c.loads.gauges[g.ref.ID] = g
	}
	c.loads.mu.Unlock()
	if c.fleet != nil {
		_ = c.fleet.KeepPoint(c.ctx, g.ref, point) // or the series has a gap
	}
	if reason := g.breach(settings); reason != "" {
		c.workers.Go(func() { c.stopForCPU(g.ref, settings.CPURuleAction, reason) })
	}
	return nil
}

func since(points []api.LoadPoint, from time.Time) []api.LoadPoint {
	for len(points) > 0 && !points[0].At.After(from) {
		points = points[1:]
	}
	return points
}

// SandboxMetrics returns what a running sandbox is using.
func (c *Control) SandboxMetrics(ctx context.Context, owner, id string) (api.SandboxMetrics, error) {
	sb, err := c.record(ctx, owner, id)
	if err == nil {
		err = need(sb, api.StatusRunning)
	}
	if err != nil {
		return api.SandboxMetrics{}, err
	}
	c.beginReadings(sb)
	g := c.loads.get(id)
	g.ref, g.cpuMillis, g.memMiB, g.memory = refOf(sb), sb.CPUMillis, sb.MemMiB, 0
	point, err := c.read(ctx, &g)
	return api.SandboxMetrics{
		SandboxID: id, Load: point.Load, AsOf: point.At, MemoryLimitBytes: int64(sb.MemMiB) << 20, CPUCoresAllocated: float64(sb.CPUMillis) / 1000,
	}, err
}

// LoadSeries returns a sandbox's readings of the last hour.
func (c *Control) LoadSeries(ctx context.Context, owner, id string) (api.LoadSeries, error) {
	sb, err := c.record(ctx, owner, id)
	points := c.loads.get(id).points
	if err == nil && c.fleet != nil {
		points, err = c.fleet.Points(ctx, sb.Host, id)
	}
	if err != nil {
		return api.LoadSeries{}, err
	}
	return api.LoadSeries{
		SandboxID: id, StepSeconds: int(api.LoadStep.Seconds()), WindowSeconds: int(api.LoadWindow.Seconds()),
		Points: append([]api.LoadPoint{}, since(points, time.Now().Add(-api.LoadWindow))...),
	}, nil
}
