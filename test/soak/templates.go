//go:build linux

package main

import (
	"bytes"
	"errors"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const (
	busybox          = testbed.Registry + "/busybox:1"
	fromTemplateStep = "create from a template"
	// Each template's one file has its name in it.
	dockerfile = "FROM " + busybox + "\nCOPY name /name\nRUN mkdir " + filesDir + " && cp /name " + filesDir + "/file0\n"
)

// prepareBoots has the server make its base snapshots, which kills could put off for ever, and starts what the costly steps need.
func (s *soak) prepareBoots(internet *testbed.Internet) {
	note("preparing base snapshots, an image and a bucket")
	c, done := s.daemon.Client, make(chan error, 2)
	go func() { done <- errorOf(c.PrepareJudge(s.ctx, api.JudgeRequest{})) }()
	go func() {
		done <- attempt(func() { must(c.Destroy(s.ctx, must(c.Create(s.ctx, api.CreateRequest{Shape: small})).ID)) })
	}()
	check(internet.Push(busybox, must(testbed.Image(v1.Config{}, must(testbed.Busybox(s.ctx, s.daemon.Server))))))
	s.costlySteps = costlySteps
	s.startBucket(internet)
	check(errors.Join(<-done, <-done))
}

func (u *user) buildTemplate() {
	u.startsVMs = true
	if u.owned.now()[images+busybox] == "" {
		u.owned.set(images+busybox, yes, func() { must(u.c.PullImage(u.ctx, api.ImageRequest{Name: busybox})) })
	}
	name := u.fresh()
	u.owned.set(templates+name, yes, func() {
		// An upload that no build has taken is kept for an hour, and would look like a leak.
		u.soak.daemon.truce.RLock()
		defer u.soak.daemon.truce.RUnlock()
		blob := must(u.c.UploadBlob(u.ctx, bytes.NewReader(testbed.Tar(testbed.Entry{Name: "name", Content: name}))))
		must(u.c.CreateTemplate(u.ctx, api.TemplateRequest{Name: name, Dockerfile: dockerfile, Context: blob.ID, Shape: small}))
	})
	if u.auditTemplates(); u.owned.now()[templates+name] == "" {
		check(errDied)
	}
	equal("a template's Dockerfile", must(u.c.Template(u.ctx, name)).Dockerfile, dockerfile)
	expect(strings.Contains(must(u.c.TemplateLog(u.ctx, name, 0)), "RUN mkdir"), "the log of %s lacks its step", name)
	u.createFromTemplate()
	u.soak.tally.step(fromTemplateStep, true)
}

// auditTemplates sees each build to its end, and deletes one that kills have made fail.
func (u *user) auditTemplates() {
	all := must(u.c.Templates(u.ctx))
	u.owned.observe(templates, factsOf(all, func(t api.Template) (string, string) { return t.Name, yes }))
	for _, t := range all {
		if !t.Status.Ended() {
			must(u.c.FollowTemplate(u.ctx, t.ID, 0, func(api.TemplateLog) {}))
			t = must(u.c.Template(u.ctx, t.ID))
		}
		if t.Status != api.TemplateReady {
			expect(t.Status == api.TemplateFailed && (t.Attempts >= api.MaxBuildAttempts || u.metStray()), "a build ended as %+v", t)
			u.owned.set(templates+t.Name, "", func() { check(u.c.DeleteTemplate(u.ctx, t.ID)) })
		}
	}
}

func (u *user) createFromTemplate() {
	name := pick(u, u.owned.now().under(templates).names())
	u.create(api.CreateRequest{Rootfs: name, Shape: small}, state{files + "file0": digest(name)})
}
