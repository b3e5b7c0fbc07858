package telemetry

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mayfly-vm/mayfly/api"
)

// Source is asked at each scrape.
type Source interface {
	System() api.SystemInfo
	Hosts(ctx context.Context, forOperator bool) ([]api.Host, error)
	LiveCounts(context.Context) (map[api.Status]int, error)
}

var (
	infoGauge      = prometheus.NewDesc("mayfly_info", "Always 1.", []string{"version", "vmm"}, nil)
	sandboxesGauge = prometheus.NewDesc("mayfly_sandboxes", "Sandboxes that have not ended.", []string{"status"}, nil)
	poolGauge      = prometheus.NewDesc("mayfly_pool_vms", "VMs that serve no sandbox yet.", []string{"state"}, nil)
	hostsGauge     = prometheus.NewDesc("mayfly_hosts", "Machines that run sandboxes.", []string{"status"}, nil)
	memoryGauge    = prometheus.NewDesc("mayfly_host_memory_bytes", "Memory for VMs.", nil, nil)
	freeGauge      = prometheus.NewDesc("mayfly_host_unpromised_memory_bytes", "Memory for VMs, less the shapes of those that run.", nil, nil)
)

type gauges struct{ Source }

func (gauges) Describe(to chan<- *prometheus.Desc) {
	for _, one := range []*prometheus.Desc{infoGauge, sandboxesGauge, poolGauge, hostsGauge, memoryGauge, freeGauge} {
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
	hosts, err := g.Hosts(context.Background(), false)
	memory, free, byStatus := 0, 0, map[string]int{}
	for _, host := range hosts {
		if byStatus[host.Status]++; host.Status != api.HostDead {
			memory, free = memory+host.MemMiB, free+host.FreeMiB
		}
	}
	send(memoryGauge, memory<<20, err)
	send(freeGauge, free<<20, err)
	for _, status := range []string{api.HostActive, api.HostDraining, api.HostDead} {
		send(hostsGauge, byStatus[status], err, status)
	}
	counts, err := g.LiveCounts(context.Background())
	for _, status := range api.Statuses() {
		if !status.Ended() {
			send(sandboxesGauge, counts[status], err, string(status))
		}
	}
}
