package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"text/tabwriter"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

const doctorSummary = "Check that this machine can host VMs, and say how it will"

// check examines one thing about a host. An error names the remedy.
type check struct {
	name string
	run  func() (found string, err error)
}

type finding struct {
	Check  string `json:"check"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
}

// printFindings runs checks, and returns verdict if any fails.
func printFindings(checks []check, asJSON bool, verdict string) error {
	var (
		findings []finding
		failed   error
	)
	for _, c := range checks {
		detail, err := c.run()
		if err != nil {
			detail, failed = err.Error(), errors.New(verdict)
		}
		findings = append(findings, finding{Check: c.name, OK: err == nil, Detail: detail})
	}
	if asJSON {
		return errors.Join(json.NewEncoder(os.Stdout).Encode(map[string]any{"ok": failed == nil, "checks": findings}), failed)
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, f := range findings {
		fmt.Fprintf(out, "%s\t%s\t%s\n", map[bool]string{true: "ok", false: "FAIL"}[f.OK], f.Check, f.Detail)
	}
	return errors.Join(out.Flush(), failed)
}

// canHost says why a platform is only a client, if it is.
func canHost(system, arch string) error {
	name := map[string]string{"darwin": "macOS", "windows": "Windows", "linux": "Linux on " + arch}[system]
	switch {
	case system == "linux" && arch == "amd64":
		return nil
	case name == "":
		name = system
	}
	return fmt.Errorf("hosting VMs is not supported on %s, only on x86-64 Linux; set MAYFLY_URL=ssh://HOST to use such a machine, or MAYFLY_URL and MAYFLY_API_KEY to use a server", name)
}

func requirePlatform() error { return canHost(runtime.GOOS, runtime.GOARCH) }

// clientDoctor is for a platform that cannot host.
func clientDoctor(ctx context.Context, unsupported error, asJSON bool) error {
	checks := []check{{"platform", func() (string, error) { return "", unsupported }}}
	if os.Getenv("MAYFLY_URL") != "" {
		checks = append(checks, serverCheck(ctx))
	}
	return printFindings(checks, asJSON, "this machine can only be a client")
}

func serverCheck(ctx context.Context) check {
	return check{"server", func() (string, error) {
		c, err := client.FromEnv()
		if err != nil {
			return "", fmt.Errorf("MAYFLY_URL: %w", err)
		}
		defer c.Close()
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		who, err := c.Whoami(ctx)
		return fmt.Sprintf("that of MAYFLY_URL answers, and you are %+.64q there", who.UserID), err
	}}
}

func describeServer(info api.SystemInfo) string {
	if info.Emulated {
		info.VMM += ", emulating"
	}
	return fmt.Sprintf("version %s, on %s; running sandboxes: %d, warm VMs: %d", info.Version, info.VMM, info.Sandboxes, info.Pooled)
}
