package output

import (
	"context"
	"os"
	"sync"
	"time"
)

const closedCheckInterval = 100 * time.Millisecond

// UntilClosed returns a context that also ends when the stream's reader has gone, with the cause ErrClosedPipe.
// It is for a command that may wait long between two writes. The caller must call stop.
func (p *Printer) UntilClosed(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	if file, isFile := p.w.(*os.File); isFile && isPipe(file) {
		watching.Go(func() {
			if awaitNoReader(ctx, file) {
				cancel(ErrClosedPipe)
			}
		})
	}
	return ctx, func() {
		cancel(nil)
		watching.Wait()
	}
}

func isPipe(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}

// awaitNoReader returns false if ctx ends first.
func awaitNoReader(ctx context.Context, pipe *os.File) bool {
	ticker := time.NewTicker(closedCheckInterval)
	defer ticker.Stop()
	for !hasNoReader(pipe) {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
