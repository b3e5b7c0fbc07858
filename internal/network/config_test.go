//go:build linux

package network

import (
	"net/netip"
	"testing"
)

func TestNoPartOfAClustersRangeCanBeOpened(t *testing.T) {
	for _, opened := range []netip.Prefix{labRange, labSlice(2), netip.PrefixFrom(labRange.Addr(), 23)} {
		fence := Config{Cluster: labRange, Sandboxes: labSlice(1), Opened: []netip.Prefix{opened}}.fence(nil)
		if !fence.Bars(labSlice(2).Addr().Next()) || fence.Bars(labSite) {
			t.Errorf("with %s opened, the fence is %v", opened, fence)
		}
	}
}

func TestAHostMustFitItsCluster(t *testing.T) {
	for config, good := range map[*Config]bool{
		{Sandboxes: labRange}: true,
		{Cluster: labRange, Sandboxes: labSlice(1), Underlay: labRouter}:                        true,
		{Cluster: labSlice(0), Sandboxes: labRange, Underlay: labRouter}:                        false,
		{Cluster: labSlice(0), Sandboxes: labSlice(1), Underlay: labRouter}:                     false,
		{Cluster: labRange, Sandboxes: labSlice(1)}:                                             false,
		{Cluster: labRange, Sandboxes: labSlice(1), Underlay: labSlice(2).Addr()}:               false,
		{Cluster: labRange, Sandboxes: labSlice(1), Underlay: netip.MustParseAddr("127.0.0.1")}: false,
	} {
		if err := config.check(); (err == nil) != good {
			t.Errorf("%+v gave %v", *config, err)
		}
	}
}
