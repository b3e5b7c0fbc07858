package problem

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/mayfly-vm/mayfly/internal/eval/records"
)

// misspelling describes a field that is nearly one of known, which the row lacks. Rows may have any
// fields of their own, so it is only a doubt.
func misspelling(row records.Row, known ...string) string {
	for _, field := range row {
		name := strings.ToLower(field.Name)
		if slices.Contains(known, field.Name) {
			continue
		}
		for _, meant := range known {
			if strings.HasPrefix(name, meant[:1]) && len(name) <= len(meant)+2 && !row.Has(meant) && levenshtein.ComputeDistance(name, meant) <= 2 {
				return fmt.Sprintf("has a field %q, which is ignored; did you mean %q?", field.Name, meant)
			}
		}
	}
	return ""
}
