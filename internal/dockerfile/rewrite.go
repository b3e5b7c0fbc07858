package dockerfile

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Rewrite returns the Dockerfile with each image under the name that local has for it.
func (p *Plan) Rewrite(local map[string]string) string {
	lines := slices.Clone(p.lines)
	for _, s := range slices.Backward(p.stages) {
		for _, from := range s.sources[1:] {
			if name := from.nameAmong(p.stages, local); name != "" {
				flag := regexp.MustCompile(`([-,=]from=["']?)` + regexp.QuoteMeta(from.written) + `(["']?(?:[\s,\\\x60]|$))`)
				for i := from.step.Line - 1; i < from.end && !replaceFirst(&lines[i], flag, name); i++ {
				}
			}
		}
		from := s.sources[0]
		// No image has been fetched for a stage that is not needed.
		line := "FROM " + cmp.Or(from.nameAmong(p.stages, local), scratch)
		if s.name != "" {
			line += " AS " + s.name
		}
		if from.step.Line == 0 {
			lines[from.end-1] = line + "\n" + lines[from.end-1]
			continue
		}
		clear(lines[from.step.Line-1 : from.end])
		lines[from.step.Line-1] = line
	}
	return strings.Join(lines, "\n")
}

func (s source) nameAmong(stages []*stage, local map[string]string) string {
	if s.stage == nil {
		return local[s.image]
	}
	// Docker ignores the case of a stage's name, and buildah does not.
	return cmp.Or(s.stage.name, strconv.Itoa(slices.Index(stages, s.stage)))
}

func replaceFirst(line *string, flag *regexp.Regexp, name string) bool {
	at := flag.FindStringSubmatchIndex(*line)
	if at == nil || strings.HasPrefix(strings.TrimSpace(*line), "#") {
		return false
	}
	*line = (*line)[:at[3]] + name + (*line)[at[4]:]
	return true
}

var announcement = regexp.MustCompile(`(?:\[(\d{1,6})/\d+\] )?STEP (\d{1,6})/(\d{1,6}): `)

// StepIn returns the step that a line of buildah's output announces, if it does. A base
// image's ONBUILD steps count as its FROM.
func (p *Plan) StepIn(line string) (Step, bool) {
	match := announcement.FindStringSubmatch(line)
	if match == nil {
		return Step{}, false
	}
	var numbers [3]int
	for i := range numbers {
		numbers[i], _ = strconv.Atoi(match[i+1])
	}
	if index := max(numbers[0], 1) - 1; index < len(p.stages) && numbers[1] <= numbers[2] {
		steps := p.stages[index].steps
		return steps[max(0, len(steps)-1-(numbers[2]-numbers[1]))], true
	}
	return Step{}, false
}
