package store

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

func addTemplates(t *testing.T, s *Store, templates ...*Template) {
	t.Helper()
	for _, template := range templates {
		if template.CreatedAt = time.UnixMicro(1); template.Status == "" {
			template.Status = api.TemplatePending
		}
		if err := s.AddTemplate(t.Context(), template, Recipe{"FROM a", []byte("sealed")}, true); err != nil {
			t.Fatal(template.ID, err)
		}
	}
}

func templateIDs(templates []*Template, err error) string {
	if err != nil {
		return err.Error()
	}
	var ids []string
	for _, template := range templates {
		ids = append(ids, template.ID)
	}
	return strings.Join(ids, " ")
}

func TestATemplateServesUntilItsReplacementIsReady(t *testing.T) {
	s, ctx := open(t, fresh(t)), t.Context()
	addTemplates(t, s, &Template{ID: "0", Owner: "bob", Name: "app", Status: api.TemplateFailed})
	for _, step := range []struct {
		id                    string
		status                api.TemplateStatus // pending adds it
		replaced, all, usable string
	}{
		{"1", api.TemplatePending, "", "1", "1"},
		{"1", api.TemplateReady, "", "1", "1"},
		{"2", api.TemplatePending, "", "2 1", "1"},
		{"2", api.TemplateFailed, "", "2 1", "1"},
		{"3", api.TemplatePending, "", "3 1", "1"},
		{"4", api.TemplatePending, "", "4 3 1", "1"},
		{"3", api.TemplateReady, "1", "4 3", "3"},
		{"4", api.TemplateBuilding, "", "4 3", "3"},
		{"4", api.TemplateReady, "3", "4", "4"},
	} {
		template, replaced := &Template{ID: step.id, Owner: "ann", Name: "app", Status: step.status}, ""
		if step.status == api.TemplatePending {
			addTemplates(t, s, template)
		} else {
			replaced = templateIDs(s.SaveBuild(ctx, template))
		}
		all := templateIDs(s.Templates(ctx, "ann"))
		newest, err := s.Template(ctx, "ann", "app", false)
		usable, usableErr := s.Template(ctx, "ann", "app", true)
		exact, exactErr := s.Template(ctx, "ann", step.id, true)
		if err := errors.Join(err, usableErr, exactErr); err != nil || replaced != step.replaced || all != step.all || newest.ID != all[:1] || usable.ID != step.usable || exact.Status != step.status {
			t.Fatal(step, replaced, all, newest, usable, exact, err)
		}
	}
	if err := s.AddTemplate(ctx, &Template{ID: "5", Owner: "ann", Name: "app", CreatedAt: time.Now()}, Recipe{}, false); !errors.Is(err, ErrNameTaken) {
		t.Errorf("a second of the same name: %v", err)
	}
	if _, err := s.SaveBuild(ctx, &Template{ID: "3", Owner: "ann", Name: "app", Status: api.TemplateReady}); !errors.Is(err, ErrNotFound) {
		t.Errorf("the build of one that was replaced: %v", err)
	}
	if all := templateIDs(s.Templates(ctx, "")); all != "4 0" {
		t.Errorf("everybody's: %s", all)
	}
}

func TestTemplatesAreTheirOwners(t *testing.T) {
	s, ctx := open(t, fresh(t)), t.Context()
	addTemplates(t, s, &Template{ID: "1", Owner: "ann", Name: "app"}, &Template{ID: "2", Owner: "ann", Name: "app"}, &Template{ID: "3", Owner: "ann", Name: "app"})
	for _, idOrName := range []string{"1", "app"} {
		_, err := s.Template(ctx, "bob", idOrName, false)
		if deleted := templateIDs(s.DeleteTemplates(ctx, "bob", idOrName)); !errors.Is(err, ErrNotFound) || deleted != "" {
			t.Errorf("another owner's %s: %v, %q", idOrName, err, deleted)
		}
	}
	if err := s.AddTemplate(ctx, &Template{ID: "4", Owner: "bob", Name: "app", CreatedAt: time.Now()}, Recipe{}, false); err != nil {
		t.Fatal(err)
	}
	byID := templateIDs(s.DeleteTemplates(ctx, "ann", "2"))
	byName, err := s.DeleteTemplates(ctx, "ann", "app")
	if left := templateIDs(s.Templates(ctx, "")); byID != "2" || len(byName) != 2 || err != nil || left != "4" {
		t.Error(byID, byName, err, left)
	}
}

