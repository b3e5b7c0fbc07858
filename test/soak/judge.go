//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/mayfly-vm/mayfly/api"
)

const judgeLabel = "mayfly.judge"

// program adds two numbers, and its ID is the outcome that it deserves.
func (u *user) program() api.Program {
	a, b, slip := u.random.IntN(1000), u.random.IntN(1000), u.random.IntN(2)
	outcome := []api.Outcome{api.OutcomePassed, api.OutcomeFailed}[slip]
	return api.Program{ID: string(outcome), Code: "def add(a, b): return a + b", Tests: fmt.Sprintf("assert add(%d, %d) == %d", a, b, a+b+slip)}
}

// judge needs every verdict to be right even if a VM is killed under it, since the judge tries three times.
func (u *user) judge() {
	batch := api.JudgeRequest{Programs: []api.Program{u.program(), u.program()}, Isolation: pick(u, []string{api.IsolationVM, api.IsolationProcess})}
	equal("the isolation", must(u.c.PrepareJudge(u.ctx, batch)).Isolation, batch.Isolation)
	verdicts := must(u.c.Judge(u.ctx, batch))
	defer verdicts.Close()
	judged := map[int]bool{}
	for {
		verdict, err := verdicts.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(err)
		_, strays := u.soak.shots.since(u.began)
		gaveUp := verdict.Outcome == api.OutcomeSystemError && verdict.Attempts >= 3 && strays >= 3
		expect(!judged[verdict.Index] && (string(verdict.Outcome) == batch.Programs[verdict.Index].ID || gaveUp), "%+v got %+v", batch, verdict)
		judged[verdict.Index] = true
	}
	equal("the number of verdicts", len(judged), len(batch.Programs))
	u.auditAccount()
}

func (u *user) debugProgram() {
	u.startsVMs, u.debugging = true, true
	program := u.program()
	debug := must(u.c.DebugProgram(u.ctx, api.JudgeRequest{Programs: []api.Program{program}}))
	request := script(debug.Rerun)
	request.Cwd = debug.Dir
	result := must(u.c.Exec(u.ctx, debug.Sandbox.ID, request)).Result
	expect((result.ExitCode == 0) == (program.ID == string(api.OutcomePassed)), "%+v, run by hand, gave %+v", program, result)
	must(u.c.Destroy(u.ctx, debug.Sandbox.ID))
}
