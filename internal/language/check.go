package language

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mayfly-vm/mayfly/api"
)

var (
	moduleName = regexp.MustCompile(`^[\pL_][\pL\pN_.]*$`) // a counted repeat would take 14 ms to compile, at every start
	plainDir   = regexp.MustCompile(`^(/[\w.@+-]+)+$`)
)

// Check refuses a batch that could not be judged, and returns its language, or nil if its programs
// are commands. Clients use it too, to find a fault before anything has run.
func Check(request api.JudgeRequest) (l *Language, err error) {
	commands := request.Workspace != nil || (len(request.Programs) > 0 && request.Programs[0].Command != nil)
	if !commands {
		if l, err = Find(request.Language); err != nil {
			return nil, err
		}
	}
	workspace := cmp.Or(request.Workspace, new(api.Workspace))
	switch setup := request.Setup + workspace.Setup; {
	case len(setup) > api.MaxSetupBytes || strings.ContainsRune(setup, 0):
		return nil, fmt.Errorf("setup may have %d bytes, and no NUL; put a long script in a file or an image", api.MaxSetupBytes)
	case workspace.Dir != "" && (!plainDir.MatchString(workspace.Dir) || path.Clean(workspace.Dir) != workspace.Dir || len(workspace.Dir) > 255):
		return nil, fmt.Errorf("the directory %.80q must be an absolute path of letters, digits and ._@+-", workspace.Dir)
	case len(request.Preload) > 0 && l != Python:
		return nil, errors.New("preload is only for programs in Python")
	case len(request.Preload) > api.MaxPreloads:
		return nil, fmt.Errorf("at most %d modules can be preloaded", api.MaxPreloads)
	}
	for _, module := range request.Preload {
		if utf8.RuneCountInString(module) > 201 || !moduleName.MatchString(module) {
			return nil, fmt.Errorf("cannot preload %.80q; give a module's name, as in an import", module)
		}
	}
	if err := cmp.Or(checkLimit(request.TimeLimitMS), CheckFiles(workspace.Files)); err != nil {
		return nil, err
	}
	for i, p := range request.Programs {
		if err := l.CheckProgram(p); err != nil {
			return nil, fmt.Errorf("program %d %w", i, err)
		}
	}
	return l, nil
}

func checkLimit(ms int64) error {
	if limit := api.MaxJudgeTimeLimit.Milliseconds(); ms < 0 || ms > limit {
		return fmt.Errorf("time_limit_ms must be between 1 and %d", limit)
	}
	return nil
}

// CheckFiles refuses files that could not all be written in one directory.
func CheckFiles(files map[string]string) error {
	if len(files) > api.MaxProgramFiles {
		return fmt.Errorf("there are %d files; the limit is %d", len(files), api.MaxProgramFiles)
	}
	for name := range files {
		tooLong := len(name) > api.MaxPathBytes/4 || slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return len(part) > 255 })
		if !fs.ValidPath(name) || name == "." || strings.ContainsRune(name, 0) || tooLong {
			return fmt.Errorf("the path %.80q is not valid; give a short, relative one, with no . or .. in it", name)
		}
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if _, ok := files[dir]; ok {
				return fmt.Errorf("%.80q cannot be both a file and a directory", dir)
			}
		}
	}
	return nil
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// CheckProgram returns a predicate, such as "has no tests". A nil language takes only commands.
func (l *Language) CheckProgram(p api.Program) error {
	cases := p.Cases.All()
	switch size := len(p.Code) + len(p.Tests); {
	case size > api.MaxProgramBytes:
		return fmt.Errorf("has %d bytes with its tests; the limit is %d", size, api.MaxProgramBytes)
	case p.Bytes() > api.MaxProgramDataBytes:
		return fmt.Errorf("has %d bytes with its cases and files; the limit is %d", p.Bytes(), api.MaxProgramDataBytes)
	case len(p.ID) > api.MaxProgramIDBytes:
		return fmt.Errorf("has an id over the limit of %d bytes", api.MaxProgramIDBytes)
	case checkLimit(p.TimeLimitMS) != nil:
		return fmt.Errorf("has a bad limit: %w", checkLimit(p.TimeLimitMS))
	case (l == nil) != (p.Command != nil):
		return errors.New("does not belong here: in a batch with a command or a workspace, every program needs a command")
	case p.Command != nil && (p.Code != "" || p.Tests != "" || len(cases) > 0 || p.Reference != nil):
		return errors.New("has a command, so its code and tests must go in that command's files")
	case p.Command != nil:
		return checkCommand(p.Command)
	case p.Reference != nil && (p.Tests != "" || len(cases) > 0):
		return errors.New("has a reference, so it cannot have tests or cases too")
	case p.Reference != nil:
		return l.checkReference(p.Reference)
	case len(cases) > 0 && cases[0].Test != "" && l != Python && size*len(cases) > api.MaxProgramDataBytes:
		return fmt.Errorf("is built once for each case, which makes %d bytes; the limit is %d", size*len(cases), api.MaxProgramDataBytes)
	case len(cases) > 0:
		return l.checkCases(p.Tests, cases)
	case isBlank(p.Tests):
		return errors.New("has no tests, so a pass would mean nothing; put its assertions in tests")
	}
	return l.checkTests(p.Tests)
}

