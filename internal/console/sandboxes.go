package console

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

// tab is one of the ways to see a page.
type tab struct {
	Name, Link string
	Count      int
	Current    bool
}

type sandboxList struct {
	Stats     api.SandboxStats
	Tabs      []tab
	Show      string
	Search    string
	Sandboxes []api.Sandbox
	Older     string
}

func listSandboxes(v *visit) error {
	query := v.r.URL.Query()
	page := sandboxList{Show: cmp.Or(query.Get("show"), "live"), Search: strings.TrimSpace(query.Get("q"))}
	options := client.ListOptions{Before: query.Get("before"), Limit: pageSize + 1}
	if key, value, isLabel := strings.Cut(page.Search, "="); isLabel {
		options.Labels = map[string]string{key: value}
	} else if sb, err := v.byID(page.Search); err == nil {
		return v.redirect(Path + "sandboxes/" + sb.ID)
	} else {
		options.Name = page.Search
	}
	who, err := v.api.Whoami(v.ctx)
	if page.Stats = who.Stats; err != nil {
		return err
	}
	live := who.Stats.Running + who.Stats.Paused + who.Stats.Other
	for _, one := range []struct {
		name     string
		count    int
		statuses []api.Status
	}{
		{"live", live, slices.DeleteFunc(api.Statuses(), api.Status.Ended)},
		{"running", who.Stats.Running, []api.Status{api.StatusRunning}},
		{"paused", who.Stats.Paused, []api.Status{api.StatusPaused}},
		{"ended", who.Stats.Total - live, []api.Status{api.StatusDestroyed, api.StatusFailed}},
		{"all", who.Stats.Total, nil},
	} {
		link := url.Values{"show": {one.name}}
		if page.Search != "" {
			link.Set("q", page.Search)
		}
		if page.Tabs = append(page.Tabs, tab{one.name, "?" + link.Encode(), one.count, one.name == page.Show}); one.name == page.Show {
			options.Statuses = one.statuses
		}
	}
	if page.Sandboxes, err = v.api.List(v.ctx, options); err != nil {
		return err
	}
	if len(page.Sandboxes) > pageSize {
		page.Sandboxes, page.Older = page.Sandboxes[:pageSize], v.link("before", page.Sandboxes[pageSize-1].ID)
	}
	return v.render("sandboxes", page)
}

func (v *visit) byID(text string) (api.Sandbox, error) {
	if !strings.HasPrefix(text, "sb-") {
		return api.Sandbox{}, api.Errorf(api.ReasonNotFound, "not an id")
	}
	return v.api.Get(v.ctx, text)
}

// branch is a sandbox in a tree of forks.
type branch struct {
	api.Relative
	Current bool
	Forks   []*branch
}

func growTree(relatives []api.Relative, current string) (roots []*branch) {
	byID := map[string]*branch{}
	for _, one := range relatives {
		byID[one.ID] = &branch{Relative: one, Current: one.ID == current}
	}
	for _, one := range relatives {
		if parent := byID[one.ForkedFrom]; parent != nil {
			parent.Forks = append(parent.Forks, byID[one.ID])
		} else {
			roots = append(roots, byID[one.ID])
		}
	}
	return roots
}

type sandboxPage struct {
	api.Sandbox
	Plots  []linePlot
	Events []api.Event
	Older  string
	Forks  api.ForkTree
	Tree   []*branch
}

func showSandbox(v *visit) (err error) {
	var page sandboxPage
	if page.Sandbox, err = v.api.Get(v.ctx, v.r.PathValue("sandbox")); err != nil {
		return err
	}
	load, loadErr := v.api.LoadSeries(v.ctx, page.ID)
	events, eventsErr := v.api.Timeline(v.ctx, page.ID, client.Part{Cursor: v.r.FormValue("cursor"), Limit: pageSize})
	page.Forks, err = v.api.ForkTree(v.ctx, page.ID)
	if err := cmp.Or(loadErr, eventsErr, err); err != nil {
		return err
	}
	page.Plots, page.Events, page.Older = loadPlots(page.Sandbox, load.Points), events.Data, v.link("cursor", events.Next)
	page.Tree = growTree(page.Forks.Sandboxes, page.ID)
	return v.render("sandbox", page)
}

func changeSandbox(v *visit) (err error) {
	var sb api.Sandbox
	id, to, done := v.r.PathValue("sandbox"), v.next(), ""
	switch v.r.PathValue("verb") {
	case "pause":
		sb, err = v.api.Pause(v.ctx, id)
		done = "is paused"
	case "resume":
		sb, err = v.api.Resume(v.ctx, id, api.ResumeRequest{})
		done = "is running again"
	case "destroy":
		sb, err = v.api.Destroy(v.ctx, id)
		done = "has been destroyed"
	case "fork":
		var forks []api.Sandbox
		if forks, err = v.api.Fork(v.ctx, id, api.ForkRequest{}); err == nil {
			sb, to, done = forks[0], Path+"sandboxes/"+forks[0].ID, "is the new fork"
		}
	default:
		return api.Errorf(api.ReasonNotFound, "the console cannot do that to a sandbox")
	}
	return v.finish(to, err, "%s %s.", sb.Name, done)
}
