//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// A step ends at its first failure, as a test does at t.Fatal, and attempt gives that back as an error.

// errWrong marks an answer that no kill can excuse.
var errWrong = errors.New("WRONG ANSWER")

type failure struct{ error }

func attempt(step func()) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			failed, ok := cause.(failure)
			if err = failed.error; !ok {
				panic(cause)
			}
		}
	}()
	step()
	return nil
}

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func expect(holds bool, format string, args ...any) {
	if !holds {
		check(fmt.Errorf("%w: %s", errWrong, fmt.Sprintf(format, args...)))
	}
}

func equal[T comparable](what string, got, want T) {
	expect(got == want, "%s is %.400s, not %.400s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
}

// arrived is equal for what comes on a bare connection, which a kill cuts short with no sign.
func arrived(what, got, want string) {
	if len(got) < len(want) && got == want[:len(got)] {
		check(fmt.Errorf("%s ended after %d of %d bytes", what, len(got), len(want)))
	}
	equal(what, got, want)
}

func errorOf[T any](_ T, err error) error { return err }

// refused requires a call to have failed, and for one reason.
func refused(what string, err error, reason api.Reason) {
	expect(err != nil, "%s succeeded", what)
	if api.ReasonOf(err) != reason {
		check(fmt.Errorf("%s, which should be %s: %w", what, reason, err))
	}
}

// sleep reports whether it slept for all of that time.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func await(ctx context.Context, what string, holds func() bool) {
	for !holds() {
		if !sleep(ctx, 250*time.Millisecond) {
			check(fmt.Errorf("waiting for %s: %w", what, context.Cause(ctx)))
		}
	}
}
