//go:build linux

package manual

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/internal/cli"
	"github.com/mayfly-vm/mayfly/internal/operator"
)

// commands returns every command, with the root first.
var commands = sync.OnceValue(func() []*cobra.Command {
	root := cli.Commands(cli.Platform{Commands: operator.Commands(), ImageCommands: operator.ImageCommands(), AdminCommands: operator.AdminCommands()})
	root.InitDefaultCompletionCmd()
	all := []*cobra.Command{root}
	for i := 0; i < len(all); i++ {
		all[i].InitDefaultHelpFlag()
		all = append(all, all[i].Commands()...)
	}
	return all
})

// messages returns, by file, the product's Go strings that have several words.
func messages(t *testing.T) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, dir := range []string{"api", "client", "internal"} {
		err := fs.WalkDir(repository, dir, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
				return err
			}
			var words scanner.Scanner
			source := []byte(read(t, name))
			words.Init(token.NewFileSet().AddFile(name, -1, len(source)), source, nil, 0)
			for _, kind, literal := words.Scan(); kind != token.EOF; _, kind, literal = words.Scan() {
				if text, _ := strconv.Unquote(literal); kind == token.STRING && strings.Contains(text, " ") {
					all[name] += "… " + text + "\n" // one that begins with the word mayfly is not a command line
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return all
}

// commandLines finds those that are quoted, or that begin a line or follow a pipe, up to what is the shell's or another program's.
func commandLines(text string) (all []string) {
	end := regexp.MustCompile(` -- | [|&#<>]|\)`)
	for _, pattern := range []string{"`(?:sudo )?mayfly ([^`]+)`", `'mayfly ([^']+)'`, `(?m)(?:^ *|\| |\$\(|: )(?:sudo (?:-E )?)?(?:\w+=\S* )*(?:bin/)?mayfly (.+)$`} {
		for _, line := range matches(pattern, text) {
			all = append(all, end.Split(line, 2)[0])
		}
	}
	return all
}

var (
	shellWord = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|\S)+`)
	verb      = regexp.MustCompile(`^[a-z][a-z-]*$`)
)

// find returns the command that a line runs, and its other words.
func find(line string) (*cobra.Command, []string) {
	cmd, words := commands()[0], shellWord.FindAllString(line, -1)
	for len(words) > 0 {
		i := slices.IndexFunc(cmd.Commands(), func(c *cobra.Command) bool { return c.Name() == words[0] || c.HasAlias(words[0]) })
		if i < 0 {
			break
		}
		cmd, words = cmd.Commands()[i], words[1:]
	}
	return cmd, words
}

func hasFlag(cmd *cobra.Command, word string) bool {
	if name, long := strings.CutPrefix(word, "--"); long {
		name, _, _ = strings.Cut(name, "=")
		return cmd.Flags().Lookup(name) != nil
	}
	return cmd.Flags().ShorthandLookup(word[1:2]) != nil
}

func TestEveryCommandLineIsOfThisVersion(t *testing.T) {
	sources := messages(t)
	maps.Copy(sources, pages(t))
	maps.Copy(sources, texts(t, "sdk/python/src/*/*.py", "sdk/typescript/src/*.ts"))
	for _, cmd := range commands() {
		sources["the examples of "+cmd.CommandPath()] = cmd.Example
	}
	checked := 0
	for name, text := range sources {
		for _, line := range commandLines(text) {
			cmd, words := find(line)
			if checked++; cmd.HasSubCommands() && cmd.Args == nil && len(words) > 0 && verb.MatchString(words[0]) {
				t.Errorf("%s has `mayfly %s`, and there is no verb %s", name, line, words[0])
			}
			for _, word := range words {
				if strings.HasPrefix(word, "-") && strings.Trim(word, "-") != "" && !hasFlag(cmd, word) {
					t.Errorf("%s has `mayfly %s`, and there is no flag %s", name, line, word)
				}
			}
		}
	}
	if checked < 300 {
		t.Errorf("only %d command lines were found", checked)
	}
}

// foreignFlags are other programs', or are said not to exist, or stand for several.
var foreignFlags = strings.Fields("--firecracker --git --platform --link --parents --keep-git-dir --secret --permanent --zone --add-interface --reload --no-sandbox-cleanup")

func TestEveryFlagThatIsNamedAloneExists(t *testing.T) {
	named := map[string][]string{}
	for name, page := range pages(t) {
		named[name] = matches("`(--[a-z][a-z0-9-]*)", page)
	}
	for name, text := range messages(t) {
		named[name] = matches(`(?:^|\s)(--[a-z][a-z0-9-]*)`, text)
	}
	for name, flags := range named {
		for _, flag := range flags {
			if !slices.Contains(foreignFlags, flag) && !slices.ContainsFunc(commands(), func(cmd *cobra.Command) bool { return hasFlag(cmd, flag) }) {
				t.Errorf("%s names %s, which no command has", name, flag)
			}
		}
	}
}

func TestEveryVerbHasAnExampleOfItself(t *testing.T) {
	needsArguments := regexp.MustCompile(`^\S+ [^[]`)
	for _, cmd := range commands() {
		shows := func(line string) bool {
			shown, _ := find(line)
			return shown.Short == cmd.Short // a few are in two places
		}
		if (needsArguments.MatchString(cmd.Use) || cmd.Example != "") && !cmd.HasSubCommands() && !slices.ContainsFunc(commandLines(cmd.Example), shows) {
			t.Errorf("`%s --help` has no example of it", cmd.CommandPath())
		}
	}
}
