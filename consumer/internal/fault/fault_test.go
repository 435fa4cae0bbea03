package fault

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

func queue(topic, broker string, id int) rocketmq.Queue {
	return rocketmq.Queue{Topic: topic, Broker: broker, ID: id}
}

func newRecordingReporter(alive context.Context) (*Reporter, *[]rocketmq.Queue) {
	reported := new([]rocketmq.Queue)
	return NewReporter(alive, func(fault *rocketmq.OpError) { *reported = append(*reported, fault.Queue) }), reported
}

func TestARunLastsUntilItsLastQueueRecovers(t *testing.T) {
	r, reported := newRecordingReporter(t.Context())
	first, second := queue("t", "a", 0), queue("u", "a", 1)
	r.Fail(OpPull, first, io.EOF)
	r.Fail(OpPull, first, io.EOF)
	r.Fail(OpPull, second, io.EOF)
	r.Note(OpPull, first, nil)
	r.Fail(OpPull, first, io.EOF)
	assert.Equal(t, []rocketmq.Queue{first}, *reported)

	r.Clear(first, OpPull)
	r.Clear(second, OpCommit, OpPull)
	r.Note(OpPull, second, io.EOF)
	assert.Equal(t, []rocketmq.Queue{first, second}, *reported)
}

func TestAnotherBrokerKindOfWorkOrRefusalIsAnotherRun(t *testing.T) {
	r, reported := newRecordingReporter(t.Context())
	busy := &rocketmq.BrokerError{Code: protocol.SystemBusy}
	r.Fail(OpPull, queue("t", "a", 0), io.EOF)
	r.Fail(OpPull, queue("t", "b", 0), io.EOF)
	r.Fail(OpCommit, queue("t", "a", 0), io.EOF)
	r.Fail(OpPull, queue("t", "a", 1), busy)
	r.Fail(OpPull, queue("u", "a", 1), busy)
	r.Fail(OpPull, queue("u", "a", 1), &rocketmq.BrokerError{Code: protocol.NoPermission})
	assert.Len(t, *reported, 6)
}

func TestFailuresThatClosingCausesAreNotReported(t *testing.T) {
	alive, end := context.WithCancel(t.Context())
	r, reported := newRecordingReporter(alive)
	end()
	r.Fail(OpPull, queue("t", "a", 0), io.EOF)
	assert.Empty(t, *reported)
}

func TestOnlyARequestThatLeftCanBeUnanswered(t *testing.T) {
	assert.True(t, IsUnanswered(io.EOF))
	assert.False(t, IsUnanswered(nil))
	assert.False(t, IsUnanswered(fmt.Errorf("%w: %w", remoting.ErrNotSent, io.EOF)))
	assert.False(t, IsUnanswered(&rocketmq.BrokerError{Code: protocol.SystemBusy}))
}

func TestARefusalThatOnlyAnOperatorCanLiftGetsALongPause(t *testing.T) {
	assert.LessOrEqual(t, PauseAfter(1, io.EOF), 20*time.Millisecond)
	for _, err := range []error{rocketmq.ErrDenied, rocketmq.ErrUnsupported, Invalid("no")} {
		assert.GreaterOrEqual(t, PauseAfter(1, err), 750*time.Millisecond)
	}
}

func TestAWaitThatEndsNamesWhatItWasRetrying(t *testing.T) {
	refused := errors.New("refused")
	err := WhileRetrying(context.Canceled, refused)
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, err, refused)
	assert.Same(t, context.Canceled, WhileRetrying(context.Canceled, nil))
	assert.Same(t, refused, WhileRetrying(nil, refused))
}
