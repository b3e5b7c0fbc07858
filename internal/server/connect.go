//go:build linux

package server

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/mayfly-vm/mayfly/api"
)

// webShell is the one operation that takes its key in the query, as a browser must send it.
const webShell = "shell-ws"

// ShellOptions say what a shell runs.
type ShellOptions struct {
	InSandbox
	Cmd  string   `query:"cmd" doc:"The user's login shell if absent"`
	Args []string `query:"arg,explode"`
	Env  []string `query:"env,explode" doc:"Each as KEY=VALUE"`
	Cwd  string   `query:"cwd"`
	User string   `query:"user"`
	Rows int      `query:"rows" minimum:"0" maximum:"65535"`
	Cols int      `query:"cols" minimum:"0" maximum:"65535"`
}

type webShellInput struct {
	ShellOptions
	Token string `query:"token" doc:"The API key, in place of its header"`
}

type tunnelInput struct {
	InSandbox
	Port int `path:"port" minimum:"1" maximum:"65535"`
}

type sshKeysInput struct {
	InSandbox
	Body api.SSHKeys
}

func (s *server) connectRoutes() {
	upgradeRoute(s, operation("shell", http.MethodPost, sandboxPath+"/shell", "Upgrade to a terminal: framed input, and raw output"), api.UpgradeProtocol,
		func(x *exchange, l *link, in *ShellOptions) error {
			_, err := s.shell(x, l, in)
			return err
		})
	upgradeRoute(s, operation(webShell, http.MethodGet, sandboxPath+"/shell-ws", "The same bytes in binary WebSocket messages"), webSocket,
		func(x *exchange, l *link, in *webShellInput) error {
			ended, err := s.shell(x, l, &in.ShellOptions)
			if err == nil {
				l.lastWords, err = json.Marshal(api.ShellExit{ExitCode: ended.ExitCode, Signal: ended.Signal})
			}
			return err
		})
	upgradeRoute(s, operation("tunnel", http.MethodPost, sandboxPath+"/tunnel/{port}", "Upgrade to a TCP connection to a port in the sandbox"), api.UpgradeProtocol,
		func(x *exchange, l *link, in *tunnelInput) error {
			return s.control.Tunnel(x.ctx, x.owner, in.ID, in.Port, l)
		})
	upgradeRoute(s, operation("ssh", http.MethodPost, sandboxPath+"/ssh", "Upgrade to the agent's SSH server"), api.UpgradeProtocol,
		func(x *exchange, l *link, in *InSandbox) error { return s.control.SSH(x.ctx, x.owner, in.ID, l) })
}

func (s *server) sshKeyRoutes() {
	route(s, operation("add-ssh-keys", http.MethodPost, sandboxPath+"/ssh-pubkeys", "Add public keys; with any, SSH needs one of them"),
		func(ctx context.Context, owner string, in *sshKeysInput) (api.SSHKeyCount, error) {
			count, err := s.control.AddSSHKeys(ctx, owner, in.ID, in.Body.Keys)
			return api.SSHKeyCount{Count: count}, err
		})
}

func (s *server) shell(x *exchange, l *link, in *ShellOptions) (api.Process, error) {
	request := api.ProcessRequest{
		Cmd: in.Cmd, Args: x.r.URL.Query()["arg"], Env: map[string]string{}, Cwd: in.Cwd, User: in.User, PTY: &api.TerminalSize{Rows: in.Rows, Cols: in.Cols},
	}
	for _, pair := range in.Env {
		key, value, ok := strings.Cut(pair, "=")
		if request.Env[key] = value; !ok {
			return api.Process{}, api.Errorf(api.ReasonInvalid, "give each env as KEY=VALUE")
		}
	}
	return s.control.Shell(x.ctx, x.owner, in.ID, request, l)
}

// upgradeRoute registers a handler that takes over the connection, once it opens its link.
func upgradeRoute[I any](s *server, op huma.Operation, protocol string, handle func(x *exchange, l *link, in *I) error) {
	op.DefaultStatus, op.Description = http.StatusSwitchingProtocols, "Send Connection: Upgrade, and Upgrade: "+protocol+"."
	rawRoute(s, op, nil, func(x *exchange, in *I) error {
		if !strings.EqualFold(x.r.Header.Get("Upgrade"), protocol) {
			return api.Errorf(api.ReasonInvalid, "this route needs the headers Connection: Upgrade and Upgrade: %s; a proxy on the way must pass them on", protocol)
		}
		l := newLink(x, protocol)
		err := handle(x, l, in)
		if l.close(err); !x.begun {
			return err
		}
		return nil
	})
}
