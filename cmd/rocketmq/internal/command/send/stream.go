package send

import (
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
	"github.com/rocketmq/rocketmq/producer"
)

// These bound what is read and not yet sent, and so the memory. The bytes are well below a producer's MaxBufferedBytes,
// so that it takes a whole batch at once. Only then does a failure hold back all later lines with its sharding key.
const (
	aheadLines = 2048
	aheadBytes = 8 << 20
)

// A stream sends the lines of standard input.
//
// It sends one batch at a time, of the lines that have been read by then, and stops after a batch with a failure.
// So no line is stored after an earlier one with its sharding key has failed.
type stream struct {
	app      *cli.App
	producer *producer.Producer
	checker  checker
	template *template
	each     bool

	progress *cli.Progress
	failed   int64
	lastLine int64 // the number of the last line that was tried
}

// A total is what send --json prints for its input.
type total struct {
	Topic    string `json:"topic"`
	Sent     int64  `json:"sent"`
	Failed   int64  `json:"failed"`
	LastLine int64  `json:"last_line"`
}

func (s *stream) run(ctx context.Context) error {
	if s.each || s.app.InIsTerminal() { // a status line would get in the way
		s.progress = s.app.Count("sent", "message", 0)
	} else {
		s.progress = s.app.Progress("sent", "message", 0)
	}
	err := s.sendAll(ctx)
	s.progress.Stop()
	s.printTotal()
	if err == nil {
		return nil
	}
	err = errors.Join(err, s.extent())
	if s.progress.Done() > 0 {
		return cli.Partial(err)
	}
	return cli.Failure(err)
}

func (s *stream) sendAll(ctx context.Context) error {
	ctx, stopReading := context.WithCancel(ctx)
	defer stopReading()
	lines, room := make(chan line, aheadLines), semaphore.NewWeighted(aheadBytes)
	var readErr error
	// A read of a pipe cannot be cancelled. If one is under way when this returns, the goroutine ends with the process.
	go func() {
		defer close(lines)
		readErr = s.read(ctx, lines, room)
	}()
	for {
		batch := takeBatch(ctx, lines)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if len(batch) == 0 {
			return readErr
		}
		if err := s.send(ctx, batch); err != nil {
			return err
		}
		for _, l := range batch {
			room.Release(l.weight())
		}
	}
}

// weight is the room that a line takes. A very long one takes it all.
func (l line) weight() int64 { return int64(min(l.size, aheadBytes)) }

// read passes on the lines of the input, up to its end or its first bad line.
func (s *stream) read(ctx context.Context, lines chan<- line, room *semaphore.Weighted) error {
	reader := newLineReader(s.app.In, s.app.JSON)
	for {
		l, err := reader.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = s.checker.check(ctx, s.template.apply(l.msg))
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", l.number, err)
		}
		if err := room.Acquire(ctx, l.weight()); err != nil {
			return err
		}
		select {
		case lines <- l:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// takeBatch waits for one line, and takes those that are ready behind it. It returns none at the end of lines or ctx.
func takeBatch(ctx context.Context, lines <-chan line) (batch []line) {
	select {
	case first, ok := <-lines:
		if !ok {
			return nil
		}
		batch = append(batch, first)
	case <-ctx.Done():
		return nil
	}
	for range len(lines) {
		batch = append(batch, <-lines)
	}
	return batch
}

// send returns an error for each run of lines that have failed in the same way.
func (s *stream) send(ctx context.Context, batch []line) error {
	msgs := make([]*rocketmq.Message, len(batch))
	for i, l := range batch {
		msgs[i] = l.msg
	}
	results, err := s.producer.SendBatch(context.WithoutCancel(ctx), msgs) // Ctrl-C waits for the outcomes, so that they are known
	errs := make([]error, len(batch))
	var batchErr *producer.BatchError
	if errors.As(err, &batchErr) {
		errs = batchErr.Errs
	} else if err != nil {
		return err
	}
	s.lastLine = batch[len(batch)-1].number
	for i, l := range batch {
		if errs[i] != nil {
			s.failed++
			continue
		}
		s.progress.Add(1)
		if s.each {
			printResult(s.app, l.number, l.msg, results[i])
		}
	}
	return s.describeFailures(batch, errs)
}

func (s *stream) describeFailures(batch []line, errs []error) error {
	var failures []error
	for first := 0; first < len(batch); first++ {
		if errs[first] == nil {
			continue
		}
		last := first
		for last+1 < len(batch) && errs[last+1] != nil && errs[last+1].Error() == errs[first].Error() {
			last++
		}
		which := fmt.Sprintf("line %d", batch[first].number)
		if last > first {
			which = fmt.Sprintf("lines %d to %d", batch[first].number, batch[last].number)
		}
		failures = append(failures, fmt.Errorf("%s: %w", which, s.template.explain(errs[first])))
		first = last
	}
	return errors.Join(failures...)
}

// extent says which lines were sent, after the stream has stopped early.
func (s *stream) extent() error {
	switch {
	case s.lastLine == 0:
		return errors.New("nothing was sent")
	case s.failed == 0:
		return fmt.Errorf("every line up to line %d was sent, and none after it", s.lastLine)
	case s.progress.Done() == 0:
		return fmt.Errorf("every line up to line %d failed, and none after it was sent", s.lastLine)
	}
	return fmt.Errorf("the other lines up to line %d were sent, and none after it", s.lastLine)
}

func (s *stream) printTotal() {
	switch {
	case s.each:
	case s.app.JSON:
		s.app.Out.JSONLine(total{Topic: s.template.topic, Sent: s.progress.Done(), Failed: s.failed, LastLine: s.lastLine})
	default:
		s.app.Out.Printf("Sent %s to %s\n", output.Count(s.progress.Done(), "message"), s.template.topic)
	}
}
