//go:build linux

package testbed

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/vishvananda/netlink"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/services"
)

// Backends are a PostgreSQL and an S3 server, which clusters may share.
type Backends struct {
	Postgres *services.Postgres
	S3       *services.S3
	// Secret is the secret key of every cluster, so that they can share a bucket and upload the built-in images once.
	Secret string
}

const (
	bucketName = "mayfly"
	// ShareBucket is the flag that lets them. No test lasts until a collection would delete anything.
	ShareBucket = "--take-over-bucket"
)

// StartBackends starts them on loopback. It comes after Isolate.
func StartBackends() (_ *Backends, err error) {
	b := &Backends{Secret: rand.Text() + "123456"}
	var (
		both  sync.WaitGroup
		s3Err error
	)
	both.Go(func() { b.Postgres, err = services.StartPostgres("127.0.0.1") })
	both.Go(func() {
		if b.S3, s3Err = services.StartS3("127.0.0.1"); s3Err == nil {
			s3Err = b.S3.MakeBucket(bucketName)
		}
	})
	if both.Wait(); err != nil || s3Err != nil {
		return nil, errors.Join(err, s3Err, b.Close())
	}
	return b, nil
}

// Close stops them.
func (b *Backends) Close() (err error) {
	if b.Postgres != nil {
		err = b.Postgres.Close()
	}
	if b.S3 != nil {
		err = errors.Join(err, b.S3.Close())
	}
	return err
}

// Cluster is replicas in this program's network namespace, and hosts in namespaces of their own. A bridge joins
// them, and nothing else: a host has no route beyond it.
type Cluster struct {
	*Backends
	// Gateway is this namespace's address on the bridge.
	Gateway string
	// Database is the name of its own, and DatabaseURL and BucketURL are for flags.
	Database, DatabaseURL, BucketURL string
	// Bucket is on the way to the S3 server.
	Bucket *services.Faults
	// Flags are given to every replica.
	Flags    []string
	Replicas []*Server
	Hosts    []*Host

	seed     *Server
	bridge   netlink.Link
	subnet   netip.Prefix
	listener net.Listener
}

// The upper half of HostAddress's range is cut into these, one for each cluster at a time.
var subnets = make(chan netip.Prefix, 16)

func init() {
	for i := range cap(subnets) {
		subnets <- netip.MustParsePrefix(fmt.Sprintf("198.51.100.%d/29", 128+8*i))
	}
}

// NewCluster makes one with no replica or host. Hosts get seed's base snapshots, if that is set.
func NewCluster(b *Backends, seed *Server, flags ...string) (c *Cluster, err error) {
	c = &Cluster{Backends: b, Bucket: b.S3.Faults(), seed: seed, subnet: <-subnets}
	c.Gateway, c.Flags = c.subnet.Addr().Next().String(), append([]string{"--sandbox-range", SandboxRange, "--host-range-bits", "26"}, flags...)
	name := fmt.Sprint("cluster", c.subnet.Addr().As4()[3])
	if err = netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: name, TxQLen: -1, HardwareAddr: append(net.HardwareAddr{2, 0}, c.subnet.Addr().AsSlice()...)}}); err == nil {
		c.bridge, err = raise(name, fmt.Sprint(c.Gateway, "/", c.subnet.Bits()))
	}
	if err == nil {
		c.listener, err = net.Listen("tcp", c.Gateway+":0")
	}
	if err == nil {
		c.Database, err = b.Postgres.NewDatabase()
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	go func() { _ = http.Serve(c.listener, c.Bucket) }() // until it is closed
	c.DatabaseURL, c.BucketURL = b.Postgres.URL(c.Database), fmt.Sprintf("s3://%s/shared?endpoint=http://%s&path_style=true", bucketName, c.listener.Addr())
	return c, nil
}

// Env has the bucket's credentials.
func (c *Cluster) Env() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + c.S3.AccessKey, "AWS_SECRET_ACCESS_KEY=" + c.S3.SecretKey}
}

// GiveKeys readies a data directory for the shared bucket, and gives it the first replica's API key if there is one.
func (c *Cluster) GiveKeys(s *Server) error {
	s.Env = append(s.Env, c.Env()...)
	err := cmp.Or(os.MkdirAll(s.DataDir(), 0o700), os.WriteFile(filepath.Join(s.DataDir(), "secret.key"), []byte(c.Secret), 0o600))
	if err == nil && len(c.Replicas) > 0 {
		err = os.WriteFile(filepath.Join(s.DataDir(), "admin.key"), []byte(c.Replicas[0].Key), 0o600)
	}
	return err
}

// AddReplica starts another.
func (c *Cluster) AddReplica() (*Server, error) {
	s, err := NewServer(nil)
	if err == nil {
		err = c.GiveKeys(s)
	}
	if err != nil {
		return nil, err
	}
	return s, c.Adopt(s)
}

// Adopt starts a replica on a data directory that has the keys.
func (c *Cluster) Adopt(s *Server) error {
	s.cluster, c.Replicas = c, append(c.Replicas, s)
	return c.Relaunch(s)
}

// Relaunch starts a replica that has stopped, at the address that it had.
func (c *Cluster) Relaunch(s *Server) error {
	address := cmp.Or(strings.TrimPrefix(s.URL, "http://"), c.Gateway+":0")
	return s.Launch(append([]string{"--listen", address, "--behind-proxy", "--database", c.DatabaseURL, "--bucket", c.BucketURL, ShareBucket}, c.Flags...)...)
}

// Token is the join token.
func (c *Cluster) Token() string {
	text, _ := os.ReadFile(filepath.Join(c.Replicas[0].DataDir(), "join.token")) // or the join says so
	return strings.TrimSpace(string(text))
}

// live returns a replica that is running, if any is.
func (c *Cluster) live() *Server {
	if i := slices.IndexFunc(c.Replicas, func(s *Server) bool { return s.cmd != nil && s.Client != nil }); i >= 0 {
		return c.Replicas[i]
	}
	return nil
}

// Describe returns a host as the API has it.
func (c *Cluster) Describe(name string) (api.Host, error) {
	all, err := c.live().Client.Hosts(context.Background())
	if i := slices.IndexFunc(all, func(h api.Host) bool { return h.ID == name }); i >= 0 {
		return all[i], nil
	}
	return api.Host{}, cmp.Or(err, fmt.Errorf("%s has not joined", name))
}

// Logs has every daemon's.
func (c *Cluster) Logs() (all string) {
	for i, s := range c.Replicas {
		all += fmt.Sprintf("--- replica %d:\n%s", i, s.Log())
	}
	for _, h := range c.Hosts {
		all += fmt.Sprintf("--- %s:\n%s", h.Name, h.Log())
	}
	return all
}

// Close empties every account, stops every daemon, and reports whatever they left behind.
func (c *Cluster) Close() (err error) {
	if s := c.live(); s != nil {
		err = s.emptyAll()
	}
	for _, h := range c.Hosts {
		err = errors.Join(err, h.close())
	}
	for _, s := range c.Replicas {
		s.Client = nil
		err = errors.Join(err, s.Close())
	}
	if c.listener != nil {
		_ = c.listener.Close()
	}
	if c.bridge != nil {
		err = errors.Join(err, netlink.LinkDel(c.bridge))
	}
	subnets <- c.subnet
	return err
}
