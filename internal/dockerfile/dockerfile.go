// Package dockerfile finds out which images a Dockerfile needs, and where its steps are.
// It runs none of them; buildah does that.
package dockerfile

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/moby/buildkit/frontend/dockerfile/command"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/mayfly-vm/mayfly/api"
)

const (
	scratch  = "scratch"
	platform = "linux/amd64"
)

// Options are the parts of a request that change what a Dockerfile means.
type Options struct {
	// Base is the image of one that has no FROM.
	Base, Target string
	Args         map[string]string
}

// Step is an instruction.
type Step struct {
	// Line is where it begins, from 1; or 0 for a FROM that Options.Base stands in for.
	Line int
	// Text is its beginning, on one line.
	Text string
}

// Use is an image that a build needs, and the first step that does.
type Use struct {
	Image string
	Step
}

// Plan is what a build of one target takes.
type Plan struct {
	// Images leaves out those of stages that the target does not need.
	Images []Use
	// Base is the image that the target begins with, through any earlier stages.
	Base string
	// Bare says that the target is that image as it is.
	Bare bool
	// UsesContext says that one of its own steps reads that.
	UsesContext bool
	// Target is the stage's name as the Dockerfile has it, if one was asked for.
	Target string
	// Warnings are about steps that will run, but not as under Docker.
	Warnings []string

	lines  []string
	stages []*stage
}

type stage struct {
	name string
	// steps begins with the FROM.
	steps []Step
	// sources has the FROM's first.
	sources             []source
	needed, usesContext bool
	// These matter only if it is needed.
	problem  error
	warnings []string
}

// source is where a step gets files: an earlier stage, or else an image.
type source struct {
	stage *stage
	image string
	step  Step
	// written is the name as it stands in lines from step.Line to end.
	written string
	end     int
	// problem matters only if its stage is needed.
	problem error
}

func at(line int, format string, args ...any) error {
	return api.Errorf(api.ReasonInvalid, "line %d of the Dockerfile: %.400s", line, fmt.Sprintf(format, args...))
}

// Parse reads a Dockerfile. Its errors are *api.Error, and name the line.
func Parse(text string, options Options) (*Plan, error) {
	switch {
	case len(text) > api.MaxDockerfileBytes:
		return nil, api.Errorf(api.ReasonInvalid, "the Dockerfile has %d bytes; the limit is %d, so COPY long scripts from the context", len(text), api.MaxDockerfileBytes)
	case strings.ContainsRune(text, 0) || !utf8.ValidString(text):
		return nil, api.Errorf(api.ReasonInvalid, "the Dockerfile is not UTF-8 text; save it as that")
	}
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	r := &reader{Plan: &Plan{lines: strings.Split(text, "\n")}, options: options, lex: shell.NewLex('\\'), global: map[string]string{}}
	for _, prefix := range []string{"BUILD", "TARGET"} {
		r.global[prefix+"PLATFORM"], r.global[prefix+"OS"], r.global[prefix+"ARCH"] = platform, "linux", "amd64"
	}
	if strings.TrimSpace(text) != "" {
		if err := r.read(text); err != nil {
			return nil, err
		}
	}
	if err := r.begin(1); err != nil {
		return nil, err
	}
	if err := r.choose(options.Target); err != nil {
		return nil, err
	}
	return r.Plan, nil
}

type reader struct {
	*Plan
	options Options
	lex     *shell.Lex
	// The variables from before the first FROM, and those of the current stage.
	global, local map[string]string
	// expanded counts the bytes read from variables, and those that words have grown by.
	expanded int
}

func (r *reader) read(text string) error {
	parsed, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		line := 1
		if located, ok := errors.AsType[*parser.LocationError](err); ok && len(located.Locations) > 0 && len(located.Locations[0]) > 0 {
			line = max(line, located.Locations[0][0].Start.Line)
		}
		return at(line, "%v", err)
	}
	r.lex = shell.NewLex(parsed.EscapeToken)
	nodes := parsed.AST.Children
	// The base goes before any ARG, which would otherwise be out of the steps' scope.
	if r.options.Base != "" && len(nodes) > 0 && !slices.ContainsFunc(nodes, func(n *parser.Node) bool { return strings.EqualFold(n.Value, command.From) }) {
		if err := r.begin(nodes[0].StartLine); err != nil {
			return err
		}
	}
	for _, node := range nodes {
		if err := r.instruction(node); err != nil {
			return err
		}
	}
	return nil
}

