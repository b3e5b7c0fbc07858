// Package cli holds the commands that users run. They reach the product only
// through the client package.
package cli

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/version"
)

// Exit statuses, beyond a command's own. They follow timeout(1) and the shell.
const (
	exitFailure       = 1
	exitTimedOut      = 124
	exitMayflyFailure = 125 // of a verb that runs a command
	exitCannotRun     = 126
	exitNotFound      = 127
	exitSignalBase    = 128
)

// runsCommand, as an annotation, marks a verb whose exit status is a command's.
const runsCommand = "runs-command"

// exitStatus ends the program with a status and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// interrupted is the cause of a context that a signal ended.
type interrupted struct{ signal os.Signal }

func (interrupted) Error() string { return "interrupted" }

// Platform is what only a machine that can host VMs provides.
type Platform struct {
	Commands []*cobra.Command
	// ImageCommands are verbs of `mayfly image`, and AdminCommands of `mayfly admin`.
	ImageCommands, AdminCommands []*cobra.Command
	// StartDaemon starts the local daemon, and returns once it answers.
	StartDaemon func(context.Context) error
}

type app struct {
	Platform
	status *statusLine
}

func newApp(platform Platform) *app {
	return &app{Platform: platform, status: newStatusLine(os.Stderr)}
}

// Main runs the command line, and returns the exit status.
func Main(platform Platform) int {
	a := newApp(platform)
	cmd, err := a.root().ExecuteC()
	a.status.clear()
	return exitWith(cmd, err)
}

// Commands returns the tree of commands, from which the man pages are made.
func Commands(platform Platform) *cobra.Command { return newApp(platform).root() }

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "mayfly",
		Short: "Run and score untrusted code in disposable microVMs",
		Long: `Run and score untrusted code in disposable microVMs.

Commands go to the server at MAYFLY_URL, with the key in MAYFLY_API_KEY. With
neither set they go to the local daemon, which root starts on demand, and which
members of the group mayfly may use. MAYFLY_URL=ssh://HOST reaches that of another
machine. An operator sets MAYFLY_ACCOUNT to act for another account.`,
		Version: version.Version, SilenceErrors: true, SilenceUsage: true,
		DisableSuggestions: true, SuggestionsMinimumDistance: 2, // pointer makes them
	}
	root.SetFlagErrorFunc(flagError)
	root.AddCommand(a.runCommand(), a.tryCommand(), a.evalCommand(), a.sandboxCommand(), a.templateCommand(), a.imageCommand(), a.systemCommand(), a.mcpCommand(), versionCommand())
	root.AddCommand(a.whoamiCommand(), a.usageCommand(), a.keyCommand(), a.auditCommand(false), a.adminCommand(), a.relayCommand())
	root.AddCommand(a.Commands...)
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Args = knownTopic
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Args, completion.RunE = nil, helpOrRefuse
	addCompletions(root)
	return root
}

func exitWith(cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if cause, ok := errors.AsType[interrupted](err); ok {
		return dieOf(cause.signal)
	}
	fmt.Fprintln(os.Stderr, "mayfly:", printable(err.Error()+cmp.Or(remedy(err), pointer(cmd, err))))
	if cmd.Annotations[runsCommand] != "" {
		return exitMayflyFailure
	}
	return exitFailure
}

// remedy adds what only the command line knows.
func remedy(err error) string {
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case errors.Is(err, client.ErrSSH): // which has its own
	case api.ReasonOf(err) == api.ReasonUnauthorized && strings.HasPrefix(os.Getenv("MAYFLY_URL"), "ssh://"):
		return "; ssh:// needs no key, so you may unset MAYFLY_API_KEY"
	case errors.Is(err, http.ErrSchemeMismatch):
		return "; if the server has no TLS, MAYFLY_URL must begin with http://"
	case untrusted:
		return "; if the server's certificate is a private one, set SSL_CERT_FILE to its CA's file"
	case errors.Is(err, client.ErrNotMayfly) && strings.Contains(err.Error(), "http://") && strings.Contains(err.Error(), "400 Bad Request"):
		return "; if the server has TLS, MAYFLY_URL must begin with https://"
	case strings.Contains(err.Error(), api.ActAsHeader):
		return " (here that is --account, or MAYFLY_ACCOUNT)"
	case api.ReasonOf(err) == api.ReasonOverQuota:
		return " (`mayfly whoami` shows the quotas)"
	case strings.Contains(err.Error(), "cold_boot"):
		return " (the flag is --cold-boot)"
	case errors.Is(err, client.ErrConnect):
		return "; check that `mayfly serve` is running, and that MAYFLY_URL points at it"
	}
	return ""
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

// group is a command that only holds verbs.
func group(name, short string, verbs ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, SuggestionsMinimumDistance: 1, RunE: helpOrRefuse}
	cmd.SetFlagErrorFunc(func(failed *cobra.Command, err error) error {
		if failed == cmd && cmd.Flags().NArg() > 0 { // the flag is that verb's, if any's
			return unknownVerb(cmd, cmd.Flags().Arg(0))
		}
		return flagError(failed, err)
	})
	cmd.AddCommand(verbs...)
	return cmd
}

// arguments checks that there are from least to most arguments, or any more if most is negative.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || (most >= 0 && len(args) > most) {
			return usageError(cmd, errors.New("usage: "+cmd.UseLine()))
		}
		return nil
	}
}

// action is the body of a verb that talks to a server.
type action func(ctx context.Context, c *client.Client, args []string) error

// connected runs an action with a client, and a context that a signal cancels.
func (a *app) connected(act action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx, stop := untilSignal(cmd.Context())
		defer stop()
		c, err := a.connect(ctx)
		if err == nil {
			err = act(ctx, c, args)
		}
		return withInterruption(ctx, err)
	}
}

func withInterruption(ctx context.Context, err error) error {
	_, commandEnded := errors.AsType[exitStatus](err) // and it had the signal
	if cause, ok := errors.AsType[interrupted](context.Cause(ctx)); ok && err != nil && !commandEnded {
		return cause
	}
	return err
}

// untilSignal returns a context that the first Ctrl-C or termination cancels, so
// that there is time to clean up. A second ends the program.
func untilSignal(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	notifyUnlessIgnored(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		select {
		case received := <-signals:
			cancel(interrupted{received})
		case <-ctx.Done():
		}
		signal.Stop(signals)
	}()
	return ctx, func() { cancel(nil) }
}

// notifyUnlessIgnored respects nohup.
func notifyUnlessIgnored(to chan<- os.Signal, signals ...os.Signal) {
	for _, s := range signals {
		if s != syscall.SIGHUP || !signal.Ignored(s) {
			signal.Notify(to, s)
		}
	}
}

func (a *app) connect(ctx context.Context) (*client.Client, error) {
	c, err := client.FromEnv()
	if err != nil {
		return nil, fmt.Errorf("MAYFLY_URL: %w", err)
	}
	c.OnWait = a.status.show
	if c.Local() && c.Health(ctx) != nil {
		err = a.StartDaemon(ctx)
	}
	if err != nil && os.Geteuid() != 0 && !strings.Contains(err.Error(), "MAYFLY_URL") {
		err = fmt.Errorf("%w; or set MAYFLY_URL to use a server", err)
	}
	return c, err
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print Mayfly's version", Args: arguments(0, 0)}
	format := addFormat(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		return format.print(map[string]string{"version": version.Version}, func(t *table) { t.row("mayfly " + version.Version) })
	}
	return cmd
}
