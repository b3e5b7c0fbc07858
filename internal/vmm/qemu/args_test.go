//go:build linux

package qemu

import (
	"strings"
	"testing"
)

// If this changes, the memory of every paused sandbox and snapshot is refused after an
// upgrade. An argument that saved state does not depend on belongs in policyArgs.
func TestTheMachineIsTheOneThatUsersHaveSaved(t *testing.T) {
	d, err := New()
	if err != nil {
		t.Fatal(err)
	}
	if machine := d.Info().Machine; !strings.HasPrefix(machine, "microvm-bdccbb86 on ") {
		t.Error(machine)
	}
}
