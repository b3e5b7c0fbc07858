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
	reused       atomic.Int64 // which took no time
	status       atomic.Value // what is being waited for, until the next verdict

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
	if status, _ := p.status.Load().(string); status != "" {
		return text + "; " + status
	}
	timed := done - p.reused.Load()
	if timed <= 0 {
		return text
	}
	left := time.Since(p.began) / time.Duration(timed) * time.Duration(int64(p.total)-done)
	return fmt.Sprintf("%s, ETA %v", text, left.Round(time.Second))
}

func (p *progress) waiting(status string) {
	if old := p.status.Swap(printable(status)); p.bar == nil && old != printable(status) {
		warn("%s", status)
	}
}

func (p *progress) add(samples int, passed, reused bool) {
	p.status.Store("")
	if p.done.Add(int64(samples)); passed {
		p.passed.Add(int64(samples))
	}
	if reused {
		p.reused.Add(int64(samples))
	}
	if p.bar != nil {
		p.bar.IncrBy(samples)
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
