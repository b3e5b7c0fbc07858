//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mayfly-vm/mayfly/test/testbed"
)

// sliceTests is what `make test` runs.
var sliceTests = []string{"TestTheGuestRunsOnKVM", "TestMonitorIsJailed", "TestPauseAndResumeAnswers", "TestUnderSystemd"}

// suiteTests are the other end-to-end tests whose outcome can depend on the driver.
var suiteTests = []string{
	// Create
	"TestCreateTakesAWarmVMAndNeverReusesIt", "TestCreateSurvivesDeadPooledVMs", "TestClockAndRandomnessAfterCreate",
	"TestGuestHasItsOwnKernelAndNoHostFiles", "TestGuestIsAnOrdinaryMachine",
	// Exec and the judge
	"TestExecResults", "TestBackgroundChildOutlivesItsCommand", "TestTimeoutKillsTheWholeTree", "TestDisconnectKillsTheWholeTree",
	"TestCharactersAreNeverSplit", "TestOutputCap", "TestStdinAndSignalRoutes", "TestConcurrentCommandsKeepTheirOwnOutput", "TestEvalOurExamples",
	"TestRightProgramsAreNotFailed", "TestVerdictsDoNotDependOnLoad",
	// Files
	"TestFileSizes", "TestInterruptedUploadChangesNothing", "TestListStatMkdirRemove", "TestArchivesWorkWithTar",
	// Limits
	"TestShapeLimits", "TestCPUQuota", "TestDiskRate", "TestGuestOutOfMemory", "TestOutputOfTheVMIsBounded", "TestDeathIsReportedWithItsCause",
	"TestASandboxCannotFillTheHostsDisk", "TestAbuseStaysInItsSandbox",
	// Pause, resume and fork
	"TestPauseCyclesAndAForkChain", "TestPauseWritesOnlyWhatWasDirtied", "TestPauseWithAStreamInFlight", "TestPauseInTheMiddleOfTransfers",
	"TestEightForksOfARunningSandbox", "TestForksAmongStartingCommands", "TestFullSnapshots", "TestDiskSnapshotsAndResize", "TestOnAFilesystemOfItsOwn",
	"TestHooks", "TestDamageIsRefusedAndFound", "TestPauseWithMemoryFull",
	// The network
	"TestEachKindOfRule", "TestRootInTheGuestCannotGetPastTheRules", "TestAChangeCutsWhatItNoLongerAllows", "TestRulesOutlastPausesForksAndTheDaemon",
	"TestPrivateNetworks", "TestURLsOfASandboxsPorts", "TestFilterAgreesWithAPlainModel", "TestFilterOnCraftedPackets",
	// Images
	"TestABuilderRunsOnKVM",
	// Working inside.
	"TestProcessesOutlastPausesForksAndTheDaemon", "TestShellRoutes", "TestTunnelsHalfClose",
	// Adoption and leaks
	"TestServerKilledAndRestarted", "TestDaemonKilledAtAnyPoint", "TestDaemonKilledWhileAGuestIsStopped",
	"TestLogsOutlastPausesRestartsAndDeath", "TestLeaksAreFoundAndReclaimed",
}

var firecrackerTests = []string{"TestFirecrackerStandsBy", "TestFirecrackerGivesMemoryBack", "TestFirecrackerIsInstalledAndKept"}

const (
	suiteTimeout = 2 * time.Hour
	sliceTimeout = 10 * time.Minute
)

func timeout() time.Duration {
	if *slice {
		return sliceTimeout
	}
	return suiteTimeout
}

// runSuite runs the tests on this machine, and returns its lines of the summary.
func runSuite(ctx context.Context, driver string) (summary []string) {
	names := sliceTests
	if !*slice {
		names = slices.Concat(names, suiteTests)
		if driver == "firecracker" {
			names = append(names, firecrackerTests...)
		}
	}
	match := "^(" + strings.Join(names, "|") + ")$"
	if *pattern != "" {
		names, match = nil, *pattern
	}
	cmd := exec.CommandContext(ctx, filepath.Join(filepath.Dir(testbed.Binary()), "e2e.test"),
		"-test.v", "-test.parallel=2", fmt.Sprint("-test.timeout=", timeout()), "-test.run="+match)
	cmd.Dir, cmd.Env = filepath.Join("test", "e2e"), append(os.Environ(), "MAYFLY_VMM="+driver)
	count, began := 0, time.Now()
	err := eachLine(cmd, func(line string) {
		if !strings.HasPrefix(line, "=== ") {
			fmt.Println(line)
		}
		if strings.HasPrefix(line, skipped) {
			summary = append(summary, line)
		}
		if words := strings.Fields(line); strings.HasPrefix(line, "--- ") && len(words) > 2 {
			names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == words[2] })
			if words[1] == "PASS:" {
				count++
			}
		}
	})
	if err == nil && (len(names) > 0 || count == 0) {
		err = fmt.Errorf("tests did not run: %q", names)
	}
	if err != nil {
		return append(summary, fmt.Sprintf("%s%s: %v", failed, driver, err))
	}
	return append(summary, fmt.Sprintf("%s%s: %d tests in %v", passed, driver, count, time.Since(began).Round(time.Second)))
}

// eachLine runs a command, and visits all that it prints.
func eachLine(cmd *exec.Cmd, visit func(string)) error {
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr, cmd.Cancel = cmd.Stdout, func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err := cmd.Start(); err != nil {
		return err
	}
	lines := bufio.NewScanner(out)
	for lines.Buffer(nil, 16<<20); lines.Scan(); {
		visit(strings.TrimRight(lines.Text(), "\r"))
	}
	return errors.Join(lines.Err(), cmd.Wait())
}
