package cli

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

// progressEvery is how often progress is logged where there is no terminal.
const progressEvery = 10 * time.Second

// progress shows how far a run is: as a bar on a terminal, and otherwise as lines.
type progress struct {
	out          *os.File
	total        int
	began        time.Time
	logged       time.Time
	done, passed atomic.Int64

	bars *mpb.Progress // nil without a terminal
	bar  *mpb.Bar
}

func newProgress(out *os.File, total int) *progress {
	p := &progress{out: out, total: total, began: time.Now(), logged: time.Now()}
	if term.IsTerminal(int(out.Fd())) {
		p.bars = mpb.New(mpb.WithOutput(out), mpb.WithWidth(30))
		p.bar = p.bars.AddBar(int64(total), mpb.BarRemoveOnComplete(),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return p.String() })))
	}
	return p
}

func (p *progress) String() string {
	done := p.done.Load()
	text := fmt.Sprintf("%d/%d judged, %d passed", done, p.total, p.passed.Load())
	if done == 0 {
		return text
	}
	left := time.Since(p.began) / time.Duration(done) * time.Duration(int64(p.total)-done)
	return fmt.Sprintf("%s, ETA %v", text, left.Round(time.Second))
}

func (p *progress) add(passed bool) {
	p.done.Add(1)
	if passed {
		p.passed.Add(1)
	}
	if p.bar != nil {
		p.bar.Increment()
	} else if time.Since(p.logged) >= progressEvery {
		p.logged = time.Now()
		fmt.Fprintln(p.out, "mayfly:", p)
	}
}

func (p *progress) finish() {
	if p.bar != nil {
		p.bar.Abort(true)
		p.bars.Wait()
	}
}
