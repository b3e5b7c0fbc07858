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

// addTimeout adds --timeout, which takes a duration or a number of seconds.
func addTimeout(cmd *cobra.Command, millis *int64, limit time.Duration, usage string) {
	cmd.Flags().Func("timeout", usage, func(text string) error {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			text += "s"
		}
		duration, err := time.ParseDuration(text)
		if err != nil || duration < time.Millisecond || duration > limit {
			return fmt.Errorf("give a duration from 1ms to %v, such as 30s or 5m", limit)
		}
		*millis = duration.Milliseconds()
		return nil
	})
}

func addCreateFlags(cmd *cobra.Command, request *api.CreateRequest) {
	flags := cmd.Flags()
	flags.StringVar(&request.Shape, "shape", api.DefaultShape, "size of the VM; see 'mayfly sandbox shapes'")
	flags.StringVar(&request.Rootfs, "rootfs", api.DefaultRootfs, "root image; see 'mayfly sandbox rootfs'")
	flags.StringVar(&request.Name, "name", "", "name, which is also the hostname")
	flags.IntVar(&request.DiskMiB, "disk-mib", 0, "size of the disk, a multiple of 10240 (default: the shape's)")
	flags.StringArrayVar(&request.Egress, "egress", nil, "egress `rule`; sandboxes have no network, so only @none is accepted")
	addEnv(cmd, &request.Envs)
	addPairs(cmd, &request.Labels, "label", "l", "attach a label, as `KEY=VALUE` (repeatable)", false)
}

func addExecFlags(cmd *cobra.Command, request *api.ExecRequest) {
	cmd.Annotations = map[string]string{runsCommand: "true"}
	cmd.Flags().StringVarP(&request.Cwd, "cwd", "w", "", "working `directory` (default /)")
	cmd.Flags().StringVarP(&request.User, "user", "u", "", "run as this `user` or user:group (default root)")
	addTimeout(cmd, &request.TimeoutMS, api.MaxExecTimeout, "kill the command after this `duration` (default 1h)")
}

// refuseFlags makes CreateOS's flags for what this version lacks say so.
func refuseFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cmd.Flags().BoolFunc(name, "", func(string) error { return errors.New("this version of Mayfly does not support it") })
		_ = cmd.Flags().MarkHidden(name) // it was just defined
	}
}
