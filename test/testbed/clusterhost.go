//go:build linux

package testbed

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"regexp"
	"runtime"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"github.com/mayfly-vm/mayfly/api"
)

// Host is one of a cluster's.
type Host struct {
	// Server has no URL or client.
	*Server
	Name  string
	Flags []string

	of        *Cluster
	namespace netns.NsHandle // closed for one that is in this program's
	link      netlink.Link   // its port on the bridge
}

// NewHost makes a host's data directory, or takes over that of s, and its namespace. Start must follow.
func (c *Cluster) NewHost(name string, s *Server, flags ...string) (h *Host, err error) {
	if h, err = c.NewHostHere(name, s, flags...); err != nil {
		return nil, err
	}
	address := netip.MustParseAddr(c.Gateway)
	for range c.Hosts {
		address = address.Next()
	}
	home, err := netns.Get()
	if err != nil {
		return nil, err
	}
	defer home.Close()
	port := fmt.Sprint("port", address.As4()[3])
	err = onThread(func() (err error) {
		if h.namespace, err = netns.New(); err != nil {
			return err
		}
		err = netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "eth0", TxQLen: -1}, PeerName: port, PeerNamespace: netlink.NsFd(home), PeerTxQLen: -1})
		_, ethErr := raise("eth0", fmt.Sprint(address, "/", c.subnet.Bits()))
		return cmp.Or(err, ethErr, raiseLoopback())
	})
	if err == nil {
		h.link, err = netlink.LinkByName(port)
	}
	if err != nil {
		return nil, err
	}
	return h, cmp.Or(h.Connect(), netlink.LinkSetUp(h.link))
}

// NewHostHere is NewHost in this program's own namespace, from which the test hosts can be reached. Only one can be.
func (c *Cluster) NewHostHere(name string, s *Server, flags ...string) (_ *Host, err error) {
	if s == nil {
		if s, err = NewServer(c.seed); err != nil {
			return nil, err
		}
	}
	h := &Host{Server: s, Name: name, Flags: flags, of: c, namespace: netns.None()}
	s.Client, c.Hosts = nil, append(c.Hosts, h)
	return h, nil
}

// onThread lets f change its network namespace. The thread lives on, since it may be a daemon's parent.
func onThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err == nil {
			defer home.Close()
			if err = f(); netns.Set(home) == nil {
				runtime.UnlockOSThread()
			}
		}
		done <- err
	}()
	return <-done
}

// Within runs f in the host's namespace.
func (h *Host) Within(f func() error) error {
	if !h.namespace.IsOpen() {
		return f()
	}
	return onThread(func() error {
		if err := netns.Set(h.namespace); err != nil {
			return err
		}
		return f()
	})
}

var hosting = regexp.MustCompile(`msg=hosting `)

// Launch starts its daemon, and returns once that has joined.
func (h *Host) Launch() error {
	args := append([]string{"host", "--data-dir", h.DataDir(), "--name", h.Name, "--join", h.of.live().URL, "--token", h.of.Token()}, h.Flags...)
	err := h.Within(func() error { return h.spawn(args, hosting) })
	h.launchedAs = h.cgroupName()
	return err
}

// Start is Launch, and returns once the cluster has heard from it.
func (h *Host) Start() error {
	if err := h.Launch(); err != nil {
		return err
	}
	launched := time.Now()
	return Await(func() error {
		view, err := h.of.Describe(h.Name)
		if err == nil && (view.Status == api.HostDead || view.CPUs == 0 || view.SeenAt.Before(launched)) {
			err = fmt.Errorf("%s has not been heard:\n%s", h.Name, h.of.Logs())
		}
		return err
	})
}

// Disconnect takes it off the bridge, so that its packets are lost with no word to either side.
func (h *Host) Disconnect() error { return netlink.LinkSetNoMaster(h.link) }

// Connect puts it back.
func (h *Host) Connect() error { return netlink.LinkSetMaster(h.link, h.of.bridge) }

// SavedStates lists those in its data directory.
func (h *Host) SavedStates() []string {
	names, _ := fs.Glob(os.DirFS(h.DataDir()), "snapshots/[ps]*") // the pattern is valid
	return names
}

func (h *Host) close() (err error) {
	if h.cmd != nil && h.of.live() != nil {
		err = Await(func() error {
			if left := h.SavedStates(); len(left) > 0 {
				return fmt.Errorf("%s still has %v", h.Name, left)
			}
			return nil
		})
	}
	err = errors.Join(err, h.Within(h.Close))
	if h.namespace.IsOpen() {
		err = errors.Join(err, netlink.LinkDel(h.link), h.namespace.Close())
	}
	return err
}
