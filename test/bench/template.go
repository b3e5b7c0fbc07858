//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const templateSteps = `FROM base
RUN useradd --create-home app
RUN mkdir /opt/x && head -c 8M /dev/urandom >/opt/x/data
ENV MODE=bench PATH=/opt/x:$PATH
WORKDIR /home/app
USER app
`

type creates struct{ pooled, pooledResult, unpooled series }

type templateResult struct {
	base, built  creates
	first, again series
}

func buildTemplate(ctx context.Context, s *testbed.Server, lastStep string) error {
	template, err := s.Client.CreateTemplate(ctx, api.TemplateRequest{Name: "bench", Dockerfile: templateSteps + lastStep, Replace: true})
	if err != nil {
		return err
	}
	final, err := s.Client.FollowTemplate(ctx, template.ID, 0, func(api.TemplateLog) {})
	if err == nil && final.Status != api.TemplateReady {
		return errors.New(final.Error)
	}
	return err
}

// measureTemplate takes turns with base, so that both meet the same noise.
func (r *results) measureTemplate(ctx context.Context, s *testbed.Server) error {
	t := &r.template
	inTurns := func(pooled bool) error {
		for round := range 2 * *rounds {
			into, rootfs := &t.base, api.DefaultRootfs
			if round%2 == 1 {
				into, rootfs = &t.built, "bench"
			}
			if pooled {
				if err := s.AwaitPool(3); err != nil { // two of base, and one of the template
					return err
				}
			}
			created, result, err := timeCreate(ctx, s.Client, round, rootfs, nil)
			if err != nil {
				return err
			}
			if pooled {
				into.pooled, into.pooledResult = append(into.pooled, created), append(into.pooledResult, result)
			} else {
				into.unpooled = append(into.unpooled, result)
			}
		}
		return s.Stop()
	}
	if err := s.Start(); err != nil {
		return err
	}
	err := cmp.Or(
		s.AwaitPool(2),
		t.first.add(func() error { return buildTemplate(ctx, s, "RUN echo one >note") }),
		t.again.add(func() error { return buildTemplate(ctx, s, "RUN echo two >note") }),
	)
	if err == nil {
		err = inTurns(true)
	}
	if err == nil {
		err = s.Start("--pool-max", "0")
	}
	if err != nil {
		return err
	}
	return inTurns(false)
}
