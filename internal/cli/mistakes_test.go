package cli

import (
	"io"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
)

func TestAMistakeIsExplainedWithNoServer(t *testing.T) {
	for line, want := range map[string]string{
		"exec work":                     "did you mean `mayfly sandbox exec`?",
		"ls":                            "did you mean `mayfly sandbox list`?",
		"nonsense":                      "see `mayfly --help`",
		"sandbox snapshot work --name":  "has no `sandbox snapshot work`",
		"sandbox desktop verbs":         "no `sandbox desktop`",
		"sandbox lst":                   "did you mean `list`?",
		"sandbox lsit":                  "did you mean `list`?",
		"sandbox cp a work:/srv":        "did you mean `push`?",
		"list":                          "did you mean `mayfly sandbox list`?",
		"evla":                          "did you mean `mayfly eval`?",
		"completion tcsh":               "has no `completion tcsh`",
		"sandbox exec -it work -- sh":   "use `mayfly sandbox shell`",
		"help nonsense":                 "see `mayfly --help`",
		"help exec":                     "did you mean `mayfly sandbox exec`?",
		"help sandbox lst":              "did you mean `list`?",
		"sandbox --all":                 "unknown flag: --all",
		"sandbox list --limit -1":       "give a whole number, 0 or more; see `mayfly sandbox list --help`",
		"sandbox resize work":           "see `mayfly sandbox resize --help`",
		"sandbox edit work --json":      "what to change",
		"sandbox tunnel work":           "give --remote",
		"admin account edit ann":        "what to change",
		"run --timeout never -- true":   "from 1ms to 24h,",
		"sandbox create --disk-mib big": "give a whole number;",
	} {
		root := Commands(Platform{})
		root.SetArgs(strings.Fields(line))
		root.SetOut(io.Discard)
		if cmd, err := root.ExecuteC(); err == nil || !strings.Contains(err.Error()+pointer(cmd, err), want) {
			t.Errorf("mayfly %s: %v, which lacks %q", line, err, want)
		}
	}
}

func TestAFieldInARefusalIsGivenAsItsFlag(t *testing.T) {
	create, _, _ := Commands(Platform{}).Find([]string{"sandbox", "create"})
	got := pointer(create, api.Errorf(api.ReasonInvalid, "disk_mib needs snapshot_id, and disk_mib is not mount_path"))
	if want := " (here disk_mib is --disk-mib, and snapshot_id is --snapshot)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
