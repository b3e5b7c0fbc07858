//go:build linux

package firewall

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

// A packet must pass every table that hooks forwarding, so no rule of ours can undo
// another's drop. Docker and ufw both set the policy of iptables' FORWARD chain to DROP.
// Rules at the end of that chain take the policy's place, and leave the host's own rules
// in force.

const iptablesTimeout = 30 * time.Second

// iptablesInUse lists the programs for the kinds of iptables that have a FORWARD chain.
// Running the other kind would make it one.
func iptablesInUse() (programs []string) {
	find := func(names ...string) {
		for _, name := range names {
			for _, dir := range []string{"", "/usr/sbin/", "/sbin/"} {
				if path, err := exec.LookPath(dir + name); err == nil {
					programs = append(programs, path)
					return
				}
			}
		}
	}
	if slices.ContainsFunc(forwardChains(), isIPTables) {
		find("iptables-nft", "iptables")
	}
	if tables, _ := os.ReadFile("/proc/net/ip_tables_names"); strings.Contains(string(tables), "filter") {
		find("iptables-legacy", "iptables")
	}
	return programs
}

func forwardChains() []*nftables.Chain {
	chains, _ := new(nftables.Conn).ListChains()
	return slices.DeleteFunc(chains, func(c *nftables.Chain) bool {
		return c.Hooknum == nil || *c.Hooknum != *nftables.ChainHookForward ||
			(c.Table.Family != nftables.TableFamilyIPv4 && c.Table.Family != nftables.TableFamilyINet)
	})
}

func isIPTables(c *nftables.Chain) bool {
	return c.Table.Family == nftables.TableFamilyIPv4 && c.Table.Name == "filter" && c.Name == "FORWARD"
}

func iptables(program string, args ...string) ([]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), iptablesTimeout)
	defer cancel()
	out, err := exec.CommandContext(ctx, program, append([]string{"--wait"}, args...)...).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w: %.300s", program, strings.Join(args, " "), err, out)
	}
	return strings.Split(string(out), "\n"), nil
}

// passIPTables adds or removes the daemon's rules. They are harmless under any policy,
// and so are in place before one is set.
func (f Firewall) passIPTables(wanted bool) (failed error) {
	change := "-D"
	if wanted {
		change = "-A"
	}
	for _, program := range iptablesInUse() {
		present, err := iptables(program, "-S", "FORWARD")
		for _, direction := range []string{"-i", "-o"} {
			rule := []string{"FORWARD", direction, f.Links() + "+", "-j", "ACCEPT"}
			if err == nil && slices.Contains(present, "-A "+strings.Join(rule, " ")) != wanted {
				_, err = iptables(program, append([]string{change}, rule...)...)
			}
		}
		failed = cmp.Or(failed, err)
	}
	return failed
}

// Conflicts describes each of the host's own rules that is likely to stop sandboxes'
// traffic, with what to do about it.
func Conflicts() (found []string) {
	const all = LinkPrefix + "+"
	programs := iptablesInUse()
	for _, program := range programs {
		lines, _ := iptables(program, "-S")
		if slices.Contains(lines, "-A FORWARD -i "+all+" -j ACCEPT") || slices.Contains(lines, "-A ufw-user-forward -i "+all+" -j ACCEPT") {
			continue
		}
		for _, line := range lines {
			switch words := strings.Fields(line); {
			case len(words) < 4 || words[0] != "-A" || words[2] != "-j" || (words[3] != "DROP" && words[3] != "REJECT"):
			case words[1] == "ufw-reject-forward":
				found = append(found, "ufw rejects routed traffic; run: ufw route allow in on "+all)
			case words[1] == "FORWARD" || words[1] == "DOCKER-USER":
				found = append(found, fmt.Sprintf("iptables has the rule %q; run: %s -I FORWARD -i %s -j ACCEPT; %[2]s -I FORWARD -o %[3]s -j ACCEPT", line, program, all))
			}
		}
	}
	for _, c := range forwardChains() {
		switch {
		case c.Table.Name == "firewalld":
			if c.Name == "filter_FORWARD" && !mentionsLinks(c.Table) {
				found = append(found, "firewalld rejects forwarded traffic; run: firewall-cmd --permanent --zone=trusted --add-interface="+all+" && firewall-cmd --reload")
			}
		case c.Policy == nil || *c.Policy != nftables.ChainPolicyDrop || mentionsLinks(c.Table):
		case isIPTables(c):
			if len(programs) == 0 {
				found = append(found, "iptables' FORWARD chain drops by default, as with Docker or ufw; install iptables, and Mayfly will add the rules that it needs")
			}
		default:
			family := "ip"
			if c.Table.Family == nftables.TableFamilyINet {
				family = "inet"
			}
			found = append(found, fmt.Sprintf(`the nftables chain "%s %s %s" drops by default; add to it: iifname "%s*" accept; oifname "%[4]s*" accept`,
				family, c.Table.Name, c.Name, LinkPrefix))
		}
	}
	return found
}

// mentionsLinks reports whether any rule of a table's picks out sandboxes' veths.
func mentionsLinks(table *nftables.Table) bool {
	conn := new(nftables.Conn)
	chains, _ := conn.ListChainsOfTableFamily(table.Family)
	for _, c := range chains {
		if c.Table.Name != table.Name {
			continue
		}
		all, _ := conn.GetRules(table, c)
		for _, rule := range all {
			for _, e := range rule.Exprs {
				if test, ok := e.(*expr.Cmp); ok && string(test.Data) == LinkPrefix {
					return true
				}
			}
		}
	}
	return false
}
