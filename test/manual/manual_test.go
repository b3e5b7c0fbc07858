//go:build linux

// Package manual checks that what the manual, the help and the messages name exists.
package manual

import (
	"encoding/json"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var repository = os.DirFS("../..")

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := fs.ReadFile(repository, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// texts returns, by name, the files that match any of the patterns.
func texts(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, pattern := range patterns {
		names, _ := fs.Glob(repository, pattern)
		if len(names) == 0 {
			t.Fatalf("no file matches %s", pattern)
		}
		for _, name := range names {
			all[name] = read(t, name)
		}
	}
	return all
}

func pages(t *testing.T) map[string]string {
	return texts(t, "README.md", "docs/*.md", "sdk/*/README.md", "examples/*/README.md", "plugin/skills/*/SKILL.md")
}

// matches returns the first group of each match.
func matches(pattern, text string) (all []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	return all
}

var (
	fenced      = regexp.MustCompile("(?ms)^```.*?^```$")
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors are as GitHub makes them.
func anchors(page string) (all []string) {
	for _, heading := range matches(`(?m)^#+ (.+)$`, fenced.ReplaceAllString(page, "")) {
		all = append(all, strings.ReplaceAll(strings.ToLower(punctuation.ReplaceAllString(heading, "")), " ", "-"))
	}
	return all
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for name, page := range pages(t) {
		for _, link := range matches(`\]\(([^):]+)\)`, fenced.ReplaceAllString(page, "")) {
			file, anchor, _ := strings.Cut(link, "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			if _, err := fs.Stat(repository, target); err != nil {
				t.Errorf("%s links to %s, which does not exist", name, link)
			} else if anchor != "" && !slices.Contains(anchors(read(t, target)), anchor) {
				t.Errorf("%s links to %s, which has no such heading", name, link)
			}
		}
	}
}

func TestEveryRouteInTheManualExists(t *testing.T) {
	var described struct{ Paths map[string]any }
	if err := json.Unmarshal([]byte(read(t, "api/openapi.json")), &described); err != nil {
		t.Fatal(err)
	}
	parameter, routes := regexp.MustCompile(`\{.*?\}`), map[string]bool{}
	for route := range described.Paths {
		routes[parameter.ReplaceAllString(route, "{}")] = true
	}
	for name, page := range pages(t) {
		if name == "docs/eqvps.md" { // its S is another API's
			continue
		}
		for _, route := range matches("`(?:[A-Z]+ )?((?:S|/v1)/[^`?…]+)", page) {
			if full := strings.Replace(route, "S/", "/v1/sandboxes/{}/", 1); !routes[parameter.ReplaceAllString(full, "{}")] {
				t.Errorf("%s names the route %s, which does not exist", name, route)
			}
		}
	}
}
