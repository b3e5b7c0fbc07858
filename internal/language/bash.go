package language

import (
	"regexp"

	"github.com/mayfly-vm/mayfly/api"
)

var _ = register(&Language{
	Names:       []string{"bash", "sh", "shell"},
	Rootfs:      api.DefaultRootfs,
	Version:     []string{"bash", "--version"},
	OutOfMemory: regexp.MustCompile(`cannot allocate \d+ bytes`),
	Main:        bashProgram,
	Test: func(code, tests, evidence string) (Recipe, error) {
		return bashProgram(code + "\n" + tests + "\n\ncase $? in 0) builtin echo '" + evidence + "' >&3 ;; *) builtin exit ;; esac\n"), nil
	},
})

func bashProgram(source string) Recipe {
	return Recipe{Files: map[string]string{"program.sh": source}, Run: []string{"bash", "program.sh"}}
}