// begin makes sure that there is a stage.
func (r *reader) begin(line int) error {
	if len(r.stages) > 0 {
		return nil
	}
	if r.options.Base == "" {
		return at(line, "a FROM must come first, such as FROM %s", api.DefaultRootfs)
	}
	step := Step{Text: "FROM " + r.options.Base}
	r.stages, r.local = []*stage{{steps: []Step{step}, sources: []source{{image: r.options.Base, step: step, end: line}}}}, map[string]string{}
	return nil
}

func wordsOf(node *parser.Node) (words []string) {
	for next := node.Next; next != nil; next = next.Next {
		words = append(words, next.Value)
	}
	return words
}

func (r *reader) instruction(node *parser.Node) error {
	kind, words := strings.ToLower(node.Value), wordsOf(node)
	step := Step{node.StartLine, fmt.Sprintf("%.200s", strings.Join(strings.Fields(node.Original), " "))}
	if _, known := command.Commands[kind]; !known {
		return at(step.Line, "%.64q is not an instruction", node.Value)
	}
	switch {
	case kind == command.From:
		return r.from(node, step, words)
	case kind == command.Arg && len(r.stages) == 0:
		r.declare(r.global, words)
		return nil
	}
	if err := r.begin(step.Line); err != nil {
		return err
	}
	current := r.stages[len(r.stages)-1]
	current.steps = append(current.steps, step)
	if kind == command.Arg {
		r.declare(r.local, words)
	}
	current.usesContext = current.usesContext || readsContext(kind, node.Flags, words)
	for _, flag := range node.Flags {
		if match := fromFlag.FindStringSubmatch(flag); match != nil {
			current.sources = append(current.sources, r.source(match[1], r.local, step, node.EndLine))
		}
	}
	r.adapt(current, kind, node)
	return nil
}

var fromFlag = regexp.MustCompile(`^--(?:mount=(?:.*,)?)?from=([^,]*)`)

func readsContext(kind string, flags, words []string) bool {
	if kind == command.Copy || kind == command.Add {
		local := func(source string) bool { return !strings.HasPrefix(source, "<<") && !strings.Contains(source, "://") }
		return !slices.ContainsFunc(flags, fromFlag.MatchString) && slices.ContainsFunc(words[:max(len(words), 1)-1], local)
	}
	return slices.ContainsFunc(flags, func(flag string) bool {
		return strings.HasPrefix(flag, "--mount=") && !fromFlag.MatchString(flag) && (strings.Contains(flag, "type=bind") || !strings.Contains(flag, "type="))
	})
}

// expand bounds its result: ARG A=$A$A, repeated, doubles at each line.
func (r *reader) expand(word string, variables map[string]string) (string, error) {
	const maxReferences, maxExpandedBytes = 64, 64 << 10
	// A substitution within a variable can square its length.
	references := strings.Count(word, "$")
	if references > maxReferences || (references > 0 && r.expanded > maxExpandedBytes) || len(word) > api.MaxPathBytes || len(substitution.FindAllString(word, 2)) > 1 {
		return "", errors.New("it is too long, or has too many variables or substitutions to expand")
	}
	value, _, err := r.lex.ProcessWord(word, environment{r, variables})
	r.expanded += max(0, len(value)-len(word))
	return value[:min(len(value), api.MaxImageNameBytes+1)], err
}

var substitution = regexp.MustCompile(`\$\{(?:[\pL\pN_]+|.)/`)

// environment is a scope's variables, and behind them the global ones.
type environment struct {
	reader *reader
	scope  map[string]string
}

func (e environment) Get(key string) (string, bool) {
	value, ok := e.scope[key]
	if !ok {
		value, ok = e.reader.global[key]
	}
	value = value[:min(len(value), api.MaxImageNameBytes+1)]
	e.reader.expanded += len(value)
	return value, ok
}

func (e environment) Keys() []string {
	return slices.AppendSeq(slices.Collect(maps.Keys(e.scope)), maps.Keys(e.reader.global))
}

func (r *reader) declare(scope map[string]string, words []string) {
	for _, word := range words {
		name, fallback, hasDefault := strings.Cut(word, "=")
		if value, given := r.options.Args[name]; given {
			scope[name] = value
		} else if hasDefault {
			scope[name], _ = r.expand(fallback, scope) // buildah reports that, if it is a fault
		}
	}
}

