package api

import (
	"go/ast"
	"go/constant"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestEveryLimitIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../docs/limits.md")
	if err != nil {
		t.Fatal(err)
	}
	units := map[string]int64{"": 1, "B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "s": 1e9, "min": 60e9, "h": 3600e9}
	documented := map[string]int64{}
	for _, row := range regexp.MustCompile("\\| ([\\d,]+) ?(\\w*) \\| `(\\w+)` \\|").FindAllStringSubmatch(string(manual), -1) {
		n, _ := strconv.ParseInt(strings.ReplaceAll(row[1], ",", ""), 10, 64)
		documented[row[3]] = n * units[row[2]]
	}

	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "limits.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	limits, err := (&types.Config{Importer: importer.Default()}).Check("api", files, []*ast.File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range limits.Scope().Names() {
		if value, _ := constant.Int64Val(limits.Scope().Lookup(name).(*types.Const).Val()); documented[name] != value {
			t.Errorf("%s is %d, and the manual says %d", name, value, documented[name])
		}
	}
	if len(documented) != limits.Scope().Len() {
		t.Errorf("the manual names %d limits, and there are %d", len(documented), limits.Scope().Len())
	}
}
