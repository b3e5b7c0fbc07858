package problem

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/internal/language"
)

// fence matches a line that opens or closes a block of code. One that opens may follow some words.
var fence = regexp.MustCompile("(?m)^(?:([ \t]*)(`{3,})[ \t]*([\\w+#.-]*)[^`\n]*|[^`\n]*[.:] *(`{3,})([a-z]+)\r?)$")

type block struct {
	tag, code string
	// opened says that it has no opening fence, because the prompt had that.
	opened bool
}

// extractCode returns the last block that defines the function. Failing that, it returns the text itself if that does,
// or else the longest of the likeliest blocks. l is nil for an unknown language.
func extractCode(text string, l *language.Language, function string) string {
	rank := func(b block) int {
		switch {
		case b.opened:
			return 3
		case b.tag == "":
			return 1
		case l == nil || slices.Contains(l.Names, b.tag):
			return 2
		}
		return 0
	}
	blocks := blocksOf(text)
	if function != "" {
		defines := definition(function)
		for _, b := range slices.Backward(blocks) {
			if rank(b) > 0 && defines.MatchString(b.code) {
				return withHelpers(b.code, blocks, defines)
			}
		}
		if defines.MatchString(text) && !slices.ContainsFunc(blocks, func(b block) bool { return defines.MatchString(b.code) }) {
			return text // the fences are in its comments
		}
	}
	return slices.MaxFunc(blocks, func(a, b block) int { return cmp.Or(rank(a)-rank(b), len(a.code)-len(b.code)) }).code
}

var anyDefinition = regexp.MustCompile(`(?m)^(?:def|class|function|fn) +(\w+)`)

// withHelpers puts before code the other blocks that define what it calls.
func withHelpers(code string, blocks []block, defines *regexp.Regexp) string {
	const mostBlocks, mostNames = 16, 16
	for _, b := range slices.Backward(blocks[:min(len(blocks), mostBlocks)]) {
		if !defines.MatchString(b.code) && slices.ContainsFunc(anyDefinition.FindAllStringSubmatch(b.code, mostNames), func(m []string) bool {
			return strings.Contains(code, m[1]+"(") && !strings.Contains(code, m[0]+"(")
		}) {
			code = b.code + "\n" + code
		}
	}
	return code
}

// blocksOf returns at least one. A block that is never closed runs to the end.
func blocksOf(text string) (blocks []block) {
	var (
		code          strings.Builder
		indent, ticks string
		open          *block
	)
	for line := range strings.Lines(text) {
		match := fence.FindStringSubmatch(strings.TrimSuffix(line, "\n"))
		bare := match != nil && match[3]+match[5] == ""
		switch {
		case open == nil && bare && match[1] == "" && blocks == nil && looksLikeCode.MatchString(code.String()):
			blocks = append(blocks, block{code: code.String(), opened: true})
		case open == nil && match != nil:
			indent, ticks, open = match[1], match[2]+match[4], &block{tag: strings.ToLower(match[3] + match[5])}
			code.Reset()
		case open != nil && bare && len(match[2]) >= len(ticks) && len(match[1]) <= len(indent)+3:
			blocks, open = append(blocks, block{tag: open.tag, code: code.String()}), nil
		case open != nil && match == nil && strings.Count(line, "`") == len(ticks) && strings.HasSuffix(strings.TrimSpace(line), ticks):
			last, _, _ := strings.Cut(strings.TrimPrefix(line, indent), ticks)
			blocks, open = append(blocks, block{tag: open.tag, code: code.String() + last + "\n"}), nil
		default:
			code.WriteString(strings.TrimPrefix(line, indent))
		}
	}
	if open != nil {
		return append(blocks, block{tag: open.tag, code: code.String()})
	}
	if blocks == nil {
		return []block{{code: text}}
	}
	return blocks
}

var looksLikeCode = regexp.MustCompile(`^(\r?\n)*(  |\t|(def|import|from|function|func|fn|use|package) )\s*\S`)
