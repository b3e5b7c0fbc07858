//go:build linux && chart

// Package deploy tests what is in the repository's deploy directory. `make test-chart` runs it.
package deploy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/mayfly-vm/mayfly/test/services"
)

const (
	root  = "../../"
	chart = root + "deploy/helm/mayfly"
	units = root + "deploy/systemd"
	least = chart + "/ci/least-values.yaml"
	most  = chart + "/ci/most-values.yaml"
)

func TestMain(m *testing.M) {
	if err := services.Isolate(); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tools runs Kubernetes' programs in a home of their own, so that they find no other cluster.
type tools struct {
	*testing.T
	home string
}

func newTools(t *testing.T) tools { return tools{t, t.TempDir()} }

func (t tools) command(program string, args ...string) *exec.Cmd {
	t.Helper()
	path := filepath.Join(root, ".tools/kubernetes/bin", program)
	if _, err := os.Stat(path); err != nil {
		if _, missing := exec.LookPath("micromamba"); missing != nil {
			t.Skipf("*** neither %s nor micromamba is installed ***", program)
		}
		t.Fatalf("%v; run `make test-chart`", err)
	}
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Env = []string{"HOME=" + t.home, "KUBECONFIG=" + filepath.Join(t.home, "kubeconfig")}
	return cmd
}

// try's error has all that the program wrote.
func (t tools) try(input, program string, args ...string) (string, error) {
	t.Helper()
	var complaint bytes.Buffer
	cmd := t.command(program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaint
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s%s", program, args[0], err, out, &complaint)
	}
	return string(out), err
}

func (t tools) run(program string, args ...string) string {
	t.Helper()
	out, err := t.try("", program, args...)
	check(t.T, err)
	return out
}

// manifest has the fields that the tests look at.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Template struct {
			Spec struct {
				Grace          int         `yaml:"terminationGracePeriodSeconds"`
				InitContainers []container `yaml:"initContainers"`
				Containers     []container
			}
		}
	}
}

type container struct {
	Args []string
	Env  []struct {
		Name      string
		ValueFrom struct {
			Secret struct {
				Name, Key string
				Optional  bool
			} `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
}

func (t tools) render(values string) (all []manifest) {
	t.Helper()
	decoder := yaml.NewDecoder(strings.NewReader(t.run("helm", "template", "test", chart, "--values", values)))
	for {
		var m manifest
		err := decoder.Decode(&m)
		if errors.Is(err, io.EOF) {
			return all
		}
		check(t.T, err)
		all = append(all, m)
	}
}
