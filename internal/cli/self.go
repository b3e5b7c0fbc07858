package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
)

func selfCommand() *cobra.Command {
	return group("self", "From inside a sandbox, ask for it to be paused or destroyed",
		wishCommand("pause", "Ask for this sandbox to be paused"), wishCommand("delete", "Ask for this sandbox to be destroyed"))
}

func wishCommand(action, short string) *cobra.Command {
	cmd := &cobra.Command{Use: action, Short: short, Args: arguments(0, 0)}
	explain(cmd, `This works only inside a sandbox, into which you have copied mayfly. It needs no
key, and takes effect within a few seconds.`, "mayfly sandbox self "+action+" --reason done")
	reason := cmd.Flags().String("reason", "", "`text` that says why, for the sandbox's record")
	format := addOutput(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		direct := http.Client{Transport: new(http.Transport), Timeout: time.Minute}
		response, err := direct.Post("http://"+api.SelfAddress+"/self/"+action+"?reason="+url.QueryEscape(*reason), "", nil)
		if err != nil {
			return fmt.Errorf("this works only inside a sandbox: %w", err)
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusAccepted {
			text, _ := io.ReadAll(io.LimitReader(response.Body, 512))
			return fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(string(text)))
		}
		return format.print(map[string]string{"status": "accepted", "action": action}, func(t *table) { t.row("accepted") })
	}
	return cmd
}
