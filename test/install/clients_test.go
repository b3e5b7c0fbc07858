//go:build packages

package install

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// Checking the types takes seconds, where compiling takes a minute for each platform. `make package` compiles.
func TestTheClientsTypeCheck(t *testing.T) {
	platforms := strings.Fields(os.Getenv("CLIENTS"))
	if len(platforms) == 0 {
		t.Fatal("CLIENTS is empty; run `make package-slice`")
	}
	for _, platform := range platforms {
		system, arch, _ := strings.Cut(platform, "-")
		loaded, err := packages.Load(&packages.Config{
			Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedTypes | packages.NeedSyntax,
			Dir:  root, Env: append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch),
		}, "./cmd/mayfly")
		if err != nil || len(loaded) != 1 || loaded[0].Types.Scope().Lookup("main") == nil {
			t.Fatalf("%s: loaded %v: %v", platform, loaded, err)
		}
		for one := range packages.Postorder(loaded) {
			for _, err := range one.Errors {
				t.Errorf("%s: %v", platform, err)
			}
		}
	}
}
