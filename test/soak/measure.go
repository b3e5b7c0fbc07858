//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/cilium/ebpf"
	"github.com/google/nftables"
	"github.com/prometheus/procfs"
	"github.com/vishvananda/netlink"

	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// meter reads the gauges: the runtime's from /metrics, and the rest from the machine itself.
type meter struct {
	values map[string]int64
	// inventory names descriptors and files, to show what has leaked.
	inventory []string
}

func measure(s *testbed.Server) (values map[string]int64, inventory []string) {
	m := &meter{values: map[string]int64{}}
	m.process(s.PID())
	m.runtime(s)
	m.network()
	m.data(s.DataDir())
	m.values[monitors], m.values[cgroups] = int64(len(s.Monitors())), int64(len(s.Cgroups()))
	return m.values, m.inventory
}

var bpfID = regexp.MustCompile(`(?m)^(map|prog)_id:\s+(\d+)`)

// process counts the eBPF objects that it holds. Any other would be attached to a device, and those are counted too.
func (m *meter) process(pid int) {
	process, dir := must(procfs.NewProc(pid)), fmt.Sprint("/proc/", pid)
	m.values[residentKiB], m.values[mounts] = int64(must(process.NewStatus()).RssAnon>>10), int64(len(must(process.MountInfo())))
	for _, name := range []string{descriptors, dbDescriptors, bpfPrograms, bpfMaps, bpfEntries, children} {
		m.values[name] = 0
	}
	spaces := map[string]bool{}
	for _, fd := range must(os.ReadDir(dir + "/fd")) {
		target, _ := os.Readlink(dir + "/fd/" + fd.Name())
		info, _ := os.ReadFile(dir + "/fdinfo/" + fd.Name())
		if strings.Contains(target, "/mayfly.db") {
			m.values[dbDescriptors]++
			continue
		}
		m.values[descriptors]++
		m.inventory = append(m.inventory, "descriptor "+fd.Name()+": "+target)
		switch id := bpfID.FindStringSubmatch(string(info)); {
		case strings.HasPrefix(target, "net:"):
			spaces[target] = true
		case id != nil && id[1] == "prog":
			m.values[bpfPrograms]++
		case id != nil:
			m.values[bpfMaps]++
			m.values[bpfEntries] += mapEntries(ebpf.MapID(number(id[2])))
		}
	}
	holders := must(filepath.Glob(dir + "/task/*/ns/net"))
	for _, other := range must(procfs.AllProcs()) {
		if stat, err := other.Stat(); err == nil && stat.PPID == pid {
			m.values[children]++
			holders = append(holders, fmt.Sprintf("/proc/%d/ns/net", other.PID))
		}
	}
	for _, path := range holders {
		if target, err := os.Readlink(path); err == nil {
			spaces[target] = true
		}
	}
	m.values[namespaces] = int64(len(spaces))
}

func mapEntries(id ebpf.MapID) (entries int64) {
	table, err := ebpf.NewMapFromID(id)
	if errors.Is(err, os.ErrNotExist) {
		return 0
	}
	check(err)
	defer table.Close()
	if table.KeySize() == 0 { // a ring
		return 0
	}
	for key := must(table.NextKeyBytes(nil)); key != nil && entries < int64(table.MaxEntries()); key = must(table.NextKeyBytes(key)) {
		entries++
	}
	return entries
}

// runtime scrapes until the garbage of doing so has brought on two collections, the second of which empties the sync.Pools.
func (m *meter) runtime(s *testbed.Server) {
	transport := &http.Transport{DisableCompression: true}
	defer transport.CloseIdleConnections()
	var text string
	metric := func(name string) int64 {
		_, rest, _ := strings.Cut(text, "\n"+name+" ")
		value, _, _ := strings.Cut(rest, "\n")
		return int64(must(strconv.ParseFloat(value, 64)))
	}
	scrape := func() (collections int64) {
		text = get(context.Background(), transport, s.URL+"/metrics", s.Key)
		m.values[goroutines] = min(cmp.Or(m.values[goroutines], metric("go_goroutines")), metric("go_goroutines"))
		return metric("go_gc_duration_seconds_count")
	}
	for enough, scrapes := scrape()+3, 0; scrape() < enough; scrapes++ {
		expect(scrapes < 10_000, "the daemon does not collect its garbage")
	}
	m.values[heapKiB] = metric("go_memstats_next_gc_bytes") * 100 / (100 + metric("go_gc_gogc_percent")) >> 10
}

// network reads this program's namespace, which it shares with the daemon alone.
func (m *meter) network() {
	m.values[devices], m.values[routes] = int64(len(must(netlink.LinkList()))), int64(len(must(netlink.RouteList(nil, netlink.FAMILY_V4))))
	firewall, entries := new(nftables.Conn), 0
	for _, chain := range must(firewall.ListChains()) {
		entries += len(must(firewall.GetRules(chain.Table, chain)))
	}
	for _, table := range must(firewall.ListTables()) {
		for _, set := range must(firewall.GetSets(table)) {
			entries += len(must(firewall.GetSetElements(set)))
		}
	}
	m.values[nftEntries] = int64(entries)
}

func (m *meter) data(dir string) {
	var other, layers int64
	m.values[builtIn], m.values[dataFiles] = 0, 0
	check(fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		_ = syscall.Lstat(filepath.Join(dir, path), &stat) // what has just gone takes nothing
		taken := stat.Blocks * 512
		switch parent := filepath.Dir(path); {
		case path == "mayfly.db":
			m.values[databaseBytes] = stat.Size
		case path == "mayfly.db-wal":
			m.values[walKiB] = stat.Size >> 10
		case parent == "layers":
			layers += taken
		case parent == "assets" && strings.HasSuffix(path, ".lock"): // one for each of the next kind
		case entry.IsDir() && (parent == "assets" && !image.IsUsers(entry.Name()) || parent == "snapshots" && isBuiltIn(filepath.Join(dir, path))):
			m.values[builtIn]++
			m.inventory = append(m.inventory, "built-in "+path)
			return fs.SkipDir
		default:
			m.values[dataFiles]++
			m.inventory = append(m.inventory, fmt.Sprintf("file %s: %d KiB", path, taken>>10))
			other += taken
		}
		return nil
	}))
	m.values[dataKiB], m.values[layersMiB] = other>>10, layers>>20
}

func isBuiltIn(dir string) bool {
	s, _ := snapshot.Read(dir)
	return s != nil && strings.HasPrefix(filepath.Base(dir), "base-") && s.Parent == "" && !image.IsUsers(s.Image.Name)
}
