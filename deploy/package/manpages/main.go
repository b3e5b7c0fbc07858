// Command manpages writes mayfly's man pages and shell completions beneath a directory, as in /usr/share.
package main

import (
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"github.com/mayfly-vm/mayfly/internal/cli"
	"github.com/mayfly-vm/mayfly/internal/operator"
	"github.com/mayfly-vm/mayfly/internal/version"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: manpages DIRECTORY")
		os.Exit(2)
	}
	if err := generate(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "manpages:", err)
		os.Exit(1)
	}
}

func generate(share string) error {
	for _, pair := range os.Environ() { // which would show as flags' defaults
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "MAYFLY_") {
			_ = os.Unsetenv(name)
		}
	}
	root := cli.Commands(cli.Platform{Commands: operator.Commands(), ImageCommands: operator.ImageCommands(), AdminCommands: operator.AdminCommands()})
	root.Long += "\n\nThe manual is installed in share/doc/mayfly, beneath /usr or /usr/local."
	guest := &cobra.Command{
		Use: "mayfly-guest", Short: "Process 1 and agent of every Mayfly VM",
		Long: "mayfly puts this program into each VM, and looks for it in its own directory. It does nothing on the host.",
	}
	return errors.Join(
		write(share+"/bash-completion/completions/mayfly", func(w io.Writer) error { return root.GenBashCompletionV2(w, true) }),
		write(share+"/zsh/site-functions/_mayfly", root.GenZshCompletion),
		write(share+"/fish/vendor_completions.d/mayfly.fish", func(w io.Writer) error { return root.GenFishCompletion(w, true) }),
		writePages(share+"/man/man1", root), writePages(share+"/man/man1", guest))
}

// literal keeps help's text, which cobra takes for Markdown, as it is.
var literal = strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "<", `\<`, ">", `\>`, "[", `\[`, "~", `\~`)

// describeFlags words a command's flags as --help does, and hides them from cobra, which would leave out their arguments' names.
func describeFlags(cmd *cobra.Command) string {
	var options strings.Builder
	cmd.InitDefaultHelpFlag()
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		alone := pflag.NewFlagSet("", pflag.ContinueOnError)
		alone.AddFlag(f)
		if name, usage, shown := strings.Cut(strings.TrimSpace(alone.FlagUsages()), "  "); shown {
			fmt.Fprintf(&options, "**%s**\n\t%s\n\n", literal.Replace(name), literal.Replace(strings.TrimSpace(usage)))
		}
		f.Hidden = true
	})
	return options.String()
}

func writePages(dir string, cmd *cobra.Command) error {
	if line := cmd.UseLine(); strings.HasSuffix(line, " [flags]") && !strings.Contains(cmd.Use, "[flags]") {
		cmd.Use += " [flags]" // which cobra adds only while some are shown
	}
	cmd.DisableAutoGenTag = true
	cmd.Long = literal.Replace(cmp.Or(cmd.Long, cmd.Short)) + "\n\n# OPTIONS\n" + describeFlags(cmd)
	err := write(filepath.Join(dir, strings.ReplaceAll(cmd.CommandPath(), " ", "-")+".1.gz"), func(w io.Writer) error {
		packed, _ := gzip.NewWriterLevel(w, gzip.BestCompression) // the level is valid
		return errors.Join(doc.GenMan(cmd, &doc.GenManHeader{Source: "Mayfly " + version.Version, Manual: "Mayfly"}, packed), packed.Close())
	})
	for _, verb := range cmd.Commands() {
		if verb.IsAvailableCommand() {
			err = errors.Join(err, writePages(dir, verb))
		}
	}
	return err
}

func write(path string, fill func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(fill(file), file.Close())
}
