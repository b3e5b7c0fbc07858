package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"os/signal"
	"time"

	"golang.org/x/term"

	"github.com/mayfly-vm/mayfly/api"
)

const (
	escapeHelp = "Enter, ~ and . in turn"
	endOfInput = 4 // Ctrl-D
)

// errEscaped is the cause of a session that the user has left by its escape.
var errEscaped = errors.New("escaped")

// ownSize returns the size of the user's terminal, or zeros.
func ownSize() api.TerminalSize {
	for _, file := range []*os.File{os.Stdout, os.Stdin} {
		if cols, rows, err := term.GetSize(int(file.Fd())); err == nil {
			return api.TerminalSize{Rows: rows, Cols: cols}
		}
	}
	return api.TerminalSize{}
}

// wantTerminal asks for one like the user's. Images seldom know a rarer TERM.
func wantTerminal(request *api.ProcessRequest) {
	request.PTY = new(ownSize())
	env := map[string]string{}
	switch name := os.Getenv("TERM"); name {
	case "dumb", "linux", "vt100", "vt220", "xterm", "screen", "screen-256color", "tmux", "tmux-256color":
		env["TERM"] = name
	}
	maps.Copy(env, request.Env)
	request.Env = env
}

// remoteTerminal is the input side of a terminal in a sandbox.
type remoteTerminal struct {
	write  func([]byte) error
	resize func(api.TerminalSize) error
}

// drive gives it the user's keys and size while show runs.
func (t remoteTerminal) drive(ctx context.Context, show func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stdin := int(os.Stdin.Fd())
	saved, err := term.MakeRaw(stdin)
	if err == nil {
		defer func() { _ = term.Restore(stdin, saved) }()
		go t.followSize(ctx)
	}
	// The keys are read apart from their sending, so that the escape works when that is stuck.
	keys := make(chan []byte, 256)
	go readKeys(keys, err == nil, cancel)
	go func() {
		for typed := range keys {
			if t.write(typed) != nil {
				return
			}
		}
		// A shell drops what was typed before it was ready, and each program may want its own end.
		for t.write([]byte{endOfInput}) == nil && ctx.Err() == nil {
			time.Sleep(time.Second)
		}
	}()
	if err = show(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

func (t remoteTerminal) followSize(ctx context.Context) {
	changes := make(chan os.Signal, 1)
	notifyOfResize(changes)
	defer signal.Stop(changes)
	for t.resize(ownSize()) == nil {
		select {
		case <-changes:
		case <-ctx.Done():
			return
		}
	}
}

func readKeys(keys chan<- []byte, interactive bool, leave context.CancelCauseFunc) {
	defer close(keys)
	watch := escapeWatcher{last: '\r'}
	for {
		typed := make([]byte, 4<<10)
		n, err := os.Stdin.Read(typed)
		if typed = typed[:n]; interactive {
			var escaped bool
			if typed, escaped = watch.filter(typed); escaped {
				leave(errEscaped)
				select {} // and no end of input is sent
			}
		}
		if len(typed) > 0 {
			keys <- typed
		}
		if err != nil && interactive { // the user's terminal has gone, which is no Ctrl-D
			leave(errEscaped)
			select {}
		}
		if err != nil {
			return
		}
	}
}

// escapeWatcher finds SSH's escape: a tilde and a dot, at the start of a line.
type escapeWatcher struct {
	last  byte
	armed bool // a tilde is being held back
}

func (w *escapeWatcher) filter(typed []byte) (rest []byte, escaped bool) {
	for _, key := range typed {
		armed := w.armed
		switch w.armed = key == '~' && (w.last == '\r' || w.last == '\n'); {
		case armed && key == '.':
			return rest, true
		case armed && key != '~':
			rest = append(rest, '~', key)
		case !w.armed:
			rest = append(rest, key)
		}
		w.last = key
	}
	return rest, false
}
