//go:build linux

package operator

import (
	"bytes"
	"runtime"
	"testing"
	"time"
)

func TestMemoryIsReleasedAtRest(t *testing.T) {
	const spell = 64 << 20
	_, before := readMemory()
	work := bytes.Repeat([]byte{1}, spell)
	runtime.GC() // which then allows twice as much
	runtime.KeepAlive(work)
	go releaseAtRest(t.Context(), 10*time.Millisecond)
	// Left alone, Go would next collect in two minutes.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if _, held := readMemory(); held < before+spell/4 {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("it holds %d MiB, and held %d before", held>>20, before>>20)
		}
	}
}
