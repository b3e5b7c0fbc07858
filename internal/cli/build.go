package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/dockerfile"
)

// recipe is a build as the command line describes it.
type recipe struct {
	api.TemplateRequest
	// file is the Dockerfile, and dir the context if one is to be sent.
	file, dir string
	plan      *dockerfile.Plan
}

// addFlags adds those that `run` has too.
func (r *recipe) addFlags(cmd *cobra.Command, fileUsage string) {
	flags := cmd.Flags()
	flags.StringVarP(&r.file, "file", "f", "", fileUsage)
	addPairs(cmd, &r.BuildArgs, "build-arg", "", "set an ARG, as `KEY=VALUE`, or KEY to pass on your variable (repeatable)", true)
	flags.StringVar(&r.Target, "target", "", "build this `stage` (default: the last)")
	flags.BoolVar(&r.NoCache, "no-cache", false, "run every step, even those whose layer is cached")
	flags.BoolVar(&r.Pull, "pull", false, "ask the registries for newer base images")
}

func readDockerfile(name string) (string, error) {
	file, err := os.Stdin, error(nil)
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return "", fmt.Errorf("the Dockerfile: %w", err)
		}
		defer file.Close()
	}
	text, err := io.ReadAll(io.LimitReader(file, api.MaxDockerfileBytes+1))
	if len(text) > api.MaxDockerfileBytes {
		return "", fmt.Errorf("%s is over %d bytes, which is the limit for a Dockerfile", name, api.MaxDockerfileBytes)
	}
	return string(text), err
}

// load finds all the faults that need no server.
func (r *recipe) load() (err error) {
	if r.dir != "" {
		if info, err := os.Stat(r.dir); err != nil {
			return fmt.Errorf("the context: %w", err)
		} else if !info.IsDir() {
			return fmt.Errorf("the context %s is not a directory; a Dockerfile is named with -f", r.dir)
		}
	}
	if r.Base == "" || r.file != "" || r.dir != "" {
		named := r.file != ""
		r.file = cmp.Or(r.file, filepath.Join(r.dir, "Dockerfile"))
		if r.Dockerfile, err = readDockerfile(r.file); !named && errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("%w; name another with -f", err)
		} else if err != nil {
			return err
		}
	}
	if r.plan, err = dockerfile.Parse(r.Dockerfile, dockerfile.Options{Base: r.Base, Target: r.Target, Args: r.BuildArgs}); err != nil {
		return err
	}
	// A directory that nobody named may be large, or private, so it goes only if a step wants it.
	if r.dir == "" && r.plan.UsesContext {
		r.dir = filepath.Dir(r.file)
	}
	return nil
}

// submit sends the context, a copy of which goes to tee, and returns the request that uses it.
func (a *app) submit(ctx context.Context, c *client.Client, r *recipe, tee io.Writer) (api.TemplateRequest, error) {
	request := r.TemplateRequest
	var images []string
	for _, use := range r.plan.Images {
		images = append(images, use.Image)
	}
	request.RegistryAuth = credentials(ctx, images...)
	if r.dir == "" {
		return request, nil
	}
	blob, err := a.upload(ctx, c, "the context", func(w io.Writer) error { return dockerfile.PackContext(io.MultiWriter(w, tee), r.dir, r.file) })
	request.Context = blob.ID
	return request, err
}

// begin lets a request in flight finish, since the build's id would be lost with it.
func begin(ctx context.Context, c *client.Client, request api.TemplateRequest) (api.Template, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupWait)
	defer cancel()
	return c.CreateTemplate(ctx, request)
}

// watch shows a build's log on stderr, and returns the template once it is ready.
// If the build is ours, an interruption ends it.
func watch(ctx context.Context, c *client.Client, template api.Template, ours bool) (api.Template, error) {
	final, err := c.FollowTemplate(ctx, template.ID, 0, func(line api.TemplateLog) {
		if line.Level != api.LevelError {
			fmt.Fprintln(os.Stderr, plainText(line.Line))
		}
	})
	switch {
	case ctx.Err() != nil && ours:
		later, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupWait)
		defer cancel()
		if err := c.DeleteTemplate(later, template.ID); err != nil {
			warn("the build may still be running (%v); end it with: mayfly template rm %s", err, template.ID)
		} else {
			warn("the build has been ended and deleted")
		}
		return template, context.Cause(ctx)
	case err != nil:
		return template, fmt.Errorf("%w; the build goes on, or begins again once the server is back: mayfly template logs -f %s", err, template.ID)
	case final.Status != api.TemplateReady:
		return template, errors.New(withoutColour(final.Error))
	}
	return c.Template(ctx, template.ID)
}

