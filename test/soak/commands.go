//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// No command here changes what the model has, since one that is cut off runs on.

func script(text string) api.ExecRequest {
	return api.ExecRequest{Cmd: "sh", Args: []string{"-c", text}}
}

// shell returns the output of a script that must succeed.
func (u *user) shell(b *box, text string) string {
	result := must(u.c.Exec(u.ctx, b.id, script(text))).Result
	expect(result.ExitCode == 0, "%q in %s gave %+v", text, b, result)
	return strings.TrimSpace(result.Stdout)
}

func (u *user) exec(b *box) {
	code, word := u.random.IntN(100), u.fresh()
	request := script(fmt.Sprintf(`cat; echo "$%s $WORD $PWD" >&2; exit %d`, secretName, code))
	request.Stdin, request.Env, request.Cwd = u.content(), map[string]string{"WORD": word}, "/tmp"
	result := must(u.c.Exec(u.ctx, b.id, request)).Result
	equal("a command's output", digest(result.Stdout), digest(request.Stdin))
	equal("its errors", result.Stderr, b.now()[env]+" "+word+" /tmp\n")
	equal("its exit", result.Exit, api.Exit{ExitCode: code})
}

func (u *user) execStreamed(b *box) {
	ctx, cancel := context.WithCancel(u.ctx)
	defer cancel()
	input, fed := u.content(), make(chan error, 1)
	command := must(u.c.Start(ctx, b.id, api.ExecRequest{Cmd: "cat", KeepStdin: true, TimeoutMS: stepPatience.Milliseconds()}))
	go func() { fed <- command.Feed(ctx, strings.NewReader(input)) }()
	var out strings.Builder
	equal("a streamed command's exit", must(command.Wait(&out, io.Discard)), api.Exit{})
	check(<-fed)
	equal("its output", digest(out.String()), digest(input))
}

// execEnded ends a command by its timeout, by a signal, or by hanging up.
func (u *user) execEnded(b *box) {
	request := api.ExecRequest{Cmd: "sleep", Args: []string{"600"}}
	if u.chance(3) {
		request.TimeoutMS = 300
		result := must(u.c.Exec(u.ctx, b.id, request)).Result
		expect(result.TimedOut && result.ExitCode == -1, "a command past its timeout gave %+v", result)
		return
	}
	ctx, cancel := context.WithCancel(u.ctx)
	defer cancel()
	command := must(u.c.Start(ctx, b.id, request))
	if u.chance(2) {
		cancel()
		expect(errorOf(command.Wait(io.Discard, io.Discard)) != nil, "a command ended before its client hung up")
		return
	}
	if err := command.Signal(ctx, "SIGTERM"); api.ReasonOf(err) != api.ReasonNotFound { // then Wait says why
		check(err)
	}
	equal("a signalled command's exit", must(command.Wait(io.Discard, io.Discard)), api.Exit{ExitCode: -1, Signal: "SIGTERM"})
}

func (u *user) process(b *box) {
	if u.chance(2) {
		word := u.fresh()
		id := must(u.c.StartProcess(u.ctx, b.id, api.ProcessRequest{Cmd: "cat"})).ID
		check(u.c.WriteProcess(u.ctx, b.id, id, []byte(word)))
		check(u.c.CloseProcessStdin(u.ctx, b.id, id))
		ended := must(u.c.WaitProcess(u.ctx, b.id, id, true))
		expect(ended.ExitCode != nil && *ended.ExitCode == 0 && ended.TreeExited, "cat ended as %+v", ended)
		var said string
		must(u.c.FollowProcess(u.ctx, b.id, id, 0, func(frame api.ProcessFrame) error { said += string(frame.Data); return nil }))
		equal("a process's replay", said, word)
		return
	}
	id := must(u.c.StartProcess(u.ctx, b.id, api.ProcessRequest{Cmd: "sleep", Args: []string{"600"}, PTY: &api.TerminalSize{}})).ID
	check(u.c.ResizeProcess(u.ctx, b.id, id, api.TerminalSize{Rows: 30, Cols: 100}))
	check(u.c.SignalProcess(u.ctx, b.id, id, "SIGCONT"))
	equal("a process's state", must(u.c.Process(u.ctx, b.id, id)).State, api.ProcessRunning)
	stopped := must(u.c.StopProcess(u.ctx, b.id, id, api.MaxStopGrace))
	equal("a stopped process", fmt.Sprintln(stopped.State, stopped.Signal), fmt.Sprintln(api.ProcessExited, "SIGTERM"))
}

func (u *user) runCode(b *box, code string) string {
	result := must(u.c.RunCode(u.ctx, b.id, api.CodeRequest{Code: code}))
	expect(result.Error == nil && !result.StateLost, "%q in %s gave %+v, and the error %+v", code, b, result, result.Error)
	return strings.TrimSpace(result.Stdout)
}

func (u *user) readVariable(b *box) {
	b.observeOne(variable, u.runCode(b, "print(globals().get('kept', ''))"))
}

func (u *user) interpret(b *box) {
	u.readVariable(b)
	word := u.fresh()
	b.set(variable, word, func() { u.runCode(b, fmt.Sprintf("kept = %q", word)) })
	switch u.random.IntN(4) {
	case 0:
		b.set(variable, "", func() { check(u.c.ResetCode(u.ctx, b.id)) })
	case 1:
		u.interrupt(b)
	}
}

func (u *user) interrupt(b *box) {
	b.doomed = true // or its interpreter might be left asleep
	var result api.CodeResult
	ended := make(chan error, 1)
	go func(t turn) {
		var err error
		result, err = t.c.RunCode(t.ctx, b.id, api.CodeRequest{Code: "import time; time.sleep(600)"})
		ended <- err
	}(u.turn)
	sleep(u.ctx, time.Second)
	await(u.ctx, "code to run", func() bool { return len(ended) > 0 || must(u.c.InterruptCode(u.ctx, b.id)) })
	check(<-ended)
	equal("what interrupted code raises", cmp.Or(result.Error, &api.CodeError{}).Name, "KeyboardInterrupt")
	b.doomed = false
}
