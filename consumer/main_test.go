package consumer_test

import (
	"errors"
	"log"
	"os"
	"testing"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/consuming"
	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// TestMain gives broadcasting consumers a home folder of their own.
func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "consumer-home")
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(os.Setenv("HOME", home), os.Setenv("USERPROFILE", home)); err != nil {
		log.Fatal(err)
	}
	testrun.Main(m, func() {
		if err := os.RemoveAll(home); err != nil {
			log.Fatal(err)
		}
	})
}

func TestOnTheMock(t *testing.T) {
	t.Parallel()
	for _, v := range mockenv.SuiteVersions() {
		t.Run(v.String(), func(t *testing.T) {
			t.Parallel()
			consuming.Run(t, func(t testing.TB) *harness.Harness { return harness.OnMock(t, mockenv.Options(v)) })
		})
	}
}

// onOwnMock returns a harness on a mock that the test may break, and creates the harness's topic.
func onOwnMock(t testing.TB, opts mockbroker.Options, queuesPerBroker int) *harness.Harness {
	h := harness.OnMock(t, opts)
	h.UseNewTopic(queuesPerBroker)
	return h
}

// inParallel makes the test parallel, and is onOwnMock with one broker.
func inParallel(t *testing.T, queues int) *harness.Harness {
	t.Parallel()
	return onOwnMock(t, mockbroker.Options{}, queues)
}

// inBubble makes the test parallel, and runs body in a synctest bubble, on one broker that has the harness's topic.
func inBubble(t *testing.T, queues int, body harness.Body) {
	inBubbleOn(t, mockbroker.Options{}, queues, body)
}

// inBubbleOn is inBubble on a cluster of the test's choice.
func inBubbleOn(t *testing.T, opts mockbroker.Options, queuesPerBroker int, body harness.Body) {
	t.Parallel()
	harness.InBubble(t, opts, func(t *testing.T, h *harness.Harness) {
		h.UseNewTopic(queuesPerBroker)
		body(t, h)
	})
}

// inject gives every request of one kind to the first broker an effect.
func inject(h *harness.Harness, op mockbroker.Op, effect mockbroker.Effect) *mockbroker.Injection {
	return h.Mock.Broker(0).Inject(mockbroker.Fault{Op: op, Effect: effect})
}

// refuseRetries makes the first broker refuse send-backs, and every broker their copies. It returns the refusal of
// send-backs, and a function that ends all refusals.
func refuseRetries(h *harness.Harness) (sendBacks *mockbroker.Injection, end func()) {
	sendBacks = inject(h, mockbroker.SendBack, mockbroker.Fail)
	endCopies := refuseCopies(h)
	return sendBacks, func() {
		sendBacks.Clear()
		endCopies()
	}
}

// refuseCopies makes every broker refuse sends to the group's retry topic.
func refuseCopies(h *harness.Harness) (end func()) {
	var refusals []*mockbroker.Injection
	for i := range h.Brokers {
		refusals = append(refusals, h.Mock.Broker(i).Inject(mockbroker.Fault{Op: mockbroker.Send, Topic: protocol.RetryTopic(h.Group), Effect: mockbroker.Fail}))
	}
	return func() {
		for _, refusal := range refusals {
			refusal.Clear()
		}
	}
}
