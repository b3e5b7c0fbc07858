package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
)

// addPairs adds a repeatable KEY=VALUE flag. With fromEnv, a bare KEY takes its
// value from the environment, which keeps a secret out of the process list.
func addPairs(cmd *cobra.Command, into *map[string]string, name, shorthand, usage string, fromEnv bool) {
	cmd.Flags().FuncP(name, shorthand, usage, func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok && fromEnv {
			if value, ok = os.LookupEnv(key); !ok {
				return errors.New("no such variable is set here (sudo drops them); set it, or give KEY=VALUE")
			}
		}
		if !ok {
			return errors.New("give it as KEY=VALUE")
		}
		if *into == nil {
			*into = map[string]string{}
		}
		(*into)[key] = value
		return nil
	})
}

func addEnv(cmd *cobra.Command, into *map[string]string) {
	addPairs(cmd, into, "env", "e", "set a variable, as `KEY=VALUE`, or KEY to pass on yours (repeatable)", true)
}

// parseDuration takes a number of seconds too.
func parseDuration(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	return time.ParseDuration(text)
}

// brief gives 24h for 24h0m0s.
func brief(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// addIdleLimit adds a flag whose value is whole seconds, or zero for "off".
func addIdleLimit(cmd *cobra.Command, seconds *int, name string, least int, usage string) {
	cmd.Flags().Func(name, usage, func(text string) error {
		duration, err := parseDuration(text)
		if text != "off" && (err != nil || duration < time.Duration(least)*time.Second || duration > api.MaxIdleSeconds*time.Second) {
			return fmt.Errorf("give a duration from %ds to 24h, such as 10m, or off", least)
		}
		*seconds = int(duration / time.Second)
		return nil
	})
}

const (
	diskMiBUsage  = "size of the disk in `MiB`, a multiple of 10240 up to 61440 (default: the shape's)"
	coldBootUsage = "boot from the saved disk, without its memory and processes"
	egressUsage   = "let it reach only what this `rule` allows, such as pypi.org or @none; see 'mayfly sandbox firewall --help' (repeatable)"
)

func addLifetimeFlags(cmd *cobra.Command, l *api.Lifetime) {
	const idle = " after this `duration` with no command, transfer or connection; off for never"
	cmd.Flags().IntVar(&l.TimeoutMinutes, "timeout-minutes", 0, "destroy it this many `minutes` from now, paused or not; 0 for never")
	cmd.Flags().BoolVar(&l.SigtermBeforeExpiry, "sigterm-before-expiry", false, "send SIGTERM to its processes a minute before --timeout-minutes runs out")
	addIdleLimit(cmd, &l.AutoPauseAfterSeconds, "auto-pause", api.MinAutoPauseSeconds, "pause it"+idle)
	addIdleLimit(cmd, &l.DestroyAfterIdleSeconds, "destroy-after-idle", api.MinDestroyIdleSeconds, "destroy it"+idle)
}

// given returns a flag's value, or nil if the flag was left out.
func given[T any](cmd *cobra.Command, name string, value T) *T {
	if !cmd.Flags().Changed(name) {
		return nil
	}
	return &value
}

// needChange refuses an edit that has no flag but those for its output.
func needChange(cmd *cobra.Command) error {
	count := cmd.Flags().NFlag()
	for _, name := range []string{"json", "output"} {
		if cmd.Flags().Changed(name) {
			count--
		}
	}
	if count == 0 {
		return usageError(cmd, errors.New("give a flag that says what to change"))
	}
	return nil
}

// addTimeout adds --timeout, which takes a duration or a number of seconds.
func addTimeout(cmd *cobra.Command, millis *int64, limit time.Duration, usage string) {
	addDuration(cmd, "timeout", millis, limit, usage)
}

func addDuration(cmd *cobra.Command, name string, millis *int64, limit time.Duration, usage string) {
	cmd.Flags().Func(name, usage, func(text string) error {
		duration, err := parseDuration(text)
		if err != nil || duration < time.Millisecond || duration > limit {
			return fmt.Errorf("give a duration from 1ms to %s, such as 30s or 5m", brief(limit))
		}
		*millis = duration.Milliseconds()
		return nil
	})
}

func addCreateFlags(cmd *cobra.Command, request *api.CreateRequest) {
	flags := cmd.Flags()
	flags.StringVar(&request.Shape, "shape", "", "`shape` (size) of the VM; see 'mayfly sandbox shapes' (default "+api.DefaultShape+", or the snapshot's)")
	flags.StringVar(&request.Rootfs, "rootfs", "", rootfsUsage+" (default "+api.DefaultRootfs+")")
	flags.Func("snapshot", "start from the snapshot with this id or `name`", func(text string) error {
		if request.SnapshotID = text; text == "" { // as from an unset variable
			return errors.New("it is empty")
		}
		return nil
	})
	flags.BoolVar(&request.ColdBoot, "cold-boot", false, "with --snapshot: "+coldBootUsage)
	flags.StringVar(&request.Name, "name", "", "its `name`, which is also its hostname")
	flags.IntVar(&request.DiskMiB, "disk-mib", 0, diskMiBUsage)
	flags.StringArrayVar(&request.Egress, "egress", nil, egressUsage)
	flags.Func("network", "join the private network with this id or `name` (repeatable)", func(text string) error {
		request.Networks = append(request.Networks, api.NetworkRef{ID: text})
		return nil
	})
	addDisks(cmd, &request.Disks)
	addPlacement(cmd, &request.Placement)
	addEnv(cmd, &request.Envs)
	addPairs(cmd, &request.Labels, "label", "l", "attach a label, as `KEY=VALUE` (repeatable)", false)
}

// addRunAs is for a verb that runs a command.
func addRunAs(cmd *cobra.Command, cwd, user *string) {
	cmd.Annotations = map[string]string{runsCommand: "true"}
	cmd.Flags().StringVarP(cwd, "cwd", "w", "", "working `directory` (default: the image's WORKDIR, or /)")
	cmd.Flags().StringVarP(user, "user", "u", "", "run as this `user` or user:group (default: the image's USER, or root)")
}

func addExecFlags(cmd *cobra.Command, request *api.ExecRequest) {
	addRunAs(cmd, &request.Cwd, &request.User)
	addTimeout(cmd, &request.TimeoutMS, api.MaxExecTimeout, "kill the command after this `duration` (default 1h)")
}
