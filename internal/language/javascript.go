package language

import (
	"regexp"

	"github.com/mayfly-vm/mayfly/api"
)

var _ = register(&Language{
	Names:       []string{"javascript", "js", "node"},
	Rootfs:      api.DevboxRootfs,
	Version:     []string{"node", "--version"},
	Warm:        `node -e 'require("node:assert").deepEqual([1], [1])'`,
	OutOfMemory: regexp.MustCompile(`JavaScript heap out of memory|Array buffer allocation failed`),
	Main:        nodeProgram,
	Test: func(code, tests, evidence string) (Recipe, error) {
		const fs = `(typeof require === "function" ? require("fs") : process.getBuiltinModule("fs"))`
		// This comes once nothing is pending, and not after process.exit.
		return nodeProgram(code + "\n" + tests + "\n" + `;process.once("beforeExit", () => ` + fs + `.writeSync(3, "` + evidence + `\n"));` + "\n"), nil
	},
})

func nodeProgram(source string) Recipe {
	return Recipe{Files: map[string]string{"program.js": source}, Run: []string{"node", "program.js"}}
}
