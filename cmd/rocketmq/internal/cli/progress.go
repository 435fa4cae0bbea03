package cli

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

const progressInterval = 250 * time.Millisecond

// A Progress counts the steps of long work. It is safe for concurrent use.
type Progress struct {
	verb, noun string
	total      int64
	done       atomic.Int64

	cancel  context.CancelFunc
	drawing sync.WaitGroup
}

// Count starts to count work, so that Ctrl-C can say how far it got, such as "sent 12 of 30 messages". The verb is in
// the past tense, and the noun is singular. A total of zero is unknown.
func (a *App) Count(verb, noun string, total int64) *Progress {
	if a.progress != nil {
		a.progress.Stop()
	}
	a.progress = &Progress{verb: verb, noun: noun, total: total, cancel: func() {}}
	return a.progress
}

// Progress is Count that also shows the count while standard error is a terminal. Call Stop before printing the answer.
func (a *App) Progress(verb, noun string, total int64) *Progress {
	p := a.Count(verb, noun, total)
	if a.Err.IsTerminal() {
		var ctx context.Context
		ctx, p.cancel = context.WithCancel(context.Background())
		p.drawing.Go(func() { p.draw(ctx, a.Err) })
	}
	return p
}

func (p *Progress) draw(ctx context.Context, terminal *output.Printer) {
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			terminal.Status(p.String())
		case <-ctx.Done():
			terminal.Status("")
			return
		}
	}
}

// Add counts n more steps as done.
func (p *Progress) Add(n int64) { p.done.Add(n) }

// Done returns how many steps are done.
func (p *Progress) Done() int64 { return p.done.Load() }

// Stop takes the count off the terminal. It may be repeated.
func (p *Progress) Stop() {
	p.cancel()
	p.drawing.Wait()
}

func (p *Progress) String() string {
	if p.total > 0 {
		return fmt.Sprintf("%s %d of %s", p.verb, p.Done(), output.Count(p.total, p.noun))
	}
	return p.verb + " " + output.Count(p.Done(), p.noun)
}
