//go:build linux

package node

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/bucket"
	"github.com/mayfly-vm/mayfly/internal/cluster/wire"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/secret"
)

// A join is one request to any replica. It and its answer are sealed with the token, which is never
// sent. So each side knows that the other has that, whatever proxies lie between.
const (
	JoinPath = "/cluster/join"
	// JoinContext is what a request is sealed for. Its answer is sealed for the request's Nonce.
	JoinContext = "join"
	// MaxJoinBytes bounds either.
	MaxJoinBytes = 64 << 10
	joinTimeout  = 30 * time.Second
)

// Files in the data directory.
const (
	// MembershipFile is there once the directory is a host's.
	MembershipFile = "cluster.json"
	keyFile        = "host.key"
	leaseFile      = "lease"
)

// Application asks for a place in a cluster.
type Application struct {
	Name, Nonce string
	Address     netip.AddrPort
	PublicKey   []byte
	// At keeps one that was overheard from being used later.
	At time.Time
}

// Membership is the answer, and what a host keeps of its cluster.
type Membership struct {
	Name       string
	Address    netip.AddrPort
	ReplicaKey []byte
	// Subnet is this host's part of Cluster, which has every sandbox's address.
	Cluster, Subnet netip.Prefix
	Bucket          bucket.Config
	// Timeout is how long a silent host has before it is given up on.
	Timeout time.Duration
	// Epoch is that of the VMs that the host has.
	Epoch int64
}

// TokenBox seals a join.
func TokenBox(token string) *secret.Box { return secret.FromText(token, "mayfly join") }

// Identity returns the key of the host that has a data directory.
func Identity(dataDir string) (wire.Identity, error) {
	seed, err := fsutil.ReadOrCreate(filepath.Join(dataDir, keyFile), secret.NewKey)
	if err != nil {
		return wire.Identity{}, err
	}
	return wire.NewIdentity(seed)
}

// Joined returns the membership that a data directory has, or nil.
func Joined(dataDir string) (*Membership, error) {
	text, err := os.ReadFile(filepath.Join(dataDir, MembershipFile))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	m := new(Membership)
	return m, cmp.Or(err, json.Unmarshal(text, m))
}

// Save keeps it.
func (m *Membership) Save(dataDir string) error {
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return fsutil.WriteFile(filepath.Join(dataDir, MembershipFile), text)
}

// Join applies once to the cluster at a URL. If the application's address is unspecified, it is that
// from which this machine reaches the URL. A failure that may pass has api.ReasonUnavailable.
func Join(ctx context.Context, url, token string, application Application) (*Membership, error) {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	if application.Address.Addr().IsUnspecified() {
		own, err := ownAddress(ctx, url)
		if err != nil {
			return nil, err
		}
		application.Address = netip.AddrPortFrom(own, application.Address.Port())
	}
	application.Nonce, application.At = rand.Text(), time.Now()
	text, _ := json.Marshal(application) // plain data always encodes
	box := TokenBox(token)
	status, answer, err := exchange(ctx, http.MethodPost, url+JoinPath, box.Seal(JoinContext, text))
	if err != nil {
		return nil, err
	}
	m := new(Membership)
	switch plain, sealErr := box.Open(application.Nonce, answer); {
	case status == http.StatusOK && sealErr == nil:
		return m, json.Unmarshal(plain, m)
	case status >= http.StatusInternalServerError:
		return nil, api.Errorf(api.ReasonUnavailable, "%s answers %d: %.300s", url, status, bytes.TrimSpace(answer))
	case status == http.StatusForbidden || status == http.StatusConflict:
		return nil, fmt.Errorf("%s refuses this host: %.500s", url, bytes.TrimSpace(answer))
	}
	return nil, fmt.Errorf("%s is not a cluster's server; give the URL of a `mayfly serve` that has --database", url)
}

func ownAddress(ctx context.Context, url string) (own netip.Addr, _ error) {
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		own = got.Conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	}})
	if _, _, err := exchange(ctx, http.MethodGet, url+"/healthz", nil); err != nil {
		return own, err
	}
	if !own.Is4() {
		return own, errors.New("this machine reaches the cluster over IPv6; give an IPv4 address with --advertise")
	}
	return own, nil
}

func exchange(ctx context.Context, method, url string, body []byte) (status int, answer []byte, _ error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err == nil {
		defer response.Body.Close()
		answer, err = io.ReadAll(io.LimitReader(response.Body, MaxJoinBytes))
	}
	if err != nil && strings.Contains(err.Error(), "x509:") {
		return 0, nil, fmt.Errorf("%w; SSL_CERT_FILE can name the certificate's authority", err)
	} else if err != nil {
		return 0, nil, api.Errorf(api.ReasonUnavailable, "%v", err)
	}
	return response.StatusCode, answer, nil
}
