package mcp

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/mayfly-vm/mayfly/api"
)

const egressSyntax = `All that the sandbox may reach. "example.com" is that name on ports 80 and 443; "example.com:5432" is another port; "*.example.com" is its subdomains; ` +
	`"192.0.2.0/24" is addresses; "@none" is nothing; "*" is the whole Internet`

func (s *server) addNetworkTools() {
	if !s.LockEgress {
		add(s, tool{
			name: "set_egress", title: "Set egress rules", destructive: true, idempotent: true,
			description: "Replace all of a sandbox's egress rules, which are enforced outside it. Connections that the new rules do not allow are cut at once. " +
				"Private addresses and the user's machine stay out of reach.",
			refine: func(p map[string]*jsonschema.Schema) { p["egress"].Description = egressSyntax },
		}, (*call).setEgress)
	}
	add(s, tool{
		name: "get_egress", title: "See egress rules and denials", readOnly: true,
		description: "Get a sandbox's egress rules, and the destinations that it was denied and allowed, latest first. " +
			"Look here when a download or a lookup fails: a name that no rule allows seems not to exist.",
	}, (*call).getEgress)
	add(s, tool{
		name: "get_url", title: "Get a port's URL",
		description: "Get a URL at which the user's browser reaches an HTTP server in a sandbox. The server may listen on localhost; start it with run_command and background. " +
			"The URL has a token that lasts an hour, and anyone who has it can use it. The port is not checked: to test the server, run curl in the sandbox.",
	}, (*call).getURL)
}

// checkRules refuses an empty list, which to a model means nothing, and to the API may mean everything.
func (o *Options) checkRules(rules []string) error {
	switch {
	case o.LockEgress:
		return errors.New("the user has fixed the egress rules, and only they can change them")
	case len(rules) == 0:
		return errors.New(`egress is empty; give ["@none"] to allow nothing, or ["*"] to allow the whole Internet`)
	}
	return nil
}

type ruleList struct {
	Egress       []string `json:"egress" jsonschema:"What it may reach"`
	OmittedRules int      `json:"omitted_rules,omitempty"`
}

func listRules(rules []string) (out ruleList) {
	if len(rules) == 0 {
		rules = []string{api.EgressAll}
	}
	out.Egress, out.OmittedRules = fit(rules)
	return out
}

type egressInput struct {
	target
	Egress []string `json:"egress"`
}

func (c *call) setEgress(ctx context.Context, in egressInput) (ruleList, error) {
	if err := c.checkRules(in.Egress); err != nil {
		return ruleList{}, err
	}
	set, err := c.Client.SetEgress(ctx, in.SandboxID, in.Egress)
	return listRules(set.Egress), err
}

type contact struct {
	Host     string `json:"host"`
	Port     int    `json:"port,omitempty"`
	Protocol string `json:"protocol" jsonschema:"dns is a lookup of the name"`
	Count    int64  `json:"count"`
	Reason   string `json:"reason,omitempty" jsonschema:"no_rule; not_public, which no rule can allow; or quota, if it has used up its bandwidth"`
}

type egressReport struct {
	ruleList
	Locked     bool      `json:"locked" jsonschema:"Only the user can change the rules"`
	Denied     []contact `json:"denied"`
	Allowed    []contact `json:"allowed"`
	Incomplete bool      `json:"incomplete,omitempty" jsonschema:"There were more destinations than these"`
}

func (c *call) getEgress(ctx context.Context, in target) (egressReport, error) {
	rules, err := c.Client.Egress(ctx, in.SandboxID)
	if err != nil {
		return egressReport{}, err
	}
	log, err := c.Client.EgressLog(ctx, in.SandboxID)
	slices.SortStableFunc(log.Entries, func(a, b api.Contact) int { return b.LastAt.Compare(a.LastAt.Time) })
	byOutcome := map[bool][]contact{}
	for _, e := range log.Entries {
		byOutcome[e.Allowed] = append(byOutcome[e.Allowed], contact{e.Host, e.Port, e.Protocol, e.Count, e.Reason})
	}
	denied, moreDenied := fit(byOutcome[false])
	allowed, moreAllowed := fit(byOutcome[true])
	return egressReport{listRules(rules.Egress), c.LockEgress, denied, allowed, log.Incomplete || moreDenied+moreAllowed > 0}, err
}

type urlInput struct {
	target
	Port int `json:"port" jsonschema:"The port in the sandbox"`
}

type portURL struct {
	URL       string `json:"url"`
	ExpiresAt string `json:"expires_at,omitempty"`
}

func (c *call) getURL(ctx context.Context, in urlInput) (portURL, error) {
	if _, err := c.Client.Edit(ctx, in.SandboxID, api.EditRequest{IngressEnabled: new(true), IngressTokenRequired: new(true)}); err != nil {
		return portURL{}, err
	}
	made, err := c.Client.URL(ctx, in.SandboxID, api.URLRequest{Port: in.Port})
	out := portURL{URL: made.URL}
	if made.ExpiresAt != nil {
		out.ExpiresAt = made.ExpiresAt.UTC().Format(time.RFC3339)
	}
	return out, err
}
