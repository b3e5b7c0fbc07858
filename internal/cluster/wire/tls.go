package wire

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"net"
	"sync"
	"time"

	"github.com/libp2p/go-yamux/v5"
)

const (
	// protocolName changes with anything here that an older peer would misread.
	protocolName = "mayfly/1"
	// DialTimeout bounds a connection and its handshake.
	DialTimeout = 5 * time.Second
)

// Identity is one side's key. Each side knows the other's from the join and accepts no other, so
// there is no authority, and nothing expires.
type Identity struct {
	Public      ed25519.PublicKey
	certificate tls.Certificate
}

// NewIdentity makes that of a seed, which has 32 bytes.
func NewIdentity(seed []byte) (Identity, error) {
	if len(seed) != ed25519.SeedSize {
		return Identity{}, errors.New("the key is damaged")
	}
	key := ed25519.NewKeyFromSeed(seed)
	blank := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(rand.Reader, blank, blank, key.Public(), key)
	return Identity{key.Public().(ed25519.PublicKey), tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}}, err
}

func (id Identity) config(peer ed25519.PublicKey) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{id.certificate}, NextProtos: []string{protocolName}, SessionTicketsDisabled: true,
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true, // of chains and names; the key is checked here
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !peer.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("it does not have the key that it joined with")
			}
			return nil
		},
	}
}

// Dial connects to the host that has a key. The connection ends if that is silent for about patience.
func (id Identity) Dial(ctx context.Context, address string, host ed25519.PublicKey, patience time.Duration) (*Conn, error) {
	conn, err := (&tls.Dialer{NetDialer: &net.Dialer{Timeout: DialTimeout}, Config: id.config(host)}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrNotSent, err)
	}
	c, err := open(conn, patience, yamux.Client)
	if err == nil {
		go c.hearSignals()
	}
	return c, err
}

// Serve answers the replicas, which all have one key, until ctx ends. It returns when no call is in progress.
func (id Identity) Serve(ctx context.Context, listener net.Listener, replicas ed25519.PublicKey, patience time.Duration, handle Handler) {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var conns sync.WaitGroup
	defer conns.Wait()
	for config := id.config(replicas); ctx.Err() == nil; {
		plain, err := listener.Accept()
		if err != nil {
			time.Sleep(10 * time.Millisecond) // the daemon may be out of descriptors
			continue
		}
		conns.Go(func() {
			defer plain.Close()
			bounded, cancel := context.WithTimeout(ctx, DialTimeout)
			defer cancel()
			if conn := tls.Server(plain, config); conn.HandshakeContext(bounded) == nil {
				if c, err := open(conn, patience, yamux.Server); err == nil {
					c.serve(ctx, handle)
				}
			}
		})
	}
}