// addCommandFlag takes a command in either of a Dockerfile's forms.
func addCommandFlag(cmd *cobra.Command, into *[]string, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) error {
		if strings.TrimSpace(text) == "" {
			return errors.New("it is empty")
		}
		if json.Unmarshal([]byte(text), into) != nil {
			*into = []string{"/bin/sh", "-c", text}
		}
		return nil
	})
}

func addSeconds(cmd *cobra.Command, seconds *int, name string, limit time.Duration, usage string) {
	cmd.Flags().Func(name, usage, func(text string) error {
		duration, err := parseDuration(text)
		if err != nil || duration < time.Second || duration > limit {
			return fmt.Errorf("give a duration from 1s to %s, such as 30s or 5m", brief(limit))
		}
		*seconds = int(duration / time.Second)
		return nil
	})
}

func (a *app) buildCommand() *cobra.Command {
	var (
		r     = recipe{TemplateRequest: api.TemplateRequest{Replace: true}}
		start api.Start
	)
	cmd := &cobra.Command{
		Use: "build NAME [CONTEXT]", Aliases: []string{"submit"}, Short: "Build a template from a Dockerfile, and print its id", Args: arguments(1, 2),
		Long: `Build a template from a Dockerfile, in a microVM, and print its id.

CONTEXT is the directory that COPY reads: by default, the Dockerfile's. It is sent
without what .dockerignore names. An earlier template named NAME is replaced once
this one is ready. Ctrl-C ends the build and deletes it.

To use the template, give NAME to --rootfs.`,
		Example: "  mayfly template build app .\n  mayfly template build web --base app --start 'npm start' --ready-port 3000",
	}
	r.addFlags(cmd, "the `Dockerfile`, or - for stdin (default CONTEXT/Dockerfile)")
	flags := cmd.Flags()
	flags.StringVar(&r.Base, "base", "", "begin with this `image`, if there is no Dockerfile, or it has no FROM")
	flags.StringArrayVar(&r.Egress, "egress", nil, "let the build's steps reach only what this `rule` allows (repeatable)")
	flags.StringVar(&r.Shape, "shape", "", "the `shape` to have ready; any other is prepared on first use (default "+api.DefaultShape+")")
	addSeconds(cmd, &r.TimeoutSeconds, "timeout", api.MaxBuildTimeout, "fail the build after this `duration` (default 1h)")
	addCommandFlag(cmd, &start.Command, "start", "have this `command` already running in every sandbox: a line for sh, or a JSON array")
	addCommandFlag(cmd, &start.ReadyCommand, "ready", "with --start: wait until this `command` succeeds")
	flags.IntVar(&start.ReadyPort, "ready-port", 0, "with --start: wait until this `port` takes connections")
	addSeconds(cmd, &start.TimeoutSeconds, "ready-timeout", api.MaxReadyTimeout, "with --start: wait for this `duration` at most (default 5m)")
	detach := flags.BoolP("detach", "d", false, "return as soon as the build is queued")
	format := addOutput(cmd)
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if r.Name = args[0]; len(args) > 1 {
			r.dir = args[1]
		}
		if start.Command != nil {
			r.Start = &start
		} else if start.ReadyCommand != nil || start.ReadyPort+start.TimeoutSeconds != 0 {
			return usageError(cmd, errors.New("--ready, --ready-port and --ready-timeout need --start"))
		}
		if err := api.CheckTemplateName(r.Name); err != nil {
			return usageError(cmd, err)
		}
		return cmp.Or(r.Start.Check(), r.load())
	}
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		request, err := a.submit(ctx, c, &r, io.Discard)
		if err != nil {
			return err
		}
		template, err := begin(ctx, c, request)
		if err == nil && !*detach {
			template, err = watch(ctx, c, template, true)
		}
		if err != nil {
			return err
		}
		return format.print(template, func(t *table) { t.row(template.ID) })
	})
	return cmd
}
