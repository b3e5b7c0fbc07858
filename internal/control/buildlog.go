//go:build linux

package control

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

const (
	// logEvery is how often a build's log is written, and is read by those who follow it.
	logEvery = 200 * time.Millisecond
	// lineCost is about what a line takes in the database, beside its text.
	lineCost = 64
)

// buildLog is that of one attempt. Any goroutine may add to it.
type buildLog struct {
	attempt int
	mu      sync.Mutex
	lines   []api.TemplateLog
	bytes   int
	// close writes what is left.
	close func()
}

func (c *Control) openLog(t *store.Template) *buildLog {
	l, closing, closed := &buildLog{attempt: t.Attempts}, make(chan struct{}), make(chan struct{})
	go func() {
		defer close(closed)
		for last := false; !last; {
			select {
			case <-time.After(logEvery):
			case <-closing:
				last = true
			}
			l.mu.Lock()
			lines := l.lines
			l.lines = nil
			l.mu.Unlock()
			if len(lines) == 0 {
				continue
			}
			if err := c.store.AppendLog(c.ctx, t.ID, lines); err != nil {
				c.log.Error("cannot write a build's log", "template", t.ID, "error", err)
			}
		}
	}()
	l.close = func() {
		close(closing)
		<-closed
	}
	return l
}

// info drops what is over the limit.
func (l *buildLog) info(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytes > api.MaxBuildLogBytes {
		return
	}
	if l.bytes += len(text) + lineCost; l.bytes > api.MaxBuildLogBytes {
		text = fmt.Sprintf("the log has reached its limit of %d MiB, and the build goes on without it", api.MaxBuildLogBytes>>20)
	}
	l.add(api.LevelInfo, text)
}

func (l *buildLog) failure(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.add(api.LevelError, text)
}

func (l *buildLog) add(level, text string) {
	for line := range strings.Lines(text) {
		l.lines = append(l.lines, api.TemplateLog{Time: &api.Time{Time: time.Now()}, Level: level, Line: strings.TrimSuffix(line, "\n"), Attempt: l.attempt})
	}
}

// TemplateLogs emits the lines of a template's log, from the first: those of one attempt, or with
// zero of all. With follow it goes on until the build ends. It returns how that stands.
func (c *Control) TemplateLogs(ctx context.Context, owner, id string, attempt int, follow bool, emit func(api.TemplateLog) error) (api.TemplateLog, error) {
	for after := 0; ; {
		// The record comes first, since a build's last lines are written before its end is.
		t, err := c.store.Template(ctx, owner, id, false)
		if errors.Is(err, store.ErrNotFound) {
			return api.TemplateLog{Final: true, Status: api.TemplateFailed, Error: "the template was deleted, or replaced by a later build"}, nil
		} else if err != nil {
			return api.TemplateLog{}, err
		}
		batches, err := c.store.LogAfter(ctx, id, after)
		for _, batch := range batches {
			after = batch.Number
			for _, line := range batch.Lines {
				if err == nil && (attempt == 0 || attempt == line.Attempt) {
					err = emit(line)
				}
			}
		}
		if err == nil && len(batches) == 0 {
			if t.Status.Ended() || !follow {
				return api.TemplateLog{Final: true, Status: t.Status, Error: t.Error}, nil
			}
			err = delay(ctx, logEvery)
		}
		if err != nil {
			return api.TemplateLog{}, err
		}
	}
}
