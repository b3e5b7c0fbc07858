package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

// hostSuffix keeps a sandbox's name from standing for a real host.
const hostSuffix = ".mayfly"

// addSSHKeys adds a flag that takes a public key, or a file of them.
func addSSHKeys(cmd *cobra.Command, into *[]string, name, usage string) {
	cmd.Flags().Func(name, usage+": a .pub `file`, or the key itself (repeatable)", func(text string) error {
		file, err := os.Open(text)
		if err == nil {
			defer file.Close()
			var data []byte
			data, err = io.ReadAll(io.LimitReader(file, api.MaxCreateBodyBytes))
			text = string(data)
		} else if strings.Contains(text, " AAAA") {
			err = nil
		}
		if strings.Contains(text, "PRIVATE KEY") {
			return errors.New("that is a private key; give the .pub file")
		}
		had := len(*into)
		for line := range strings.Lines(text) {
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
				*into = append(*into, line)
			}
		}
		if err == nil && len(*into) == had {
			err = errors.New("it has no key")
		}
		return err
	})
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:=+,@-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// sshOptions reach the sandbox that target, a word for the shell, names. They carry the
// server's address, but never the key.
func sshOptions(target, user string) ([][2]string, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var words []string
	if url := os.Getenv("MAYFLY_URL"); url != "" {
		words = []string{"env", shellWord("MAYFLY_URL=" + url)}
	} else if dir := os.Getenv("MAYFLY_DATA_DIR"); dir != "" {
		dir, _ = filepath.Abs(dir)
		words = []string{"env", shellWord("MAYFLY_DATA_DIR=" + dir)}
	}
	proxy := strings.ReplaceAll(strings.Join(append(words, shellWord(self)), " "), "%", "%%") + " sandbox ssh-proxy " + target
	if user = cmp.Or(user, "root"); !plainWord.MatchString(user) {
		return nil, fmt.Errorf("%q is not a user's name", user)
	}
	if strings.ContainsAny(proxy, "\r\n") {
		return nil, errors.New("the path of mayfly or of its server has a line break, which SSH's settings cannot hold")
	}
	return [][2]string{
		{"User", user}, {"ProxyCommand", proxy},
		// The API has already said who is at the other end, and a fork or a cold boot changes its key.
		{"StrictHostKeyChecking", "no"}, {"UserKnownHostsFile", os.DevNull}, {"LogLevel", "ERROR"},
		{"ForwardAgent", "no"}, {"ForwardX11", "no"},
	}, nil
}

func (a *app) sshConfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "ssh-config [SANDBOX]", Short: "Print the settings with which ssh, scp, sftp and rsync reach sandboxes", Args: arguments(0, 1),
		Long: `Print the settings with which ssh, scp, sftp and rsync reach a sandbox as
NAME.mayfly. With no SANDBOX they cover every sandbox. The image needs no sshd.
The settings do not hold the API key: where one is needed, ssh must have
MAYFLY_API_KEY in its environment.`,
		Example: "  mayfly sandbox ssh-config >>~/.ssh/config\n  ssh work.mayfly",
	}
	user := cmd.Flags().StringP("user", "u", "", "log in as this `user` (default root)")
	format := addOutput(cmd)
	show := func(host, target string) error {
		options, err := sshOptions(target, *user)
		if err != nil {
			return err
		}
		all, text := map[string]string{"Host": host}, "Host "+host+"\n"
		for _, option := range options {
			all[option[0]], text = option[1], text+"  "+option[0]+" "+option[1]+"\n"
		}
		if format.json {
			return format.print(all, nil)
		}
		_, err = fmt.Print(text)
		return err
	}
	one := a.inSandbox(func(ctx context.Context, c *client.Client, id string, _ []string) error {
		sb, err := c.Get(ctx, id)
		if err != nil {
			return err
		}
		return show(sb.Name+hostSuffix, shellWord(sb.ID))
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return show("*"+hostSuffix, "'%h'")
		}
		return one(cmd, args)
	}
	return cmd
}

func (a *app) sshProxyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ssh-proxy SANDBOX", Short: "Join stdin and stdout to a sandbox's SSH server; ssh-config uses it", Args: arguments(1, 1)}
	explain(cmd, "It is the ProxyCommand in the settings that 'mayfly sandbox ssh-config' prints.",
		"ssh -o ProxyCommand='mayfly sandbox ssh-proxy work' root@work.mayfly")
	cmd.PreRun = func(_ *cobra.Command, args []string) { args[0] = strings.TrimSuffix(args[0], hostSuffix) }
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, _ []string) error {
		conn, err := c.SSH(ctx, id)
		if err != nil {
			return err
		}
		defer conn.Close()
		go func() {
			_, _ = io.Copy(conn, os.Stdin)
			_ = conn.CloseWrite()
		}()
		_, err = io.Copy(os.Stdout, conn)
		return err
	})
	return cmd
}

func runSSH(id, user, identity string, command []string) error {
	options, err := sshOptions(shellWord(id), user)
	if err != nil {
		return err
	}
	args := []string{"-t"}
	for _, option := range options {
		args = append(args, "-o", option[0]+"="+option[1])
	}
	if identity != "" {
		args = append(args, "-i", identity)
	}
	args = append(args, "--", id+hostSuffix)
	for _, word := range command {
		args = append(args, shellWord(word))
	}
	ssh := exec.Command("ssh", args...)
	ssh.Stdin, ssh.Stdout, ssh.Stderr = os.Stdin, os.Stdout, os.Stderr
	err = ssh.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 {
		return exitStatus(exit.ExitCode())
	}
	return err
}
