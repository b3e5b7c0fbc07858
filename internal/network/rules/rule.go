// Package rules says what egress rules mean, and where no rule can lead.
package rules

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"

	"github.com/mayfly-vm/mayfly/api"
)

const maxNameBytes = 253

// hostName has underscores, as service records do. Its last label is not a number.
var hostName = regexp.MustCompile(`^([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z_][a-z0-9_-]{0,62}$`)

// IsName reports whether text is a host's name as rules have it: in lower case, with no final dot.
func IsName(text string) bool { return len(text) <= maxNameBytes && hostName.MatchString(text) }

// The ports on which a name rule is checked against what a connection says it is for.
const (
	HTTPPort = 80
	TLSPort  = 443
)

// rule allows a range of addresses, or a pattern of names.
type rule struct {
	prefix  netip.Prefix
	pattern string
	// port is zero for any. Without hasPort, a name has the two of the web.
	port    uint16
	hasPort bool
}

func (r rule) String() string {
	text := r.pattern
	if r.prefix.IsSingleIP() {
		text = r.prefix.Addr().String()
	} else if r.prefix.IsValid() {
		text = r.prefix.String()
	}
	if r.hasPort {
		text += ":" + strconv.Itoa(int(r.port))
	}
	return text
}

var mistakenWords = map[string]string{"all": api.EgressAll, "any": api.EgressAll, "none": api.EgressNone}

func parse(text string) (r rule, _ error) {
	if len(text) > api.MaxEgressRuleBytes {
		return r, fmt.Errorf("it is over the limit of %d bytes", api.MaxEgressRuleBytes)
	}
	host, port, hasPort := strings.Cut(text, ":")
	if strings.Contains(port, ":") {
		return r, errors.New("sandboxes have no IPv6")
	}
	if r.hasPort = hasPort; hasPort {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil {
			return r, errors.New("its port must be one number from 0 (any) to 65535")
		}
		r.port = uint16(number)
	}
	if address, err := netip.ParseAddr(host); err == nil {
		r.prefix = netip.PrefixFrom(address, address.BitLen())
		return r, nil
	}
	if prefix, err := netip.ParsePrefix(host); err == nil {
		r.prefix = prefix.Masked()
		return r, nil
	}
	r.pattern = strings.TrimSuffix(lowerASCII(host), ".")
	name, found := strings.CutPrefix(r.pattern, "**.")
	if !found {
		name = strings.TrimPrefix(name, "*.")
	}
	switch {
	case !hasPort && mistakenWords[r.pattern] != "":
		return r, fmt.Errorf("use %q, or add a port for a host of that name", mistakenWords[r.pattern])
	case IsName(name):
		return r, nil
	case strings.ContainsAny(text, ", \t\n"):
		return r, errors.New("give each rule by itself")
	case strings.Contains(name, "*"):
		return r, errors.New("a wildcard is *. or **. before a domain")
	}
	return r, errors.New("give a name, an IPv4 address or a CIDR range, and :port if you like")
}

// lowerASCII leaves alone the letters of other scripts, some of which fold into ASCII.
func lowerASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, text)
}

// Canonical puts a name that a guest has given in the form of IsName, if it has one.
func Canonical(name string) (string, bool) {
	name = strings.TrimSuffix(lowerASCII(name), ".")
	return name, IsName(name)
}

var schemePorts = map[string]string{
	"http": "80", "ws": "80", "https": "443", "wss": "443", "git+https": "443", "ssh": "22", "git+ssh": "22", "git": "9418",
	"postgres": "5432", "postgresql": "5432", "mysql": "3306", "redis": "6379", "rediss": "6379", "mongodb": "27017",
}

var (
	scpAddress = regexp.MustCompile(`^[\w.-]+@[^:/@]+:\D`)
	// An address with a mask that did not parse is a mistaken range, and no path.
	numbers = regexp.MustCompile(`^[\d.]+/[\d.:-]*$`)
	secrets = regexp.MustCompile(`[^/]+@|\?.*`)
)

// meant returns the rule for a URL, or for a name in another script.
func meant(text string) (string, bool) {
	switch {
	case numbers.MatchString(text):
		return "", false
	case strings.HasPrefix(text, "."): // as proxies spell it
		text = "//**" + text
	case scpAddress.MatchString(text):
		text = "ssh://" + text[:strings.Index(text, ":")]
	case !strings.Contains(text, "://"):
		text = "//" + text
	}
	u, err := url.Parse(text)
	if err != nil {
		return "", false
	}
	host, err := idna.Punycode.ToASCII(strings.ToLower(u.Hostname()))
	if port := u.Port(); port != "" {
		host += ":" + port
	} else if port, known := schemePorts[u.Scheme]; known {
		host += ":" + port
	}
	r, parseErr := parse(host)
	return r.String(), err == nil && parseErr == nil
}

func refusal(text string, cause error) error {
	// A pasted URL may have a password.
	shown := secrets.ReplaceAllStringFunc(text, func(part string) string {
		if part[0] == '?' {
			return "?..."
		}
		return "...@"
	})
	if better, ok := meant(text); ok {
		return api.Errorf(api.ReasonInvalid, "egress rule %.100q is not valid; use %q", shown, better)
	}
	return api.Errorf(api.ReasonInvalid, "egress rule %.100q is not valid: %v", shown, cause)
}

// Normalize checks rules, and returns them in their usual spelling, each once, with
// presets expanded. presets is called only if one is named.
func Normalize(given []string, presets func() (Presets, error)) ([]string, error) {
	if len(given) > api.MaxEgressRules {
		return nil, tooMany(len(given))
	}
	all, seen := make([]string, 0, len(given)), make(map[string]bool, len(given))
	for _, text := range given {
		if text = strings.TrimSpace(text); seen[text] {
			continue
		}
		expanded, err := expand(text, presets)
		if err != nil {
			return nil, err
		}
		for _, one := range expanded {
			if !seen[one] {
				all, seen[one] = append(all, one), true
			}
		}
		seen[text] = true
	}
	if len(all) > api.MaxEgressRules {
		return nil, tooMany(len(all))
	}
	if len(all) > 1 && slices.Contains(all, api.EgressNone) {
		return nil, api.Errorf(api.ReasonInvalid, "egress rule %q denies all, so it cannot go with others; leave it out, since they deny the rest", api.EgressNone)
	}
	return all, nil
}

func tooMany(count int) error {
	return api.Errorf(api.ReasonInvalid, "there are %d egress rules; the limit is %d, so use wildcards or ranges", count, api.MaxEgressRules)
}

func expand(text string, presets func() (Presets, error)) ([]string, error) {
	switch {
	case text == api.EgressNone || text == api.EgressAll:
		return []string{text}, nil
	case strings.HasPrefix(text, "@"):
		known, err := presets()
		if err != nil {
			return nil, err
		}
		return known.find(text)
	}
	r, err := parse(text)
	if err != nil {
		return nil, refusal(text, err)
	}
	return []string{r.String()}, nil
}
