package cli

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

// explain gives a command its examples, and any details that its Short leaves out.
func explain(cmd *cobra.Command, details string, examples ...string) *cobra.Command {
	if details != "" {
		addParagraph(cmd, details)
	}
	if len(examples) > 0 {
		cmd.Example = "  " + strings.Join(examples, "\n  ")
	}
	return cmd
}

func addParagraph(cmd *cobra.Command, text string) {
	cmd.Long = cmp.Or(cmd.Long, cmd.Short+".") + "\n\n" + text
}

// terms are the arguments that many verbs take.
var terms = map[string]string{
	"SANDBOX":  "SANDBOX is an id or a name, from 'mayfly sandbox list'.",
	"PROCESS":  "PROCESS is an id, from 'mayfly sandbox process list'.",
	"SNAPSHOT": "SNAPSHOT is an id or a name, from 'mayfly sandbox snapshot list'.",
	"NETWORK":  "NETWORK is an id or a name, from 'mayfly sandbox network list'.",
	"DISK":     "DISK is an id or a name, from 'mayfly sandbox disk list'.",
	"TEMPLATE": "TEMPLATE is an id or a name, from 'mayfly template list'.",
	"HOST":     "HOST is an id, from 'mayfly admin host list'.",
}

var placeholder = regexp.MustCompile(`[A-Z]+`)

// defineTerms has each verb beneath cmd say what its arguments are, since its help may be read alone.
func defineTerms(cmd *cobra.Command) *cobra.Command {
	var lines []string
	for _, word := range placeholder.FindAllString(cmd.Use, -1) {
		if line := terms[word]; !strings.Contains(cmd.Long, line) {
			lines = append(lines, line)
		}
	}
	explain(cmd, strings.Join(lines, "\n"))
	for _, verb := range cmd.Commands() {
		defineTerms(verb)
	}
	return cmd
}
