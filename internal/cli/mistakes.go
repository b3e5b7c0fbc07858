package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
)

// flagError replaces what strconv says of a bad number.
func flagError(cmd *cobra.Command, err error) error {
	if bad, ok := errors.AsType[*strconv.NumError](err); ok {
		want := map[string]string{"ParseUint": "a whole number, 0 or more", "ParseFloat": "a number", "ParseBool": "true or false"}[bad.Func]
		if errors.Is(bad, strconv.ErrRange) {
			want = "a smaller number"
		} else if want == "" {
			want = "a whole number"
		}
		err = errors.New(strings.Replace(err.Error(), bad.Error(), "give "+want, 1))
	}
	return usageError(cmd, err)
}

// helpOrRefuse is the body of a command that only holds verbs.
func helpOrRefuse(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	return unknownVerb(cmd, args[0])
}

// nearVerbs adds to cobra's suggestions the verbs that have the same letters.
func nearVerbs(group *cobra.Command, typed string) []string {
	letters := func(word string) string { return string(slices.Sorted(slices.Values([]rune(word)))) }
	near := group.SuggestionsFor(typed)
	for _, verb := range group.Commands() {
		if verb.IsAvailableCommand() && letters(verb.Name()) == letters(typed) {
			near = append([]string{verb.Name()}, near...)
		}
	}
	return near
}

func unknownVerb(group *cobra.Command, verb string) error {
	typed := strings.TrimPrefix(group.CommandPath(), "mayfly ") + " " + verb
	if near := nearVerbs(group, verb); len(near) > 0 {
		return fmt.Errorf("there is no `%s`; did you mean `%s`?", typed, near[0])
	}
	return usageError(group, fmt.Errorf("this version of Mayfly has no `%s`", typed))
}

// knownTopic makes help with a verb that does not exist an error.
func knownTopic(help *cobra.Command, args []string) error {
	topic, rest, err := help.Root().Find(args)
	if err == nil && len(rest) > 0 && topic.HasSubCommands() {
		return unknownVerb(topic, rest[0])
	}
	return err
}

var (
	unknownCommand = regexp.MustCompile(`^unknown command "(.*)" for "mayfly"$`)
	fieldName      = regexp.MustCompile(`\b[a-z]+(_[a-z]+)+\b`)
)

// flagsOfFields are those that are not just a field's name with dashes.
var flagsOfFields = map[string]string{
	"snapshot_id": "snapshot", "host_id": "host", "use_path_style": "path-style", "minimum_seconds": "minimum",
}

// pointer says, in the command line's terms, where to go after an error from cobra or from the API.
func pointer(cmd *cobra.Command, err error) string {
	if match := unknownCommand.FindStringSubmatch(err.Error()); match != nil {
		if verb, rest, _ := cmd.Root().Find([]string{"sandbox", match[1]}); len(rest) == 0 {
			return fmt.Sprintf("; did you mean `%s`?", verb.CommandPath())
		}
		if near := nearVerbs(cmd.Root(), match[1]); len(near) > 0 {
			return fmt.Sprintf("; did you mean `mayfly %s`?", near[0])
		}
		return "; see `mayfly --help`"
	}
	if strings.HasPrefix(err.Error(), "required flag") {
		return fmt.Sprintf("; see `%s --help`", cmd.CommandPath())
	}
	if api.ReasonOf(err) == "" {
		return ""
	}
	var flags []string
	for _, field := range fieldName.FindAllString(err.Error(), -1) {
		name, renamed := flagsOfFields[field]
		if !renamed {
			name = strings.ReplaceAll(field, "_", "-")
		}
		if hint := field + " is --" + name; cmd.Flags().Lookup(name) != nil && !slices.Contains(flags, hint) {
			flags = append(flags, hint)
		}
	}
	if len(flags) == 0 {
		return ""
	}
	return " (here " + strings.Join(flags, ", and ") + ")"
}
