package client

import (
	"errors"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
)

// ssh may put either name into a ProxyCommand, so they hold nothing that a shell would read.
var (
	sshHost = regexp.MustCompile(`^\w[\w.-]{0,252}$`)
	sshUser = regexp.MustCompile(`^\w[\w.@-]{0,254}$`)
)

// sshArguments are those with which ssh runs the relay at an ssh:// URL.
func sshArguments(u *url.URL) ([]string, error) {
	// What a host's settings do for a login would get in the way here, or lend it more than it needs.
	args := []string{"-T", "-a", "-x", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none", "-o", "PermitLocalCommand=no", "-o", "ConnectTimeout=30"}
	if (u.Path != "" && u.Path != "/") || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("an ssh URL has no path or query; it should look like ssh://[USER@]HOST[:PORT]")
	}
	if _, has := u.User.Password(); has {
		return nil, errors.New("an ssh URL cannot have a password; use a key, or let ssh ask")
	}
	if u.User != nil {
		if !sshUser.MatchString(u.User.Username()) {
			return nil, errors.New("an ssh URL's user is up to 255 letters, digits and _ . @ -, and begins with none of . @ -")
		}
		args = append(args, "-l", u.User.Username())
	}
	if u.Port() != "" {
		if port, err := strconv.ParseUint(u.Port(), 10, 16); err != nil || port == 0 {
			return nil, errors.New("an ssh URL's port is from 1 to 65535")
		}
		args = append(args, "-p", u.Port())
	}
	if address, err := netip.ParseAddr(u.Hostname()); (err != nil || address.Zone() != "") && !sshHost.MatchString(u.Hostname()) {
		return nil, errors.New("an ssh URL's host is an IP address, or up to 253 letters, digits and _ . -, and begins with neither . nor -")
	}
	return append(args, "--", u.Hostname(), "mayfly", "relay"), nil
}
