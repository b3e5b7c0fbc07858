package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/mayfly-vm/mayfly/api"
)

// sessionLabel is on every sandbox that a session makes.
const sessionLabel = "mcp-session"

func (s *server) addSandboxTools() {
	add(s, tool{
		name: "create_sandbox", title: "Create a sandbox", timed: true,
		description: fmt.Sprintf("Create a Linux microVM, ready for commands. Its files and processes last until you destroy it or this session ends. "+
			"You may have %d at once; reuse one where you can.", s.MaxSandboxes),
		refine: func(p map[string]*jsonschema.Schema) {
			p["rootfs"].Description = fmt.Sprintf("The image: %s. Default: %s. %s is Debian with bash, python3 and curl; %s adds compilers, Node, pandas and matplotlib; %s adds Chromium. "+
				"The first use of an image takes minutes", s.rootfsChoices(), cmp.Or(s.Rootfs, api.DefaultRootfs), api.DefaultRootfs, api.DevboxRootfs, api.BrowserRootfs)
			p["shape"].Description = "CPUs and memory, such as s-2vcpu-4gb. Default: " + cmp.Or(s.Shape, api.DefaultShape)
			if p["egress"].Description = egressSyntax + ". Leave it out for the user's default, which may allow the whole internet"; s.LockEgress {
				p["egress"].Description = "Leave this out: the user has fixed the rules"
			}
		},
	}, (*call).create)
	add(s, tool{
		name: "fork_sandbox", title: "Fork a sandbox", timed: true,
		description: "Copy a sandbox, with its files, running processes, Python variables and egress rules. The copies are independent, and the original goes on. " +
			"Set up once and fork to try alternatives, or fork before a risky step.",
	}, (*call).fork)
	add(s, tool{
		name: "list_sandboxes", title: "List sandboxes", readOnly: true,
		description: "List this session's sandboxes, with their background processes. One that has died is listed once, with the reason.",
	}, (*call).list)
	add(s, tool{
		name: "destroy_sandbox", title: "Destroy a sandbox", destructive: true, idempotent: true,
		description: "Destroy a sandbox with all its files and processes. This cannot be undone. Its forks are not affected.",
	}, (*call).destroy)
}

type sandbox struct {
	SandboxID    string `json:"sandbox_id"`
	Status       string `json:"status"`
	StatusReason string `json:"status_reason,omitempty"`
	Rootfs       string `json:"rootfs"`
	Shape        string `json:"shape"`
	ForkedFrom   string `json:"forked_from,omitempty"`
}

func describe(sb api.Sandbox) sandbox {
	return sandbox{SandboxID: sb.ID, Status: string(sb.Status), StatusReason: shorten(sb.StatusReason, maxNoteBytes), Rootfs: sb.Rootfs, Shape: sb.Shape, ForkedFrom: sb.ForkedFrom}
}

// offeredRootfs are those that the user has named, and the built-in ones. Any other may be a template that
// holds secrets, or name a registry, which the server would then contact whatever the egress rules.
func (o *Options) offeredRootfs() []string {
	all := slices.Concat([]string{cmp.Or(o.Rootfs, api.DefaultRootfs), api.DefaultRootfs, api.DevboxRootfs, api.BrowserRootfs}, o.AllowedRootfs)
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(all))), func(name string) bool { return name == AnyRootfs })
}

func (o *Options) rootfsChoices() string {
	choices := "one of " + strings.Join(o.offeredRootfs(), ", ")
	if slices.Contains(o.AllowedRootfs, AnyRootfs) {
		return choices + ", a template's name, or a container image such as node:22"
	}
	return choices
}

type createInput struct {
	Rootfs         string            `json:"rootfs,omitempty"`
	Shape          string            `json:"shape,omitempty"`
	Egress         []string          `json:"egress,omitempty"`
	Env            map[string]string `json:"env,omitempty" jsonschema:"Environment variables for every command"`
	TimeoutSeconds int               `json:"timeout_seconds,omitempty" jsonschema:"How long to wait for an image that must first be built. Default: 45"`
}

