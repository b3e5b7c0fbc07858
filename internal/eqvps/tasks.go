//go:build linux

package eqvps

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

// A task is a managed process that runs the supervisor, from a folder that also takes its output.
// A managed process by itself has no timeout, and no offsets within a stream.
//
//go:embed supervise.py
var supervisor string

const (
	tasksFolder    = "/var/lib/eqvps"
	supervisorName = "supervise.py"
)

var supervisorPath = regexp.MustCompile(`^` + tasksFolder + `/\w+/` + supervisorName + `$`)

func supervisorArgs(folder string, timeout float64, argv []string) []string {
	return append([]string{"-IS", path.Join(folder, supervisorName), fmt.Sprint(timeout), fmt.Sprint(pieceBytes), fmt.Sprint(keptPieces)}, argv...)
}

// folderOf returns "" for a process that is no task.
func folderOf(p api.Process) string {
	if len(p.Args) < 2 || !supervisorPath.MatchString(p.Args[1]) {
		return ""
	}
	return path.Dir(p.Args[1])
}

type taskView struct {
	ID             string   `json:"task_id"`
	State          string   `json:"state"`
	ExitCode       *int     `json:"exit_code"`
	CreatedAt      api.Time `json:"created_at"`
	RunningSeconds float64  `json:"running_seconds"`
}

func viewTask(p api.Process) taskView {
	view := taskView{ID: p.ID, State: "failed", ExitCode: p.ExitCode, CreatedAt: p.CreatedAt, RunningSeconds: between(p.CreatedAt, p.FinishedAt)}
	switch {
	case !p.LeaderExited:
		view.State = "running"
	case p.Signal == "SIGALRM":
		view.State = "timeout"
	case p.Signal != "" && !p.OOMKilled:
		view.State = "killed"
	case p.ExitCode != nil && *p.ExitCode == 0:
		view.State = "done"
	}
	return view
}

func (c *call) tasks() ([]api.Process, error) {
	all, err := c.mayfly.Processes(c.ctx, c.sandbox.ID)
	return slices.DeleteFunc(all, func(p api.Process) bool { return folderOf(p) == "" }), err
}

func (c *call) task() (api.Process, error) {
	id := c.r.PathValue("task")
	p, err := c.mayfly.Process(c.ctx, c.sandbox.ID, id)
	if reason := api.ReasonOf(err); reason == api.ReasonNotFound || reason == api.ReasonInvalid || (err == nil && folderOf(p) == "") {
		err = failf(http.StatusNotFound, "task_not_found", "the sandbox has no task %.64q; it keeps the last %d", id, api.MaxProcesses)
	}
	return p, err
}

func (c *call) startTask(argv []string, stdin string, o options) (any, error) {
	// By default, the sandbox's end comes first.
	timeout, err := seconds("timeout", o.Timeout, 100*maxPersistentTTL, maxPersistentTTL)
	if err != nil {
		return nil, err
	}
	earlier, err := c.tasks()
	if err != nil {
		return nil, err
	}
	c.ctx = context.WithoutCancel(c.ctx) // a caller who leaves must not leave half of this done
	folder := path.Join(tasksFolder, strings.ToLower(rand.Text()))
	p, err := c.spawn(folder, stdin, api.ProcessRequest{Args: supervisorArgs(folder, timeout, argv), Cwd: o.Cwd, Env: o.Env, User: root})
	if err != nil {
		_ = c.mayfly.Remove(c.ctx, c.sandbox.ID, folder, true)
		return nil, err
	}
	if err := c.matchIdleTimeout(); err != nil {
		// Not err's own status, which might have the package start the task again.
		return nil, failf(http.StatusInternalServerError, string(api.ReasonInternal), "task %s has started, but may not outlast the idle timeout: %v", p.ID, err)
	}
	c.removeForgotten(earlier)
	return viewTask(p), nil
}

func (c *call) spawn(folder, stdin string, request api.ProcessRequest) (p api.Process, err error) {
	for name, content := range map[string]string{supervisorName: supervisor, "stdin": stdin} {
		if content == "" {
			continue
		}
		if _, err := c.mayfly.Upload(c.ctx, c.sandbox.ID, path.Join(folder, name), strings.NewReader(content), client.CreateOptions{Mode: 0o600, User: root}); err != nil {
			return p, err
		}
	}
	// The task's own PATH may have no Python.
	for _, request.Cmd = range []string{"/usr/bin/python3", "/usr/local/bin/python3", "python3"} {
		p, err = c.mayfly.StartProcess(c.ctx, c.sandbox.ID, request)
		if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Errno != "ENOENT" {
			return p, err
		}
	}
	return p, invalid("a background task needs python3, which this sandbox lacks; install it")
}

// removeForgotten frees the output of a task whose record has made way for a new one.
// If it cannot, that only costs some of the sandbox's disk.
func (c *call) removeForgotten(earlier []api.Process) {
	if len(earlier) == 0 {
		return
	}
	now, err := c.tasks()
	for _, p := range earlier {
		if err == nil && !slices.ContainsFunc(now, func(kept api.Process) bool { return kept.ID == p.ID }) {
			_ = c.mayfly.Remove(c.ctx, c.sandbox.ID, folderOf(p), true)
		}
	}
}

func listTasks(c *call) (any, error) {
	all, err := c.tasks()
	if err != nil {
		return nil, err
	}
	views := []taskView{}
	for _, p := range all {
		views = append(views, viewTask(p))
	}
	return list[taskView]{views}, c.noteEnd()
}

func killTask(c *call) (any, error) {
	p, err := c.task()
	if err == nil {
		p, err = c.mayfly.StopProcess(c.ctx, c.sandbox.ID, p.ID, api.DefaultStopGrace)
	}
	if err != nil {
		return nil, err
	}
	return viewTask(p), c.noteEnd()
}
