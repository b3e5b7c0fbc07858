//go:build linux

package control

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// checkPort refuses the ports of SSH, the agent and VNC, as CreateOS does.
func checkPort(port int) error {
	switch {
	case port < 1 || port > 65535:
		return invalid("port must be between 1 and 65535")
	case port == 22 || (port >= 1023 && port <= 1029) || (port >= 5900 && port <= 5907):
		return api.Errorf(api.ReasonForbidden, "port %d is reserved, as are 22, 1023 to 1029 and 5900 to 5907; serve on another", port)
	}
	return nil
}

// A token is its expiry, sealed for one port of one sandbox.
func tokenScope(sb *store.Sandbox, port int) string {
	return fmt.Sprint("ingress ", sb.ID, " ", sb.IngressEpoch, " ", port)
}

// URL returns the URL of a sandbox's port, with a new token if it requires one.
func (c *Control) URL(ctx context.Context, owner, id string, request api.URLRequest) (api.URL, error) {
	sb, err := c.record(ctx, owner, id)
	if err := cmp.Or(err, checkPort(request.Port)); err != nil {
		return api.URL{}, err
	}
	most := int(api.MaxIngressTokenLife.Seconds())
	switch seconds := request.ExpiresInSeconds; {
	case seconds < 0 || seconds > most:
		return api.URL{}, invalid("expires_in_seconds must be between 1 and %d (30 days)", most)
	case sb.Status.Ended():
		return api.URL{}, wrongStatus(sb, api.StatusRunning)
	case !sb.Ingress:
		return api.URL{}, api.Errorf(api.ReasonConflict, "sandbox %s has ingress off; turn it on with `mayfly sandbox edit %[1]s --ingress on`, or ingress_enabled", id)
	case seconds != 0 && !sb.IngressTokenRequired:
		return api.URL{}, api.Errorf(api.ReasonConflict, "sandbox %s does not require tokens, so its URLs cannot expire; edit it to require them", id)
	}
	made := api.URL{URL: strings.Replace(c.networking.URLOf(id), "<port>", fmt.Sprint(request.Port), 1)}
	if sb.IngressTokenRequired {
		expiry := time.Now().Add(cmp.Or(time.Duration(request.ExpiresInSeconds)*time.Second, api.DefaultIngressTokenLife))
		sealed := c.secrets.Seal(tokenScope(sb, request.Port), binary.BigEndian.AppendUint64(nil, uint64(expiry.UnixMilli())))
		made.Token, made.ExpiresAt = base64.RawURLEncoding.EncodeToString(sealed), &api.Time{Time: expiry}
		made.URL += "/?" + api.IngressTokenParameter + "=" + made.Token
	}
	return made, nil
}

func (c *Control) goodToken(scope string, tokens []string) (string, time.Time) {
	for _, token := range tokens {
		sealed, malformed := base64.RawURLEncoding.DecodeString(token)
		if plain, err := c.secrets.Open(scope, sealed); err == nil && malformed == nil {
			if expiry := time.UnixMilli(int64(binary.BigEndian.Uint64(plain))); time.Now().Before(expiry) {
				return token, expiry
			}
		}
	}
	return "", time.Time{}
}

// editIngress reports whether it has made the URLs stricter.
func editIngress(sb *store.Sandbox, enabled, tokenRequired *bool) (stricter bool) {
	was, neededToken := sb.Ingress, sb.IngressTokenRequired
	override(&sb.Ingress, enabled)
	override(&sb.IngressTokenRequired, tokenRequired)
	if was && !sb.Ingress {
		sb.IngressEpoch++
	}
	return was && (!sb.Ingress || (sb.IngressTokenRequired && !neededToken))
}
