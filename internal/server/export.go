//go:build linux

package server

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/mayfly-vm/mayfly/api"
)

const typeCSV = "text/csv"

// cell keeps a spreadsheet from taking text for a formula. Some split at a semicolon or a
// tab whatever the quotes say, so what follows one is treated as the start of a cell too.
func cell(text string) string {
	var out strings.Builder
	atStart := true
	for _, r := range text {
		if atStart && strings.ContainsRune("=+-@＝＋－＠", r) {
			out.WriteByte('\'')
		}
		out.WriteRune(r)
		atStart = strings.ContainsRune(";\t\r\n", r) || (atStart && (unicode.IsSpace(r) || r == '"'))
	}
	return out.String()
}

func labelsCell(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return cell(strings.Join(pairs, " "))
}

func (s *server) exportLedger(x *exchange, in *During) error {
	period, err := in.period("")
	if err != nil {
		return err
	}
	out := csv.NewWriter(x.w)
	begin := sync.OnceFunc(func() {
		x.w.Header().Set("Content-Disposition", `attachment; filename="mayfly-usage.csv"`)
		x.begin(typeCSV + "; charset=utf-8")
		// An error here is seen again at the flush.
		_ = out.Write([]string{"id", "time", "account", "kind", "sandbox_id", "sandbox_name", "shape", "seconds", "credits_per_hour", "credits", "labels", "note"})
	})
	err = s.control.EachEntry(x.ctx, x.owner, period, func(e api.Entry, labels map[string]string) error {
		begin()
		at, _ := json.Marshal(e.At) // it cannot fail
		return out.Write([]string{
			fmt.Sprint(e.ID), strings.Trim(string(at), `"`), cell(x.owner), string(e.Kind), e.SandboxID, cell(e.Name), e.Shape,
			fmt.Sprint(e.Seconds), e.Hourly.String(), e.Amount.String(), labelsCell(labels), cell(e.Note),
		})
	})
	if err != nil {
		return err
	}
	begin()
	out.Flush()
	return out.Error()
}
