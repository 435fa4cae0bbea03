package mockbroker_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

const longestLevel = 2 * time.Hour

func deliverAt(d time.Duration) []string {
	return []string{protocol.PropDeliverAt, strconv.FormatInt(time.Now().Add(d).UnixMilli(), 10)}
}

func TestAdvanceDeliversWhatFellDueAndNothingElse(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{})
	w.ok(send(topic, "2h", protocol.PropDelayLevel, "18"))
	w.ok(send(topic, "1h", protocol.PropDelayLevel, "17"))
	w.ok(send(topic, "3h", deliverAt(3*time.Hour)...))
	w.ok(send(topic, "30m", deliverAt(30*time.Minute)...))
	assert.Equal(t, []string{"2h", "1h", "3h", "30m"}, bodies(c.Scheduled(topic)))
	assert.Equal(t, firstQueue(), c.Scheduled(topic)[0].Queue)

	c.Advance(45 * time.Minute)
	assert.Equal(t, []string{"30m"}, bodies(c.Messages(topic)))
	c.Advance(15 * time.Minute)
	assert.Equal(t, []string{"30m", "1h"}, bodies(c.Messages(topic)))
	assert.Equal(t, []string{"2h", "3h"}, bodies(c.Scheduled(topic)))
	assert.WithinDuration(t, time.Now().Add(time.Hour), c.Now(), testenv.Patience)
}

func TestADeliveryTimeIsRealTimeEvenAfterAdvance(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{})
	c.Advance(24 * time.Hour)
	w.ok(send(topic, "later", deliverAt(time.Hour)...))
	c.Advance(50 * time.Minute)
	assert.Empty(t, c.Messages(topic))
	c.Advance(10 * time.Minute)
	assert.Len(t, c.Messages(topic), 1)
}

func TestShortDelayLevelsPassByThemselves(t *testing.T) {
	t.Parallel()
	_, w := start(t, mockbroker.Options{DelayLevels: []time.Duration{time.Millisecond}})
	w.ok(send(topic, "soon", protocol.PropDelayLevel, "18"))
	w.ok(pull(topic, 0, true))
}

func TestAMessageIsDeliveredSeventeenTimesAndThenDead(t *testing.T) {
	eachVersion(t, func(t *testing.T, v mockbroker.Version) {
		c, w := start(t, mockbroker.Options{Version: v})
		w.ok(send(topic, "poison", protocol.PropID, "id"))

		assert.Equal(t, 17, failToTheEnd(c, w))

		dead := c.DeadLetters(group)
		require.Len(t, dead, 1)
		assert.Equal(t, []string{topic, "id"}, []string{dead[0].Topic, dead[0].ID})
	})
}

func TestAWaitingRetryIsScheduledUnderItsTopic(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{DelayLevels: []time.Duration{time.Hour}})
	w.ok(send(topic, "again"))
	w.ok(sendBack(c.Messages(topic)[0]))
	waiting := c.Scheduled(topic)
	require.Len(t, waiting, 1)
	assert.Equal(t, topic, waiting[0].Topic)
	assert.Equal(t, protocol.RetryTopic(group), waiting[0].Queue.Topic)
	assert.Equal(t, 2, waiting[0].Attempt)
}

func TestAdvanceSparesTheLocksOfConnectedClientsOnly(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{LockLifetime: time.Hour})
	w.ok(heartbeat("first"))
	w.ok(lock("first"))
	c.Advance(24 * time.Hour)
	assert.Equal(t, []string{"first"}, c.Members(group))

	c.Broker(0).DropConnections()
	assert.Empty(t, c.Members(group))
	c.Advance(50 * time.Minute)
	other := connect(t, c.Broker(0))
	other.ok(lock("second"))
	assert.Equal(t, map[rocketmq.Queue]string{firstQueue(): "first"}, c.Locks(group))

	c.Advance(11 * time.Minute)
	assert.Empty(t, c.Locks(group))
	other.ok(lock("second"))
	assert.Equal(t, map[rocketmq.Queue]string{firstQueue(): "second"}, c.Locks(group))
}

func TestASilentClientLosesItsLockAndItsConnectionInRealTime(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{LockLifetime: time.Millisecond, MemberTimeout: 100 * time.Millisecond})
	w.ok(lock("silent"))
	testenv.Await(t, "the lock to lapse", func() bool { return len(c.Locks(group)) == 0 })
	require.NoError(t, w.Oneway(t.Context(), heartbeat("silent")))
	<-w.Done()
	assert.Empty(t, c.Members(group))
}

func TestAdvanceRunsATransactionCheckAndWaitsForItsAnswer(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{CheckAfter: time.Hour})
	w.ok(heartbeat("producer"))
	w.ok(half("paid"))
	c.Advance(50 * time.Minute)
	require.Len(t, c.Undecided(topic), 1)
	assert.Empty(t, c.Undecided(topic)[0].System.Get(protocol.PropCheckTimes))

	var answering sync.WaitGroup
	t.Cleanup(answering.Wait)
	answering.Go(func() {
		req := &remoting.Command{}
		for req.Code != protocol.ReqCheckTransaction {
			select {
			case req = <-w.inbox:
			case <-t.Context().Done():
				return
			}
		}
		var check protocol.CheckTransactionRequest
		assert.NoError(t, protocol.DecodeFields(req.Fields, &check))
		// The test may end as soon as this arrives, so its error says nothing.
		_ = w.Oneway(context.Background(), protocol.NewCommand(protocol.ReqEndTransaction,
			&protocol.EndTransactionRequest{Half: check.Half, Group: group, Decision: protocol.FlagTxCommit, FromCheck: true}, nil))
	})
	c.Advance(10 * time.Minute)

	assert.Equal(t, []string{"paid"}, bodies(c.Messages(topic)))
	assert.Empty(t, c.Undecided(topic))
}

func TestATransactionThatNobodyAnswersForIsGivenUp(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{MaxChecks: 3, CheckInterval: time.Hour})
	w.ok(half("lost"))
	for range 3 {
		c.Advance(time.Hour)
	}
	assert.Equal(t, "3", c.Undecided(topic)[0].System.Get(protocol.PropCheckTimes))
	c.Advance(time.Hour)
	assert.Empty(t, c.Undecided(topic))
	assert.Empty(t, c.Messages(topic))
	assert.Equal(t, []string{"lost"}, bodies(c.Messages(protocol.ChecksRunOutTopic)))
}

func TestMessagesExpireAfterSeventyTwoHours(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{})
	w.ok(send(topic, "old"))
	c.Advance(71 * time.Hour)
	w.ok(send(topic, "new"))
	assert.Len(t, c.Messages(topic), 2)

	c.Advance(2 * time.Hour)

	assert.Equal(t, []string{"new"}, bodies(c.Messages(topic)))
	moved := w.call(pull(topic, 0, false))
	assert.EqualValues(t, protocol.PullOffsetMoved, moved.Code)
	assert.Equal(t, "1", moved.Fields.Get("nextBeginOffset"))
	assert.EqualValues(t, protocol.QueryNotFound, w.call(queryOffset()).Code)
}

func TestALeapPastRetentionStillDeliversWhatWasWaiting(t *testing.T) {
	t.Parallel()
	c, w := start(t, mockbroker.Options{})
	w.ok(send(topic, "waiting", protocol.PropDelayLevel, "18"))
	c.Advance(1000 * time.Hour)
	assert.Len(t, c.Messages(topic), 1)
}
