package language

import (
	"errors"
	"regexp"

	"github.com/mayfly-vm/mayfly/api"
)

var rustMain = regexp.MustCompile(`\bfn\s+main\s*\(`)

var _ = register(&Language{
	Names:       []string{"rust", "rs"},
	Rootfs:      api.DevboxRootfs,
	Version:     []string{"rustc", "--version"},
	Warm:        `echo 'fn main() { assert_eq!(vec![1], [1]); }' >warm.rs; rustc warm.rs; rm warm warm.rs`,
	OutOfMemory: regexp.MustCompile(`memory allocation of \d+ bytes failed`),
	Main:        func(code string) Recipe { return rustProgram(code, "--edition=2021", "-O") },
	// With no flags, as MultiPL-E has it: the 2015 edition, and overflow panics.
	Test: func(code, tests, evidence string) (Recipe, error) {
		at := rustMain.FindStringIndex(tests)
		if at == nil {
			return Recipe{}, errors.New("Rust tests must define fn main") //nolint:staticcheck // a name
		}
		return rustProgram(code + "\n" + tests[:at[0]] + "fn mayfly_tests(" + tests[at[1]:] + `

fn main() -> impl ::std::process::Termination {
    let result = mayfly_tests();
    ::std::fs::write("/dev/fd/3", "` + evidence + `\n").unwrap();
    result
}
`), nil
	},
})

func rustProgram(source string, flags ...string) Recipe {
	return Recipe{Files: map[string]string{"program.rs": source}, Build: append([]string{"rustc", "program.rs"}, flags...), Run: []string{"./program"}}
}
