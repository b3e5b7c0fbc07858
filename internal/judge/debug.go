//go:build linux

package judge

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
	"github.com/mayfly-vm/mayfly/internal/tarball"
)

const (
	debugDir   = ".judge"
	debugRerun = debugDir + "/rerun"
	// debugIdleSeconds ends a sandbox that its client has not.
	debugIdleSeconds = 3600
)

// Debug creates a sandbox with a request's only program in it, and a script that takes its steps.
func (j *Judge) Debug(ctx context.Context, owner string, request api.JudgeRequest, wait time.Duration) (api.DebugSandbox, error) {
	if n := len(request.Programs); n != 1 {
		return api.DebugSandbox{}, api.Errorf(api.ReasonInvalid, "give one program to debug, not %d", n)
	}
	deadline := time.Now().Add(wait)
	b, err := j.check(owner, request)
	if err != nil {
		return api.DebugSandbox{}, err
	}
	rootfs, _, err := j.control.SetUp(ctx, owner, b.request, deadline)
	if err != nil {
		return api.DebugSandbox{}, err
	}
	create := api.CreateRequest{Rootfs: rootfs, Shape: cmp.Or(request.Shape, api.DefaultShape), Egress: []string{api.EgressNone}, Envs: b.runner().Env}
	create.DestroyAfterIdleSeconds = debugIdleSeconds
	sb, err := j.control.Create(ctx, owner, create, time.Until(deadline))
	if err != nil {
		return api.DebugSandbox{}, err
	}
	steps, _ := b.plan(request.Programs[0], "The tests ran to their end.")
	dir := control.File{Owner: owner, Sandbox: sb.ID, Path: b.workspaceDir(), Permissive: true}
	if _, err := j.control.Unpack(ctx, dir, bytes.NewReader(tarball.OfTexts(b.byHand(steps)))); err != nil {
		_, destroyErr := j.control.Destroy(context.WithoutCancel(ctx), owner, sb.ID)
		return api.DebugSandbox{}, errors.Join(err, destroyErr)
	}
	return api.DebugSandbox{Sandbox: sb, Dir: dir.Path, Rerun: debugRerun}, nil
}

// byHand returns the steps' files, and a script that takes them.
func (b *Batch) byHand(steps []step) map[string]string {
	files, home := map[string]string{}, b.workspaceDir()
	script := "#!/bin/sh\n# Runs the tests as the judge did, but as root and with no limits.\ncd " + home + " && exec 3>&1 || exit\nstatus=0\n"
	apart := slices.ContainsFunc(steps[1:], func(s step) bool { return s.Files != nil })
	dir := "."
	for i, s := range steps {
		own := fmt.Sprintf("%s/%d", debugDir, i+1)
		if s.Files != nil && apart {
			dir = fmt.Sprint("step-", i+1)
			script += "cd " + path.Join(home, dir) + "\n"
		}
		for name, text := range s.Files {
			files[path.Join(dir, name)] = text
		}
		if s.job != nil {
			job := *s.job
			files["program.py"], job.Source = job.Source, ""
			text, _ := json.Marshal(job) // it is plain data
			files[debugDir+"/runner.py"], files[own+".json"] = runnerScript, string(text)
			s.Argv = append([]string{"python3", debugDir + "/runner.py", "--rerun", own + ".json"}, b.request.Preload...)
		}
		for _, word := range s.Argv {
			script += "'" + strings.ReplaceAll(word, "'", `'\''`) + "' "
		}
		switch {
		case s.want != nil:
			files[own+".stdin"], files[own+".stdout"] = s.want.Stdin, s.want.Stdout
			script += fmt.Sprintf("<%[1]s.stdin >%[1]s.got && diff -uZB %[1]s.stdout %[1]s.got && echo '%[1]s.stdin: passed' || status=1\n", own)
		case s.role == checking:
			script += "</dev/null || status=$?\n"
		default:
			script += "|| exit\n"
		}
	}
	files[debugRerun] = script + `[ $status = 0 ] || echo "failed, with status $status"` + "\nexit $status\n"
	return files
}
