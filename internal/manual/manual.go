// Package manual serves Mayfly's documentation: the pages of docs as they are, an index and a
// single file of them for models, and a reference that is made from the API's description.
package manual

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	htmltemplate "html/template"
	"io/fs"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"text/template"

	"github.com/danielgtaylor/huma/v2"

	"github.com/mayfly-vm/mayfly"
)

const (
	readme        = "README.md"
	referencePage = "docs/reference.md"
	// Browsers would offer to save text/markdown.
	typeText = "text/plain; charset=utf-8"
	typeHTML = "text/html; charset=utf-8"
)

var (
	//go:embed reference.html
	referenceHTML string
	//go:embed reference.md.tmpl
	referenceText string
)

// Mount adds the documentation's routes, which need no key. operations are those of described, in
// the order to show them.
func Mount(mux *http.ServeMux, described *huma.OpenAPI, operations []*huma.Operation) {
	serve := func(path, contentType string, content func() ([]byte, error)) {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
			body, err := content()
			if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			w.Header().Set("Content-Type", contentType)
			w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'")
			_, _ = w.Write(body)
		})
	}
	serve("/docs", typeHTML, sync.OnceValues(func() ([]byte, error) {
		var page bytes.Buffer
		err := htmltemplate.Must(htmltemplate.New("").Parse(referenceHTML)).Execute(&page, describe(described, operations))
		return page.Bytes(), err
	}))
	reference := sync.OnceValues(func() ([]byte, error) {
		var page bytes.Buffer
		cell := template.FuncMap{"cell": strings.NewReplacer("|", `\|`).Replace}
		err := template.Must(template.New("").Funcs(cell).Parse(referenceText)).Execute(&page, describe(described, operations))
		return page.Bytes(), err
	})
	read := func(name string) ([]byte, error) {
		if name == referencePage {
			return reference()
		}
		return mayfly.Manual.ReadFile(name)
	}
	names, _ := fs.Glob(mayfly.Manual, "docs/*.md") // the pattern is valid
	for _, name := range append(names, readme, referencePage) {
		serve("/"+name, typeText, func() ([]byte, error) { return read(name) })
	}
	for _, dir := range []string{"examples/python", "examples/typescript"} {
		programs, _ := fs.Glob(mayfly.Manual, dir+"/*")
		serve("/"+dir, typeText, func() ([]byte, error) { return joined(programs, read) })
	}
	serve("/llms.txt", typeText, func() ([]byte, error) { return index(), nil })
	serve("/llms-full.txt", typeText, sync.OnceValues(func() ([]byte, error) {
		var listed []string
		_, pages := contents()
		for _, p := range pages {
			listed = append(listed, p.name)
		}
		return joined(listed, read)
	}))
}

// page is a row of the README's table of pages.
type page struct{ title, name, topic string }

var pageRow = regexp.MustCompile(`(?m)^\| \[(.+)\]\((docs/[\w-]+\.md)\) \| (.+) \|$`)

// contents returns the README's first paragraph, and every page.
func contents() (summary string, pages []page) {
	text, _ := mayfly.Manual.ReadFile(readme) // it is embedded
	pages = []page{{"Overview", readme, "Installing, the main limits, and speed"}}
	for _, row := range pageRow.FindAllStringSubmatch(string(text), -1) {
		pages = append(pages, page{row[1], row[2], row[3]})
	}
	summary = strings.Join(strings.Fields(strings.SplitN(string(text), "\n\n", 3)[1]), " ")
	return summary, append(pages, page{"API reference", referencePage, "Every route, field and error"})
}

// index follows the llms.txt convention: a title, a summary, and a list of links.
func index() []byte {
	summary, pages := contents()
	text := fmt.Appendf(nil, "# Mayfly\n\n> %s\n\n## Manual\n\n", summary)
	for _, p := range pages {
		text = fmt.Appendf(text, "- [%s](/%s): %s\n", p.title, p.name, p.topic)
	}
	return append(text, `
## Optional

- [The whole manual](/llms-full.txt): All of those pages in one file
- [OpenAPI](/openapi.json): The API, for tools
- [Python examples](/examples/python): A harness, forks, a locked-down agent, a private network
- [TypeScript examples](/examples/typescript): The same
`...)
}

// joined puts files end to end, each under its path.
func joined(names []string, read func(name string) ([]byte, error)) (all []byte, err error) {
	for _, name := range names {
		text, readErr := read(name)
		all, err = fmt.Appendf(all, "<!-- /%s -->\n\n%s\n", name, text), cmp.Or(err, readErr)
	}
	return all, err
}
