package api

// UpgradeProtocol is the Upgrade header of the shell, tunnel and ssh routes.
const UpgradeProtocol = "tcp-tunnel"

// ProcessIDHeader is on a shell's 101, and names it among the sandbox's processes.
const ProcessIDHeader = "X-Process-Id"

// A client's frames to a shell have one of these bytes, a big-endian 32-bit length, and a payload.
const (
	ShellInput  = 0 // what was typed
	ShellResize = 1 // rows and then columns, each in big-endian 16 bits
)

// ShellExit is the reason, as JSON, with which a shell's WebSocket closes.
type ShellExit struct {
	ExitCode *int   `json:"exit_code,omitempty"`
	Signal   string `json:"signal,omitempty"`
}

// SSHKeys are public keys, each as a line of authorized_keys.
type SSHKeys struct {
	Keys []string `json:"keys"`
}

// SSHKeyCount is how many keys a sandbox has.
type SSHKeyCount struct {
	Count int `json:"count"`
}