type created struct {
	sandbox
	ruleList
}

func (c *call) create(ctx context.Context, in createInput) (created, error) {
	patience, err := seconds("timeout_seconds", in.TimeoutSeconds, defaultTimeout)
	if err != nil {
		return created{}, err
	}
	request := api.CreateRequest{
		Rootfs: cmp.Or(in.Rootfs, c.Rootfs, api.DefaultRootfs), Shape: cmp.Or(in.Shape, c.Shape), Egress: c.Egress, Envs: in.Env,
		Labels: map[string]string{sessionLabel: c.label}, Lifetime: api.Lifetime{TimeoutMinutes: leaseMinutes},
	}
	if in.Egress != nil {
		if err := c.checkRules(in.Egress); err != nil {
			return created{}, fmt.Errorf("%w. For the default, leave egress out", err)
		}
		request.Egress = in.Egress
	}
	if slices.Contains(c.offeredRootfs(), request.Rootfs) {
		request.Rootfs, request.RegistryAuth, err = c.FindRootfs(ctx, c.Client, request.Rootfs)
	} else if !slices.Contains(c.AllowedRootfs, AnyRootfs) {
		err = fmt.Errorf("rootfs must be %s; the user can allow others with --allow-rootfs", c.rootfsChoices())
	}
	if err != nil {
		return created{}, err
	}
	made, err := c.acquire(ctx, 1, patience, func(ctx context.Context) ([]api.Sandbox, error) {
		sb, err := c.Client.Create(ctx, request)
		if err != nil {
			return nil, err
		}
		return []api.Sandbox{sb}, nil
	})
	if err != nil {
		return created{}, err
	}
	return created{describe(made[0]), listRules(made[0].Egress)}, nil
}

type forkInput struct {
	target
	Count int `json:"count,omitempty" jsonschema:"How many copies. Default: 1"`
}

type forked struct {
	SandboxIDs []string `json:"sandbox_ids"`
}

func (c *call) fork(ctx context.Context, in forkInput) (out forked, _ error) {
	if in.Count < 0 {
		return out, errors.New("count must be 1 or more")
	}
	request := api.ForkRequest{Count: max(in.Count, 1), TimeoutMinutes: new(leaseMinutes)}
	made, err := c.acquire(ctx, request.Count, defaultTimeout, func(ctx context.Context) ([]api.Sandbox, error) {
		return c.Client.Fork(ctx, in.SandboxID, request)
	})
	for _, sb := range made {
		out.SandboxIDs = append(out.SandboxIDs, sb.ID)
	}
	return out, err
}

type listedSandbox struct {
	sandbox
	Processes []listedProcess `json:"processes,omitempty" jsonschema:"The newest background commands that have not been seen to end"`
}

type sandboxList struct {
	Sandboxes []listedSandbox `json:"sandboxes"`
	Omitted   int             `json:"omitted,omitempty" jsonschema:"How many older ones there was no room for"`
}

func (c *call) list(ctx context.Context, _ struct{}) (out sandboxList, _ error) {
	all, err := c.survey(ctx)
	for _, sb := range slices.Backward(all) {
		out.Sandboxes = append(out.Sandboxes, listedSandbox{describe(sb), c.listProcesses(sb.ID)})
	}
	out.Sandboxes, out.Omitted = fit(out.Sandboxes)
	return out, err
}

type destroyed struct {
	Destroyed string `json:"destroyed" jsonschema:"The sandbox's id"`
}

func (c *call) destroy(ctx context.Context, in target) (destroyed, error) {
	if _, err := c.Client.Destroy(ctx, in.SandboxID); err != nil && api.ReasonOf(err) != api.ReasonNotFound {
		return destroyed{}, err
	}
	c.forget(in.SandboxID)
	return destroyed{in.SandboxID}, nil
}
