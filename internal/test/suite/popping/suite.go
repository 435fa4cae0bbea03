// Package popping holds the test bodies of the POP consumer, which run on the mock and on real RocketMQ 5.x alike.
//
// On the mock they need a bubble. They wait for invisible times, and a clock that leaps would end those early.
package popping

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// Bodies returns every body, by its name.
func Bodies() map[string]harness.Body {
	bodies := BodiesOfEngines()
	for name, body := range map[string]harness.Body{
		"five members on one queue each get a share":        fiveMembersShareOneQueue,
		"a 16 s handler is called once":                     longHandlerIsCalledOnce,
		"a member that hangs holds up only its own":         hungMemberHoldsUpOnlyItsOwn,
		"Latest and a time are true starts":                 startIsExact,
		"tags are checked again, and SQL filters":           filtersWork,
		"the highest priority comes first":                  highestPriorityComesFirst,
		"a BatchFailure gives each message its own outcome": batchFailureGivesEachItsOutcome,
		"attempts in place count on the broker too":         attemptsInPlaceCount,
		"a retry does not wait for its delay level again":   delayLevelIsNotRepeated,
		"packed bodies arrive, and a damaged one is put by": packedBodiesArrive,
		"a member that pulls is reported":                   pullingMemberIsReported,
		"a broker's own dead letter has its first topic":    brokersDeadLetterHasItsFirstTopic,
		"the retries that a Push has left are handled":      retriesOfAPushAreHandled,
		"an operator's reset is obeyed":                     resetIsObeyed,
	} {
		bodies[name] = body
	}
	return bodies
}

// BodiesOfEngines returns the bodies that depend on the broker's engine, or on how it names and shows retries.
func BodiesOfEngines() map[string]harness.Body {
	return map[string]harness.Body{
		"a backlog is drained once, with every field":      backlogIsDrainedOnce,
		"retries end in a dead letter, which is redriven":  retriesEndInADeadLetter,
		"a retry is renewed too":                           retryIsRenewed,
		"what Close releases costs no attempt":             releaseCostsNoAttempt,
		"Stats follow the backlog while no worker is free": statsFollowTheBacklog,
		"a group moves over from a Push":                   groupMovesOverFromAPush,
		"Lag covers the retry topics":                      lagCoversRetryTopics,
	}
}

// shortTime is an invisible time that a test can wait out, and that a loaded machine can still renew.
const shortTime = 4 * time.Second

// A sentinel shows that no message is going to come again. It is a message that fails once, with a delay that ends after
// the invisible time of every message that was handled before it. A broker retries in the order of those times.
const sentinel = "sentinel"

// withSentinel returns a handler that deals with sentinels itself.
func withSentinel(invisibleTime time.Duration, handle harness.Handler) harness.Handler {
	return func(ctx context.Context, m *rocketmq.Received) error {
		switch {
		case string(m.Body) != sentinel:
			return handle(ctx, m)
		case m.Attempt == 1:
			return &consumer.Failure{Err: harness.ErrRefused, Delay: invisibleTime + time.Second}
		default:
			return nil
		}
	}
}

// finalCalls returns all the calls that there will ever be, without those of sentinels. The handlers must have returned.
func finalCalls(h *harness.Harness) []harness.Call {
	h.T.Helper()
	brokers := 0
	for _, q := range h.Queues {
		if q.ID == 0 {
			h.Store(&rocketmq.Message{Target: q, Tag: sentinel, Body: []byte(sentinel)})
			brokers++
		}
	}
	isSentinel := func(c harness.Call) bool { return string(c.Body) == sentinel }
	h.T.Cleanup(func() {
		if h.T.Failed() {
			for _, c := range h.Calls.All() {
				h.T.Logf("%v: attempt %d at %.20q, from %v", c.Began.Format(time.StampMilli), c.Attempt, c.Body, c.Queue)
			}
		}
	})
	h.Await("each sentinel's retry", func() bool {
		return count(h.Calls.All(), func(c harness.Call) bool { return isSentinel(c) && c.Attempt > 1 }) >= brokers
	})
	return slices.DeleteFunc(slices.Clone(h.Calls.All()), isSentinel)
}

func count(calls []harness.Call, test func(harness.Call) bool) (n int) {
	for _, c := range calls {
		if test(c) {
			n++
		}
	}
	return n
}

// attemptsOf describes calls as "body#attempt".
func attemptsOf(calls []harness.Call) (attempts []string) {
	for _, c := range calls {
		attempts = append(attempts, string(c.Body)+"#"+strconv.Itoa(c.Attempt))
	}
	return attempts
}

// oneSecond is a Backoff that sends each retry through the broker, as soon as can be.
func oneSecond(int) time.Duration { return time.Second }

func awaitHandled(h *harness.Harness, c *consumer.Pop, messages int) {
	h.T.Helper()
	h.Await("the handled messages", func() bool { return c.Stats().Handled >= int64(messages) })
}

// takes returns a handler that is busy for a time.
func takes(d time.Duration) harness.Handler {
	return func(ctx context.Context, _ *rocketmq.Received) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func deadLetters(h *harness.Harness, n int) (letters []*rocketmq.Received) {
	h.T.Helper()
	operator := h.Admin()
	h.AwaitDeadLetters(n)
	for letter, err := range operator.DeadLetters(h.Ctx, h.Group, time.Time{}) {
		require.NoError(h.T, err)
		letters = append(letters, letter)
	}
	require.Len(h.T, letters, n)
	return letters
}

// CreateOn creates a topic on one broker, and returns once it is routed. It takes the topic's wire name.
func CreateOn(h *harness.Harness, b testenv.Broker, topic string, queues int, attributes string) {
	h.T.Helper()
	create := protocol.CreateTopicRequest{
		Topic: topic, TemplateTopic: protocol.TemplateTopic, ReadQueues: int32(queues), WriteQueues: int32(queues),
		Perm: protocol.PermRead | protocol.PermWrite, Attributes: attributes,
	}
	// A name server drops a registration that comes together with another, and only a change is registered again.
	filterTypes := []string{"SINGLE_TAG", "MULTI_TAG"}
	h.Await("the route of "+topic, func() bool {
		if _, err := h.Client.Lookup(h.Ctx, topic); err == nil {
			return true
		}
		create.FilterType = filterTypes[0]
		slices.Reverse(filterTypes)
		h.AskAt(b.Addr, protocol.NewCommand(protocol.ReqCreateTopic, &create, nil))
		return false
	})
}