func TestABuildKeepsItsRequestUntilItEnds(t *testing.T) {
	s, ctx := open(t, fresh(t)), t.Context()
	for status, request := range map[api.TemplateStatus]string{api.TemplatePending: "sealed", api.TemplateBuilding: "sealed", api.TemplateReady: "", api.TemplateFailed: ""} {
		want := &Template{ID: "id-" + string(status), Owner: "ann", Name: string(status), Base: "a", Shape: "s", Start: &api.Start{Command: []string{"db"}}, Evictable: true, Context: "c"}
		addTemplates(t, s, want)
		want.Status, want.Attempts, want.Image, want.SizeBytes = status, 2, "image", 1<<40
		want.Command, want.Error, want.FailedLine, want.BuiltAt = []string{"sh"}, "why", 7, time.UnixMicro(9)
		_, saveErr := s.SaveBuild(ctx, want)
		got, getErr := s.Template(ctx, "ann", want.ID, false)
		recipe, err := s.Recipe(ctx, want.ID)
		if err := errors.Join(saveErr, getErr, err); err != nil || !reflect.DeepEqual(got, want) || recipe.Dockerfile != "FROM a" || string(recipe.Request) != request {
			t.Errorf("%s: %+v, %q, %v", status, got, recipe, err)
		}
	}
}

