//go:build linux

package e2e

import (
	"flag"
	"fmt"
	"slices"
	"strings"
)

// wholeOnly are left to `make test-full`, so that `make test` fits its 30 minutes on two cores.
// Each has a test of its kind that stays.
var wholeOnly = []string{
	// Images and templates
	"TestStartCommand", "TestSavedArchive", "TestPrivateMuslImage", "TestFailingStep", "TestCancelledBuild", "TestFirstUseIsOneSharedBuildWithProgress",
	// Saved state
	"TestDamageIsRefusedAndFound", "TestAStateFromAnotherHostIsRefusedAndCanBeColdBooted", "TestDiskSnapshotsAndResize", "TestPauseInTheMiddleOfTransfers",
	"TestForksThatStartPaused", "TestForksAmongStartingCommands", "TestPauseWithAStreamInFlight", "TestAGuestThatDiesAsItIsSavedIsNotTheServersFault",
	// Disks
	"TestDisksThroughTrouble", "TestADiskInABareImage", "TestAMountOutwaitsTheClientsBuild",
	// Lifetimes
	"TestAsTimePasses", "TestConflictingCallsEndInALegalState", "TestRunsSandboxGoesAfterItsClientIsKilled", "TestIdleExitWaitsForSandboxes",
	// Scoring
	"TestEvalOurExamples", "TestEvalTasksWithASetup", "TestEvalPlus", "TestEvalBash", "TestEvalReferenceExample", "TestEvalMBPPsOwnSolutions", "TestEvalFromFencesToAShell", "TestVerdictsDoNotDependOnLoad",
	"TestVerdictsHaveTimeMemoryAndOutput", "TestRightProgramsAreNotFailed", "TestJudgeWaitsForRoom", "TestPreparingOutlastsKilledMonitors",
	// Limits
	"TestNoCapacity", "TestDiskRate", "TestCPUQuota", "TestLedgerUnderRandomLifecyclesAndKills", "TestTheCPURule", "TestAccountsShareTheBuilders", "TestAnAccountAtItsQuotaDoesNotHoldUpTheJudge",
	"TestShapeLimits", "TestSlowAndVanishedClients", "TestGuestOutOfMemory", "TestBandwidthQuota", "TestTheTimeOfHooksIsMetered", "TestThePoolRefillsAfterAWarmingVMHasStalled",
	// Clients
	"TestTryTheExample", "TestLifecycleVerbs", "TestFirewallVerbs", "TestEQVPSTasksOutlastTheServer",
	// Clusters
	"TestClusterS.*", "TestClusterNever.*", "TestClusterHost.*", "TestClusterReplicas.*", "TestClusterTakes.*", "TestClustersBucket.*",
}

// oneMachineOnly do not run with a cluster in the one machine's place. They look at its process or its files, or have a cluster of their own.
var oneMachineOnly = []string{
	"TestCluster.*", "TestCreateTakesAWarmVMAndNeverReusesIt", "TestUnfitHostsAreToldWhatToDo", "TestMonitorIsJailed", "TestPauseWritesOnlyWhatWasDirtied",
}

// sliced reports whether slow tests and cases are left out. Those asked for by name never are.
func sliced() bool {
	return !full && flag.Lookup("test.run").Value.String() == ""
}

func takeSlice() error {
	var left []string
	if flag.Parse(); sliced() {
		left = wholeOnly
		fmt.Println("LEFT TO make test-full:", strings.Join(wholeOnly, " "))
	}
	// It writes to the repository, so no pattern but its name picks it.
	if writer := "TestWriteFixture"; flag.Lookup("test.run").Value.String() != writer {
		left = slices.Concat(left, []string{writer})
	}
	if onCluster {
		left = slices.Concat(left, oneMachineOnly)
	}
	return flag.Set("test.skip", "^("+strings.Join(left, "|")+")$")
}
