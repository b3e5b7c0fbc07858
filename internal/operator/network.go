//go:build linux

package operator

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/mayfly-vm/mayfly/internal/control"
	"github.com/mayfly-vm/mayfly/internal/network"
	"github.com/mayfly-vm/mayfly/internal/network/firewall"
	"github.com/mayfly-vm/mayfly/internal/network/rules"
)

// presetsFile, in the data directory, is the default of --egress-presets.
const presetsFile = "egress-presets.json"

// The range is one of those for benchmarks, which few networks use.
var defaultSandboxRange = netip.MustParsePrefix("198.19.0.0/16")

type networkOptions struct {
	off           bool
	config        network.Config
	presetsPath   string
	defaultEgress []string
	quota         int64
}

func parseRange(text string) (netip.Prefix, error) {
	if !strings.Contains(text, "/") {
		text += "/32"
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, errors.New("give an IPv4 range, such as 192.0.2.0/24")
	}
	return prefix.Masked(), nil
}

// addReachFlags adds those that say how a machine reaches the outside.
func (o *networkOptions) addReachFlags(flags *pflag.FlagSet) {
	flags.Func("open-range", "let sandboxes reach this private `range`, or this address of the host's, as if it were public (repeatable)", func(text string) error {
		prefix, err := parseRange(text)
		o.config.Opened = append(o.config.Opened, prefix)
		return err
	})
	flags.Func("dns-upstream", "`address` of a resolver for sandboxes' lookups (repeatable; default: those of /etc/resolv.conf)", func(text string) error {
		server, err := netip.ParseAddrPort(text)
		if address, bareErr := netip.ParseAddr(text); bareErr == nil {
			server = netip.AddrPortFrom(address, 53)
		} else if err != nil || server.Port() == 0 {
			return errors.New("give an address, and :port unless that is 53")
		}
		o.config.Upstreams = append(o.config.Upstreams, server)
		return nil
	})
}

// addRuleFlags adds those that say what sandboxes are given.
func (o *networkOptions) addRuleFlags(flags *pflag.FlagSet) {
	o.config.Sandboxes = defaultSandboxRange
	flags.StringArrayVar(&o.defaultEgress, "default-egress", nil, "`rule` for sandboxes that are given none, such as @none (repeatable; default: allow all)")
	flags.StringVar(&o.presetsPath, "egress-presets", "", "JSON `file` of named sets of egress rules, read at each use (default: "+presetsFile+" in the data directory)")
	flags.Func("sandbox-range", "`range` of sandboxes' own addresses (default "+defaultSandboxRange.String()+")", func(text string) (err error) {
		o.config.Sandboxes, err = parseRange(text)
		return err
	})
	flags.Func("bandwidth-quota", "`size`, such as 50GiB, that each new sandbox may send (default: no limit)", func(text string) error {
		bytes, err := humanize.ParseBytes(text)
		if o.quota = int64(bytes); err != nil || bytes > 1<<50 {
			return errors.New("give a size up to 1PiB, or 0 for no limit")
		}
		return nil
	})
}

func (o *networkOptions) presets() (rules.Presets, error) { return rules.ReadPresets(o.presetsPath) }

func (o *networkOptions) check(dataDir string) error {
	if o.presetsPath == "" {
		o.presetsPath = filepath.Join(dataDir, presetsFile)
	} else if _, err := os.Stat(o.presetsPath); err != nil {
		return fmt.Errorf("--egress-presets: %w", err)
	}
	if _, err := o.presets(); err != nil {
		return err
	}
	if _, err := rules.Normalize(o.defaultEgress, o.presets); err != nil {
		return fmt.Errorf("--default-egress: %w", err)
	}
	return rules.CheckRanges(o.config.Sandboxes, o.config.Opened)
}

func (o *networkOptions) forControl(urlOf func(id string) string) control.Networking {
	return control.Networking{Presets: o.presets, DefaultEgress: o.defaultEgress, Quota: o.quota, URLOf: urlOf, Dial: o.config.Dial}
}

// checkNetwork is doctor's. Sandboxes run without a network, so that is no failure.
func checkNetwork(dataDir string) (string, error) {
	if os.Geteuid() != 0 {
		return "only root can tell", nil
	}
	if _, err := rules.ReadPresets(filepath.Join(dataDir, presetsFile)); err != nil && !errors.Is(err, syscall.ENOTDIR) { // that is another check's
		return "", err
	}
	if lack := network.Check(); lack != nil {
		return fmt.Sprint("sandboxes will have none: ", lack), nil
	}
	if conflicts := firewall.Conflicts(); len(conflicts) > 0 {
		return "", errors.New("sandboxes' traffic will be dropped: " + strings.Join(conflicts, "; and "))
	}
	if len(network.HostResolvers()) == 0 {
		return "eBPF works, but /etc/resolv.conf names no resolver, so the server needs --dns-upstream", nil
	}
	return "eBPF works, and no firewall is seen to be in the way", nil
}