func TestTemplatesAreLimited(t *testing.T) {
	s, ctx := open(t, fresh(t)), t.Context()
	fill := func(owner string, count int, status api.TemplateStatus) error {
		_, err := s.writer.Exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $2) INSERT INTO templates (`+templateColumns+`, dockerfile)
			SELECT CAST($1 AS TEXT) || i, $1, 'name' || i, $3, '', '', 'null', CAST($1 AS TEXT) || i IN ('ann2', 'ann3'), '', 0, '', 0, 'null', '', 0, 1, NULL, FALSE, '' FROM n`, owner, count, status)
		return err
	}
	if err := errors.Join(fill("ann", api.MaxTemplates, api.TemplateReady), fill("bob", api.MaxQueuedBuilds, api.TemplatePending)); err != nil {
		t.Fatal(err)
	}
	for i, c := range []struct {
		owner, name, evicted string
		want                 error
	}{
		{"bob", "a", "", ErrQueueFull},
		{"ann", "a", "ann2", nil},
		{"ann", "b", "ann3", nil},
		{"ann", "c", "", ErrTooMany},
		{"ann", "name1", "", nil},
	} {
		err := s.AddTemplate(ctx, &Template{ID: fmt.Sprint("new", i), Owner: c.owner, Name: c.name, Status: api.TemplatePending, Evictable: true, CreatedAt: time.Now()}, Recipe{}, true)
		if _, gone := s.Template(ctx, c.owner, c.evicted, false); !errors.Is(err, c.want) || !errors.Is(gone, ErrNotFound) {
			t.Errorf("%v: %v, %v", c, err, gone)
		}
	}
}

func TestALogIsReadInOrderAndGoesWithItsTemplate(t *testing.T) {
	s, ctx := open(t, fresh(t)), t.Context()
	addTemplates(t, s, &Template{ID: "1", Owner: "ann", Name: "a"}, &Template{ID: "2", Owner: "ann", Name: "b"})
	var want []*LogBatch
	for number := 1; number <= 18; number++ {
		lines := []api.TemplateLog{{Line: fmt.Sprint(number), Attempt: 1}, {Line: "\x00é"}}
		if want = append(want, &LogBatch{number, lines}); s.AppendLog(ctx, "1", lines) != nil {
			t.Fatal(number)
		}
	}
	for after, want := range map[int][]*LogBatch{0: want[:16], 16: want[16:], 18: nil} {
		if got, err := s.LogAfter(ctx, "1", after); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("after %d: %v, %v", after, got, err)
		}
	}
	otherErr := s.AppendLog(ctx, "2", want[0].Lines)
	_, err := s.DeleteTemplates(ctx, "ann", "1")
	if err := errors.Join(otherErr, err, s.AppendLog(ctx, "1", want[0].Lines)); err != nil {
		t.Fatal(err)
	}
	for id, want := range map[string][]*LogBatch{"1": nil, "2": want[:1]} {
		if got, err := s.LogAfter(ctx, id, 0); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("the log of %s: %v, %v", id, got, err)
		}
	}
}

func TestImagesAreTheirOwners(t *testing.T) {
	s, ctx := open(t, fresh(t)), t.Context()
	old, other := &Image{"ann", "a", "d1", "i1", 1, time.UnixMicro(1), false}, &Image{"ann", "b", "d2", "i2", 2, time.UnixMicro(2), false}
	bobs, fresh := &Image{"bob", "a", "d3", "i3", 3, time.UnixMicro(3), false}, &Image{"ann", "a", "d4", "i4", 4, time.UnixMicro(4), false}
	if err := errors.Join(s.SetImage(ctx, old), s.SetImage(ctx, other), s.SetImage(ctx, bobs), s.SetImage(ctx, fresh)); err != nil {
		t.Fatal(err)
	}
	for owner, want := range map[string][]*Image{"ann": {fresh, other}, "bob": {bobs}, "": {fresh, bobs, other}} {
		if got, err := s.Images(ctx, owner); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: %v, %v", owner, got, err)
		}
	}
	if _, err := s.Image(ctx, "bob", "b"); !errors.Is(err, ErrNotFound) || !errors.Is(s.DeleteImage(ctx, "bob", "b"), ErrNotFound) {
		t.Errorf("another owner's image: %v", err)
	}
	deleteErr := s.DeleteImage(ctx, "ann", "a")
	_, gone := s.Image(ctx, "ann", "a")
	if got, err := s.Image(ctx, "bob", "a"); deleteErr != nil || !errors.Is(gone, ErrNotFound) || !reflect.DeepEqual(got, bobs) {
		t.Error(deleteErr, gone, got, err)
	}
}

func TestOnlyWhatWasEvictedIsForgotten(t *testing.T) {
	s, ctx := open(t, fresh(t)), t.Context()
	before, then := time.UnixMicro(1), time.UnixMicro(2)
	addTemplates(t, s,
		&Template{ID: "1", Owner: "ann", Name: "evicted", Image: "gone", Status: api.TemplateReady, Evictable: true, BuiltAt: before},
		&Template{ID: "2", Owner: "ann", Name: "kept", Image: "gone", Status: api.TemplateReady, BuiltAt: before},
		&Template{ID: "3", Owner: "ann", Name: "since", Image: "gone", Status: api.TemplateReady, Evictable: true, BuiltAt: then},
		&Template{ID: "4", Owner: "ann", Name: "building", Image: "gone", Status: api.TemplateBuilding, Evictable: true, BuiltAt: before},
		&Template{ID: "5", Owner: "ann", Name: "other", Image: "here", Status: api.TemplateReady, Evictable: true, BuiltAt: before})
	want := []*Image{{Owner: "ann", Name: "since", Image: "gone", PulledAt: then}, {Owner: "ann", Name: "other", Image: "here", PulledAt: before}}
	err := errors.Join(s.SetImage(ctx, want[0]), s.SetImage(ctx, want[1]), s.SetImage(ctx, &Image{Owner: "ann", Name: "a", Image: "gone", PulledAt: before}),
		s.SetImage(ctx, &Image{Owner: "bob", Name: "b", Image: "gone", PulledAt: before}), s.ForgetEvicted(ctx, "gone", then))
	images, listErr := s.Images(ctx, "")
	if templates := templateIDs(s.Templates(ctx, "")); err != nil || listErr != nil || templates != "5 4 3 2" || !reflect.DeepEqual(images, want) {
		t.Error(err, listErr, templates, images)
	}
}
