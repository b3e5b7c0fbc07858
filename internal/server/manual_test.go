//go:build linux

package server

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
)

func text(t *testing.T, path, contentType string) string {
	t.Helper()
	answer := fetch(path)
	if answer.Code != http.StatusOK || !strings.HasPrefix(answer.Header().Get("Content-Type"), contentType) {
		t.Fatalf("%s: %d %s: %.300s", path, answer.Code, answer.Header().Get("Content-Type"), answer.Body)
	}
	return answer.Body.String()
}

func has(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s lacks %.200q", what, want)
	}
}

func TestModelsAreGivenEveryPage(t *testing.T) {
	index, whole := text(t, "/llms.txt", "text/plain"), text(t, "/llms-full.txt", "text/plain")
	has(t, "llms.txt", index, "# Mayfly\n\n> Mayfly is a self-hosted service")
	for _, link := range regexp.MustCompile(`\]\((.+?)\)`).FindAllStringSubmatch(index, -1) {
		text(t, link[1], "")
	}
	has(t, "the examples", text(t, "/examples/python", "text/plain"), "from mayfly_sandbox import")
	repository := os.DirFS("../..")
	names, _ := fs.Glob(repository, "docs/*.md")
	for _, name := range append(names, "README.md") {
		page, err := fs.ReadFile(repository, name)
		if err != nil || text(t, "/"+name, "text/plain") != string(page) {
			t.Errorf("%s is not served as it is written (%v)", name, err)
		}
		has(t, "llms.txt, which has the pages of the README's table,", index, "](/"+name+"): ")
		has(t, "llms-full.txt", whole, string(page))
	}
	has(t, "llms-full.txt", whole, text(t, "/docs/reference.md", "text/plain"))
}

func TestTheReferenceHasEveryRouteAndError(t *testing.T) {
	page, plain, guide := text(t, "/docs", "text/html"), text(t, "/docs/reference.md", "text/plain"), text(t, "/docs/api.md", "text/plain")
	var described struct {
		Paths map[string]map[string]struct{ OperationID string }
	}
	if err := json.Unmarshal([]byte(text(t, "/openapi.json", "application/")), &described); err != nil {
		t.Fatal(err)
	}
	for path, methods := range described.Paths {
		for method, op := range methods {
			has(t, "the page", page, `<section id="`+op.OperationID+`">`)
			has(t, "reference.md", plain, "### "+strings.ToUpper(method)+" "+path+"\n")
		}
	}
	for _, reason := range api.Reasons() {
		if !regexp.MustCompile(fmt.Sprintf(`\| %d \| .%s. \| \w`, reason.HTTPStatus(), reason)).MatchString(plain) {
			t.Errorf("the reference does not explain %s", reason)
		}
		has(t, "api.md", guide, "`"+string(reason)+"`")
	}
	for _, row := range []string{
		"| `cmd` * | string | A path, or a name to find on PATH |", "Body: JSON, up to 16 MiB.", "| `error` * | CodeError or null |",
		"| `grace_ms` (query) | integer | Between SIGTERM and SIGKILL. At most 60,000. 1000 if absent |", "| `presets` * | map of list of string |",
	} {
		has(t, "reference.md", plain, row)
	}
	has(t, "the page", page, "in place of &lt;port&gt;")
	if strings.Contains(plain, "egress_rules") {
		t.Error("the reference offers a field that is only there to be refused")
	}
}

func TestTheReferenceNeedsNothingElse(t *testing.T) {
	page := text(t, "/docs", "text/html")
	if loads := regexp.MustCompile(`<script|\bsrc=|@import|url\(`).FindString(page); loads != "" {
		t.Errorf("the page has %s", loads)
	}
	for _, link := range regexp.MustCompile(`href="(.*?)"`).FindAllStringSubmatch(page, -1) {
		if id, within := strings.CutPrefix(link[1], "#"); within {
			has(t, "the page", page, ` id="`+id+`"`)
		} else if link[1] != "data:," {
			text(t, "/"+link[1], "")
		}
	}
}
