package language

import (
	"errors"
	"fmt"
	"go/parser"
	"go/token"
	"regexp"

	"github.com/mayfly-vm/mayfly/api"
)

// goTest matches only the functions that `go test` runs.
var goTest = regexp.MustCompile(`(?m)^\s*func\s+(Test(?:[^\p{Ll}(\s][^(\s]*)?)\s*\(\s*\w+\s+\*testing\.T\s*\)`)

var _ = register(&Language{
	Names:   []string{"go", "golang", "go_test.go"},
	Rootfs:  api.DevboxRootfs,
	Version: []string{"go", "version"},
	Env:     map[string]string{"GOCACHE": "/tmp/.cache/go-build", "CGO_ENABLED": "0", "GOTOOLCHAIN": "local"},
	// Go ships its standard library as source. Files from the future are never touched or trimmed.
	// devbox has it compiled already.
	Warm: `go telemetry off || true
mkdir -p .cache
[ ! -d /var/cache/go-build ] || cp -rs /var/cache/go-build .cache/
rm -f .cache/go-build/trim.txt
{
	echo 'package warm_test'
	for p in bufio container/heap container/list crypto/md5 encoding/hex fmt maps math/big regexp slices sort; do echo "import _ \"$p\""; done
	echo 'import "testing"; func TestWarm(*testing.T) {}'
} >warm_test.go
go test -c -o warm warm_test.go
rm warm warm_test.go
find .cache -type f -exec touch -t 209901010000 {} +`,
	OutOfMemory: regexp.MustCompile(`runtime: out of memory|runtime: cannot allocate memory`),
	Main: func(code string) Recipe {
		return Recipe{Files: map[string]string{"program.go": code}, Build: []string{"go", "build", "-o", "program", "program.go"}, Run: []string{"./program"}}
	},
	Test: goTests,
})

// goTests adds a file whose test runs last. It names the others, in case the code has hidden them.
func goTests(code, tests, evidence string) (Recipe, error) {
	found := goTest.FindAllStringSubmatch(tests, -1)
	if found == nil {
		return Recipe{}, errors.New("Go tests must define a func TestXxx(t *testing.T)") //nolint:staticcheck // a name
	}
	name := "main" // if there is no package clause, the compiler will say so
	if file, err := parser.ParseFile(token.NewFileSet(), "", code, parser.PackageClauseOnly); err == nil {
		name = file.Name.Name
	}
	last := fmt.Sprintf(`package %s

import (
	mayflyOS "os"
	mayflyTesting "testing"
)

func TestMayflyEvidence(*mayflyTesting.T) { mayflyOS.NewFile(3, "").WriteString("%s\n") }

`, name, evidence)
	for _, match := range found {
		last += "var _ = " + match[1] + "\n"
	}
	return Recipe{
		Files: map[string]string{"program_test.go": code + "\n" + tests, "z_test.go": last},
		Build: []string{"go", "test", "-c", "-o", "program", "program_test.go", "z_test.go"}, Run: []string{"./program"},
	}, nil
}
