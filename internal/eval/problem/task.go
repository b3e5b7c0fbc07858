package problem

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
	"github.com/mayfly-vm/mayfly/internal/language"
)

// A test command says more about how to judge a row than any other field can.
func init() {
	register(format{name: "general task", needs: "test_command, and solution_file or editable", read: readTask, fit: func(row records.Row) int {
		return 10 * having("test_command")(row)
	}})
}

const (
	filesKind   = "an object with each file's text by its path"
	taskLimitMS = 60_000
)

func readTask(r *records.Reader, p *Problem) {
	var (
		files    map[string]string
		editable []string
	)
	r.Get("files", filesKind, &files)
	r.Get("editable", "an array of paths", &editable)
	run, expect, prompt, solutionFile := r.Text("test_command"), r.Optional("expect"), r.Optional("prefix"), r.Optional("solution_file")
	readMachine(r, p, "files", "editable", "expect", "prefix", "solution_file", "workdir", "setup")
	p.Setting.Workspace = &api.Workspace{Dir: cmp.Or(r.Optional("workdir"), api.DefaultWorkspaceDir), Setup: r.Optional("setup")}
	p.DefaultLimitMS, p.needsFiles, p.Setting.Language = taskLimitMS, solutionFile == "", r.Optional("language")
	if solutionFile == "" && len(editable) == 0 {
		r.Fail(`it needs "solution_file" or "editable", to say what a sample may write`)
	}
	// Any other file could replace the tests, or change how they run.
	p.mayWrite = func(name string) bool {
		return name == solutionFile || slices.ContainsFunc(editable, func(pattern string) bool {
			matches, _ := path.Match(pattern, name)
			return name == pattern || matches || (strings.HasSuffix(pattern, "/") && strings.HasPrefix(name, pattern))
		})
	}
	if err := language.CheckFiles(files); err != nil {
		r.Fail("%w", err)
	}
	// Without a setup to see them, files are quicker to send with each program than to build into an image.
	sent := files
	if p.Setting.Workspace.Setup != "" {
		p.Setting.Workspace.Files, sent = files, nil
	}
	p.program = func(a Answer) api.Program {
		written := map[string]string{}
		maps.Copy(written, sent)
		maps.Copy(written, a.files)
		if a.hasText {
			written[solutionFile] = p.joined(prompt, a)
		}
		return api.Program{Command: &api.Command{Run: run, Files: written, Expect: expect}}
	}
}
