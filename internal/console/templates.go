package console

import (
	"io"
	"regexp"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
)

// maxShownLogBytes is as much as a page can show without being slow.
const maxShownLogBytes = 256 << 10

func listTemplates(v *visit) error {
	all, err := v.api.Templates(v.ctx)
	if err != nil {
		return err
	}
	return v.render("templates", all)
}

var colour = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

func showTemplate(v *visit) (err error) {
	var page struct {
		api.Template
		Log string
		Cut bool
	}
	if page.Template, err = v.api.Template(v.ctx, v.r.PathValue("template")); err != nil {
		return err
	}
	if page.Log, err = v.api.TemplateLog(v.ctx, page.ID, 0); err != nil {
		return err
	}
	if page.Cut = len(page.Log) > maxShownLogBytes; page.Cut {
		_, page.Log, _ = strings.Cut(page.Log[len(page.Log)-maxShownLogBytes:], "\n")
	}
	page.Log = colour.ReplaceAllString(page.Log, "")
	return v.render("template", page)
}

func sendLog(v *visit) error {
	log, err := v.api.TemplateLog(v.ctx, v.r.PathValue("template"), 0)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(v.w, log) // it fails only if the visitor has gone
	return nil
}