func (l *Language) checkTests(tests string) error {
	if _, err := l.Test("", tests, ""); err != nil {
		return fmt.Errorf("has tests that would not run: %w", err)
	}
	return nil
}

func (l *Language) checkCases(shared string, cases []api.Case) error {
	if len(cases) > api.MaxCases {
		return fmt.Errorf("has %d cases; the limit is %d", len(cases), api.MaxCases)
	}
	sharedWouldRun := l != Python && l.checkTests(shared) == nil // in Python it is only a preamble
	for _, c := range cases {
		switch {
		case len(c.Name) > api.MaxProgramIDBytes:
			return fmt.Errorf("has a case whose name is over the limit of %d bytes", api.MaxProgramIDBytes)
		case (c.Test == "") != (cases[0].Test == "") || (c.Test != "" && (isBlank(c.Test) || c.Stdin+c.Stdout != "")):
			return errors.New("has cases of two kinds; give each a test, or each stdin and stdout")
		case c.Test == "" && shared != "":
			return errors.New("is judged on stdin and stdout, so it cannot have tests too")
		case c.Test != "" && !sharedWouldRun:
			if err := l.checkTests(c.Test); err != nil {
				return err
			}
		}
	}
	if !slices.ContainsFunc(cases, func(c api.Case) bool { return !isBlank(c.Test + c.Stdout) }) {
		return errors.New("has no case with a test or any stdout, so a pass would mean nothing")
	}
	return nil
}

func (l *Language) checkReference(r *api.Reference) error {
	switch {
	case l != Python:
		return errors.New("has a reference, which only Python can have")
	case isBlank(r.Code) || isBlank(r.Function) || len(r.Suites) == 0 || len(r.Suites) > api.MaxCases:
		return fmt.Errorf("has a reference that needs code, a function and 1 to %d suites", api.MaxCases)
	case slices.ContainsFunc(r.Suites, func(s api.Suite) bool { return len(s.Name) > api.MaxProgramIDBytes }):
		return fmt.Errorf("has a suite whose name is over the limit of %d bytes", api.MaxProgramIDBytes)
	case !slices.ContainsFunc(r.Suites, func(s api.Suite) bool { return strings.Count(s.Inputs, "[") > 1 }):
		return errors.New("has no suite with a call in it, so a pass would mean nothing")
	}
	return nil
}

func checkCommand(c *api.Command) error {
	switch err := CheckFiles(c.Files); {
	case err != nil:
		return fmt.Errorf("has bad files: %w", err)
	case isBlank(c.Run) || len(c.Run) > api.MaxArgBytes || strings.ContainsRune(c.Run, 0):
		return fmt.Errorf("needs a command of 1 to %d bytes, with no NUL", api.MaxArgBytes)
	case len(c.Expect) > api.MaxTestDetailBytes:
		return fmt.Errorf("expects more than the limit of %d bytes", api.MaxTestDetailBytes)
	}
	return nil
}
