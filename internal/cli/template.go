package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func (a *app) templateCommand() *cobra.Command {
	remove := &cobra.Command{Use: "rm TEMPLATE...", Short: "Delete templates, end their builds, and print their ids", Args: arguments(1, -1)}
	explain(remove, `A name deletes every build of that name. Sandboxes and snapshots that were made
from one are not affected.`,
		"mayfly template rm app")
	remove.RunE = removeEach(a, remove, idOfTemplate, func(ctx context.Context, c *client.Client, arg string) (api.Template, error) {
		template, err := c.Template(ctx, arg)
		if err != nil {
			return template, err
		}
		return template, c.DeleteTemplate(ctx, arg)
	})
	cmd := group("template", "Build root images from Dockerfiles", a.buildCommand(), a.listTemplatesCommand(), a.showTemplateCommand(), a.templateLogsCommand(), remove)
	cmd.Long = cmd.Short + ".\n\nA template is such an image, and --rootfs takes its name. A name may have several\nbuilds: sandboxes use the newest that is ready."
	cmd.Example = "  mayfly template build app .\n  mayfly run --rootfs app -- make test"
	return defineTerms(cmd)
}

func idOfTemplate(template api.Template) string { return template.ID }

func (a *app) listTemplatesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List templates, newest first", Args: arguments(0, 0)}
	explain(cmd, "", "mayfly template list")
	quiet := cmd.Flags().BoolP("quiet", "q", false, "print only ids")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		found, err := c.Templates(ctx)
		if err != nil {
			return err
		}
		if *quiet {
			return printIDs(format, found, idOfTemplate)
		}
		return format.print(found, func(t *table) {
			t.row("ID", "NAME", "STATUS", "BASE", "SIZE", "CREATED")
			for _, one := range found {
				t.row(one.ID, one.Name, string(one.Status)+inBucket(one.Durable), one.Base, size(one.SizeBytes), localTime(&one.CreatedAt))
			}
		})
	})
	return cmd
}

func quoted(argv []string) string {
	if len(argv) == 0 {
		return ""
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(argv) // strings cannot fail
	return strings.TrimSpace(text.String())
}

// serving returns the id of the build that sandboxes get by this one's name, if that is another.
func serving(ctx context.Context, c *client.Client, one api.Template) (string, error) {
	if one.Status == api.TemplateReady {
		return "", nil
	}
	all, err := c.Templates(ctx)
	for _, other := range all {
		if other.Name == one.Name && other.Status == api.TemplateReady {
			return other.ID, nil
		}
	}
	return "", err
}

func (a *app) showTemplateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show TEMPLATE", Aliases: []string{"get"}, Short: "Describe a template", Args: arguments(1, 1)}
	explain(cmd, "A name means its newest build.", "mayfly template show app")
	withText := cmd.Flags().Bool("dockerfile", false, "print only its Dockerfile")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		one, err := c.Template(ctx, args[0])
		if err != nil {
			return err
		}
		if *withText && !format.json {
			_, err := fmt.Print(printable(one.Dockerfile))
			return err
		}
		other, err := serving(ctx, c, one)
		if err != nil {
			return err
		}
		return format.print(one, func(t *table) {
			t.fields([][2]string{
				{"id", one.ID}, {"name", one.Name}, {"status", string(one.Status)}, {"base", one.Base}, {"shape", one.Shape}, {"size", size(one.SizeBytes)},
				{"command", quoted(one.Command)}, {"created", localTime(&one.CreatedAt)}, {"built", localTime(one.BuiltAt)}, {"attempts", strconv.Itoa(one.Attempts)},
			})
			if one.Start != nil {
				t.fields([][2]string{{"start", quoted(one.Start.Command)}, {"ready", quoted(one.Start.ReadyCommand)}})
			}
			if one.Start != nil && one.Start.ReadyPort != 0 {
				t.row("ready port", one.Start.ReadyPort)
			}
			if other != "" {
				t.row("in use", other+", an earlier build")
			}
			label := "error"
			for line := range strings.Lines(one.Error) {
				t.row(label, strings.TrimSuffix(line, "\n"))
				label = ""
			}
		})
	})
	return cmd
}

func (a *app) templateLogsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "logs TEMPLATE", Short: "Print the log of a template's build", Args: arguments(1, 1)}
	explain(cmd, "A name means its newest build.", "mayfly template logs app --follow")
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until the build ends; the exit status is 1 if it fails")
	attempt := cmd.Flags().Uint16("attempt", 0, "print only the attempt with this `number`; a restart of the server begins a new one")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		if !*follow {
			text, err := c.TemplateLog(ctx, args[0], int(*attempt))
			if err == nil && format.json {
				return format.print(map[string]string{"log": text}, nil)
			} else if err == nil {
				_, err = fmt.Print(plainText(text))
			}
			return err
		}
		frames := json.NewEncoder(os.Stdout)
		final, err := c.FollowTemplate(ctx, args[0], int(*attempt), func(line api.TemplateLog) {
			if format.json {
				_ = frames.Encode(line) // as for Println
			} else {
				fmt.Println(plainText(line.Line))
			}
		})
		if err == nil && format.json {
			err = frames.Encode(final)
		}
		if first, _, _ := strings.Cut(final.Error, "\n"); err == nil && final.Status != api.TemplateReady {
			return fmt.Errorf("the build has failed: %s", first)
		}
		return err
	})
	return cmd
}
