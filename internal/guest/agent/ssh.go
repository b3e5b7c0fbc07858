//go:build linux

package agent

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/guest/sshd"
)

// SSHHelper is the argument with which this program serves one SSH connection.
const SSHHelper = "sshd"

// ssh joins a call to a helper. Whatever that has started outlives it, as under any sshd.
func (a *agent) ssh(call *protocol.Call) (protocol.Reply, error) {
	config := sshd.Config{Keys: call.Request.SSHKeys, Env: a.environment()}
	a.mu.Lock()
	if a.hostKey == nil {
		a.hostKey = make([]byte, ed25519.SeedSize)
		_, _ = rand.Read(a.hostKey) // it never fails
	}
	config.HostKey = a.hostKey
	a.mu.Unlock()

	p, err := a.startHelper(SSHHelper)
	if err != nil {
		return protocol.Reply{}, fmt.Errorf("start the SSH server: %w", err)
	}
	defer a.retire(p)
	if err := json.NewEncoder(p.stdin).Encode(config); err != nil {
		return protocol.Reply{}, fmt.Errorf("start the SSH server: %w", err)
	}
	if err := call.Begin(); err != nil {
		return protocol.Reply{}, err
	}
	go func() {
		_, _ = io.Copy(patientWriter{call, p.stdin}, call.DataReader())
		_ = p.stdin.Close()
	}()
	_, err = io.CopyBuffer(call.DataWriter(), struct{ io.Reader }{p.stdout}, make([]byte, protocol.ChunkSize))
	return protocol.Reply{}, err
}

// retire lets go of a helper, which ends when its input does.
func (a *agent) retire(p *process) {
	p.closeFiles()
	go func() {
		<-p.status
		a.cgroups.release(p.group)
	}()
}
