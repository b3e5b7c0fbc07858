package language

import (
	"errors"
	"regexp"

	"github.com/mayfly-vm/mayfly/api"
)

// Python has its programs forked from an interpreter that is waiting in the snapshot.
var Python = register(&Language{
	Names:   []string{"python", "py", "python3"},
	Rootfs:  api.DefaultRootfs,
	Version: []string{"python3", "--version"},
	// The order of a set of strings would otherwise differ from one snapshot to the next.
	Env: map[string]string{"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"},
	Test: func(_, tests, _ string) (Recipe, error) {
		if pythonTest.MatchString(tests) && len(pythonStatement.FindAllStringIndex(tests, -1)) == len(pythonInert.FindAllStringIndex(tests, -1)) {
			return Recipe{}, errors.New("they only define tests, as for pytest or unittest; call them, or run that tool as a command")
		}
		return Recipe{}, nil
	},
})

var (
	pythonTest      = regexp.MustCompile(`(?m)^\s*(async )?def test`)
	pythonStatement = regexp.MustCompile(`(?m)^[^\s#)\]}]`)
	pythonInert     = regexp.MustCompile(`(?m)^((async )?def |class |import |from |@|if __name__ *==)`)
)
