package telemetry

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mayfly-vm/mayfly/api"
)

// Source is asked at each scrape.
type Source interface {
	System() api.SystemInfo
	Host(context.Context) (api.Host, error)
	LiveCounts(context.Context) (map[api.Status]int, error)
}

var (
	infoGauge      = prometheus.NewDesc("mayfly_info", "Always 1.", []string{"version", "vmm"}, nil)
	sandboxesGauge = prometheus.NewDesc("mayfly_sandboxes", "Sandboxes that have not ended.", []string{"status"}, nil)
	poolGauge      = prometheus.NewDesc("mayfly_pool_vms", "VMs that serve no sandbox yet.", []string{"state"}, nil)
	memoryGauge    = prometheus.NewDesc("mayfly_host_memory_bytes", "Memory for VMs.", nil, nil)
	freeGauge      = prometheus.NewDesc("mayfly_host_unpromised_memory_bytes", "Memory for VMs, less the shapes of those that run.", nil, nil)
)

type gauges struct{ Source }

func (gauges) Describe(to chan<- *prometheus.Desc) {
	for _, one := range []*prometheus.Desc{infoGauge, sandboxesGauge, poolGauge, memoryGauge, freeGauge} {
		to <- one
	}
}

func (g gauges) Collect(to chan<- prometheus.Metric) {
	send := func(gauge *prometheus.Desc, value int, err error, labels ...string) {
		if err != nil {
			to <- prometheus.NewInvalidMetric(gauge, err)
		} else {
			to <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, float64(value), labels...)
		}
	}
	system := g.System()
	send(infoGauge, 1, nil, system.Version, system.VMM)
	send(poolGauge, system.Pooled, nil, "warm")
	send(poolGauge, system.Warming, nil, "warming")
	host, err := g.Host(context.Background())
	send(memoryGauge, host.MemMiB<<20, err)
	send(freeGauge, host.FreeMiB<<20, err)
	counts, err := g.LiveCounts(context.Background())
	for _, status := range api.Statuses() {
		if !status.Ended() {
			send(sandboxesGauge, counts[status], err, string(status))
		}
	}
}
