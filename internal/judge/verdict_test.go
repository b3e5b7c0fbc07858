//go:build linux

package judge

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/api"
)

func TestOnlyTheRunnersReportCounts(t *testing.T) {
	noise := rapid.SliceOf(rapid.SampledFrom([]string{"\x00", "passed", "\x00passed\x00\x00\x00", "TOKE", "TOKENS\x00", "\xff"}))
	rapid.Check(t, func(t *rapid.T) {
		r := &reportReader{token: "TOKEN"}
		for _, piece := range noise.Draw(t, "noise") {
			if _, err := r.Write([]byte(piece)); err != nil {
				t.Fatalf("noise was taken for a report: %+v", r)
			}
		}
		var err error
		for chunk := range slices.Chunk([]byte("TOKEN\x00failed\x00ValueError\x00no €\x00"), rapid.IntRange(1, 40).Draw(t, "size")) {
			if err != nil {
				t.Fatal("it ended early")
			}
			_, err = r.Write(chunk)
		}
		if !errors.Is(err, errReported) || r.outcome != api.OutcomeFailed || r.exception != "ValueError" || r.detail != "no €" {
			t.Fatalf("%+v, %v", r, err)
		}
	})
}
