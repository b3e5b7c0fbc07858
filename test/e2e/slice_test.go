//go:build linux

package e2e

import (
	"flag"
	"fmt"
	"strings"
)

// wholeOnly are left to `make test-full`, so that `make test` fits its 30 minutes on two cores. Most
// wait for a boot or a build of their own, and each has a test of its kind that stays.
var wholeOnly = []string{
	// Images and templates
	"TestStartCommand", "TestSavedArchive", "TestPrivateMuslImage", "TestFailingStep", "TestCancelledBuild", "TestFirstUseIsOneSharedBuildWithProgress",
	// Saved state
	"TestDamageIsRefusedAndFound", "TestAStateFromAnotherHostIsRefusedAndCanBeColdBooted", "TestDiskSnapshotsAndResize", "TestPauseInTheMiddleOfTransfers",
	"TestForksThatStartPaused",
	// Scoring
	"TestEvalOurExamples", "TestEvalTasksWithASetup", "TestEvalPlus", "TestEvalBash", "TestEvalMBPPsOwnSolutions", "TestEvalFromFencesToAShell", "TestVerdictsDoNotDependOnLoad",
	// Limits
	"TestNoCapacity", "TestDiskRate", "TestCPUQuota", "TestTheCPURule", "TestAccountsShareTheBuilders", "TestAnAccountAtItsQuotaDoesNotHoldUpTheJudge",
	"TestShapeLimits", "TestSlowAndVanishedClients", "TestIdleExitWaitsForSandboxes",
}

// takeSlice leaves those out, unless tests were asked for by name.
func takeSlice() error {
	if flag.Parse(); full || flag.Lookup("test.run").Value.String() != "" {
		return nil
	}
	fmt.Println("LEFT TO make test-full:", strings.Join(wholeOnly, " "))
	return flag.Set("test.skip", "^("+strings.Join(wholeOnly, "|")+")$")
}