func (r *reader) stageNamed(name string) *stage {
	for _, s := range slices.Backward(r.stages) {
		if s.name != "" && strings.EqualFold(s.name, name) {
			return s
		}
	}
	return nil
}

func (r *reader) source(written string, variables map[string]string, step Step, end int) source {
	s := source{written: written, step: step, end: end}
	name, err := r.expand(written, variables)
	if err != nil || name == "" {
		s.problem = at(step.Line, "%.100q does not name an image; check its ARG", written)
	}
	if s.stage = r.stageNamed(name); s.stage == nil {
		s.image = name
	}
	if index, err := strconv.Atoi(name); err == nil && index >= 0 && index < len(r.stages) {
		s.stage, s.image = r.stages[index], ""
	}
	return s
}

var stageName = regexp.MustCompile(`^[A-Za-z][\w.-]*$`)

func (r *reader) from(node *parser.Node, step Step, words []string) error {
	next := &stage{steps: []Step{step}}
	if len(words) == 3 && strings.EqualFold(words[1], "as") && stageName.MatchString(words[2]) {
		next.name = words[2]
	} else if len(words) != 1 {
		return at(step.Line, "FROM takes an image, and perhaps AS and a name")
	}
	from := r.source(words[0], r.global, step, node.EndLine)
	for _, flag := range node.Flags {
		wanted, ok := strings.CutPrefix(flag, "--platform=")
		if !ok {
			return at(step.Line, "FROM has no flag %.64s", flag)
		}
		if wanted, _ = r.expand(wanted, r.global); wanted != "" && wanted != "linux" && !strings.Contains(wanted, "amd64") && !strings.Contains(wanted, "x86_64") {
			from.problem = at(step.Line, "the platform is %.64s, and sandboxes are %s", wanted, platform)
		}
	}
	next.sources, r.local = []source{from}, map[string]string{}
	r.stages = append(r.stages, next)
	return nil
}

// choose works out what a target needs.
func (r *reader) choose(target string) error {
	last := r.stages[len(r.stages)-1]
	if target != "" {
		if last = r.stageNamed(target); last == nil {
			return api.Errorf(api.ReasonInvalid, "the Dockerfile has no stage named %.64q", target)
		}
		r.Target = last.name
	}
	last.needed = true
	for _, s := range slices.Backward(r.stages) {
		for _, from := range s.sources {
			if s.needed && from.stage != nil {
				from.stage.needed = true
			}
		}
	}
	for _, s := range r.stages {
		if !s.needed {
			continue
		}
		if s.problem != nil {
			return s.problem
		}
		r.UsesContext, r.Warnings = r.UsesContext || s.usesContext, append(r.Warnings, s.warnings...)
		for _, from := range s.sources {
			if err := r.need(s, from); err != nil {
				return err
			}
		}
	}
	for r.Bare = true; last != nil; last = last.sources[0].stage {
		r.Base, r.Bare = last.sources[0].image, r.Bare && len(last.steps) == 1
	}
	if r.Bare && r.Base == scratch {
		return api.Errorf(api.ReasonInvalid, "the Dockerfile adds nothing to scratch, so there would be nothing to run")
	}
	return nil
}

func (r *reader) need(s *stage, from source) error {
	index, err := strconv.Atoi(from.image)
	isFlag := from.step != s.steps[0]
	switch {
	case from.problem != nil:
		return from.problem
	case from.stage == s:
		return at(from.step.Line, "a step cannot take files from its own stage")
	case from.stage != nil || from.image == scratch:
	case isFlag && err == nil && (index < 0 || index >= len(r.stages)):
		return at(from.step.Line, "there is no stage %d; the first is 0", index)
	case isFlag && (err == nil || r.stageNamed(from.image) != nil):
		return at(from.step.Line, "stage %s comes later; move it before this one", from.image)
	case slices.ContainsFunc(r.Images, func(u Use) bool { return u.Image == from.image }):
	case len(r.Images) == api.MaxImagesPerBuild:
		return at(from.step.Line, "a build may use %d images", api.MaxImagesPerBuild)
	default:
		r.Images = append(r.Images, Use{from.image, from.step})
	}
	return nil
}
