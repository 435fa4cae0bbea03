package sqltx_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

// A broker is a mock with one topic. It checks transactions only when a test moves its clock.
type broker struct{ *harness.Harness }

func newBroker(t testing.TB) broker {
	h := harness.OnMock(t, mockbroker.Options{CheckInterval: time.Hour, MaxChecks: 1 << 30, Retention: 1e6 * time.Hour})
	h.UseNewTopic(1)
	return broker{h}
}

// A sender is an instance with a producer. All senders of a broker are in one producer group.
type sender struct {
	*instance
	broker   broker
	producer *producer.Producer
}

func (b broker) newSender(i *instance) sender {
	p := b.Producer(producer.Options{Group: "senders", Topics: []string{b.Topic}, CheckTransaction: i.log.Check})
	return sender{instance: i, broker: b, producer: p}
}

func (s sender) send(ctx context.Context, body string, work func(context.Context, *sql.Tx) error) (producer.Result, error) {
	return s.log.Send(ctx, s.producer, harness.Text(s.broker.Topic, body), work)
}

// delivered returns the bodies that consumers can see.
func (b broker) delivered() []string { return harness.Bodies(b.Mock.Messages(b.Topic)) }

func (b broker) undecided() []*rocketmq.Received { return b.Mock.Undecided(b.Topic) }

// onlyHalf returns the one message that is undecided.
func (b broker) onlyHalf() *rocketmq.Received {
	undecided := b.undecided()
	require.Len(b.T, undecided, 1)
	return undecided[0]
}

// checkUntil has the broker check its undecided messages, again and again.
func (b broker) checkUntil(what string, cond func() bool) {
	b.Await(what, func() bool {
		b.Mock.Advance(time.Hour)
		return cond()
	})
}

func (b broker) checkUntilSettled() {
	b.checkUntil("checks to settle every message", func() bool { return len(b.undecided()) == 0 })
}

// loseNextDecision makes the broker fail the next commit or rollback, as if its sender had crashed.
func (b broker) loseNextDecision() {
	b.Faults.Allow("end transaction")
	b.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.EndTransaction, Times: 1, Effect: mockbroker.Fail})
}

// requireRolledBack requires an error of Send that says for certain that nothing has committed.
func requireRolledBack(t testing.TB, err error) {
	t.Helper()
	var txErr *producer.TxError
	require.ErrorAs(t, err, &txErr)
	require.Equal(t, producer.TxRollback, txErr.State, err)
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
}
