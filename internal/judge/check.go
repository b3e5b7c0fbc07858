//go:build linux

package judge

import (
	"cmp"
	"errors"
	"slices"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/language"
)

func errBatchSize(n int) error {
	return api.Errorf(api.ReasonInvalid, "a batch must have 1 to %d programs, and this has %d", api.MaxJudgeBatch, n)
}

// check returns a batch that has no bench yet, with the defaults filled in.
func (j *Judge) check(owner string, request api.JudgeRequest) (*Batch, error) {
	if n := len(request.Programs); n > api.MaxJudgeBatch {
		return nil, errBatchSize(n)
	}
	l, err := language.Check(request)
	if err != nil {
		return nil, api.Errorf(api.ReasonInvalid, "%v", err)
	}
	request.Isolation = cmp.Or(request.Isolation, api.IsolationVM)
	if l == nil {
		request.Isolation, request.Rootfs = api.IsolationVM, cmp.Or(request.Rootfs, api.DefaultRootfs)
	} else {
		request.Rootfs = cmp.Or(request.Rootfs, l.Rootfs)
	}
	request.TimeLimitMS = cmp.Or(request.TimeLimitMS, api.DefaultJudgeTimeLimit.Milliseconds())
	request.Preload = slices.Compact(request.Preload)
	return &Batch{judge: j, owner: owner, request: request, language: l}, nil
}

// blameless is an error that trying again would not mend, and that is not the program's fault.
type blameless struct{ error }

func isBlameless(err error) bool {
	_, ok := errors.AsType[blameless](err)
	return ok
}
