package interop

import (
	"flag"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/consuming"
	"github.com/rocketmq/rocketmq/internal/test/suite/popping"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

var allPopBodies = flag.Bool("pop.all", false, "run every body of the POP suite with each setting of the broker")

// runTogether runs the bodies as subtests, all at once, and returns when they have ended.
// They mostly wait for invisible times, so they should not each take one of the places that -parallel allows.
func runTogether(t *testing.T, h *harness.Harness, bodies map[string]harness.Body) {
	var running sync.WaitGroup
	for name, body := range bodies {
		running.Go(func() { t.Run(name, func(t *testing.T) { body(t, h.For(t)) }) })
	}
	running.Wait()
}

// It is not parallel, because its invisible times are short, and so need brokers that are not starved.
func TestPop(t *testing.T) {
	popping.IsUnsupported(t, Shared(t, V4), "POP needs RocketMQ 5.1.4 or later")

	bodies := popping.Bodies()
	bodies["a group is shared with Java"] = popSharesAGroupWithJava
	bodies["a Java member that pulls is reported"] = javaMemberThatPullsIsReported
	bodies["a topic of stored batches is refused"] = batchQueueIsNotPopped
	bodies["a static topic is popped through a move"] = staticTopicIsPopped
	if V5.Before("5.5.0") {
		delete(bodies, "the highest priority comes first")
	} else {
		bodies["colliding retries stay apart"] = popping.CollidingRetriesStayApart
	}
	SharedJava(t, V5)
	clusters := otherEngines(t)
	clusters["5.x"] = Shared(t, V5)

	var running sync.WaitGroup
	for name, h := range clusters {
		selected := popping.BodiesOfEngines()
		if name == "5.x" {
			selected = bodies
		} else if *allPopBodies {
			selected = popping.Bodies()
		}
		running.Go(func() { t.Run(name, func(t *testing.T) { runTogether(t, h, selected) }) })
	}
	running.Wait()
}

// It is not parallel, because only a broker that is not starved is quick enough to lose a message.
func TestQuickPopFailuresComeAgain(t *testing.T) {
	const messages = 2000
	t.Run("default engine", func(t *testing.T) { popping.QuickFailuresComeAgain(t, Shared(t, V5), messages) })
	t.Run("lookalike queues and offsets", func(t *testing.T) { popping.LookalikesComeAgain(t, Shared(t, V5)) })

	// The KV engine came with 5.3.2. That of the pinned release tells its checkpoints apart by itself.
	if !V5.Before("5.3.2") && V5.Before("5.5.1") {
		t.Run("KV engine", func(t *testing.T) {
			kv := map[string]string{"popConsumerKVServiceInit": "true", "popConsumerKVServiceEnable": "true"}
			h, _ := Private(t, Options{Line: V5, Brokers: 1, BrokerProperties: kv})
			popping.QuickFailuresComeAgain(t, h, messages)
		})
	}
}

// otherEngines returns a harness for each other form that the answer to a pop can have. The shared cluster has the revive
// log, retry names of the first version, and shows a retry under its first topic.
func otherEngines(t *testing.T) map[string]*harness.Harness {
	const kv, v2 = "popConsumerKVServiceEnable=true\n", "enableRetryTopicV2=true\npopResponseReturnActualRetryTopic=true\n"
	engines := map[string]*harness.Harness{}
	if V5.Before("5.5.0") {
		return engines
	}
	h, _ := Private(t, Options{Line: V5, Brokers: 3, BrokerProperties: map[string]string{"popConsumerKVServiceInit": "true"}})
	for i, engine := range []struct{ name, settings string }{{"KV", kv}, {"KV with v2 names", kv + v2}, {"revive log with v2 names", v2}} {
		h.UpdateBrokerConfig(h.Brokers[i].Addr, engine.settings)
		engines[engine.name] = onOneBroker(h, h.Brokers[i])
	}
	return engines
}

// onOneBroker returns a harness whose topics are all on b.
func onOneBroker(h *harness.Harness, b testenv.Broker) *harness.Harness {
	env := h.Env
	env.Brokers = []testenv.Broker{b}
	env.CreateTopic = func(name string, queues int) error {
		popping.CreateOn(h, b, name, queues, "")
		return nil
	}
	return harness.New(h.T, env)
}

func popSharesAGroupWithJava(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(1)
	java := StartJavaPop(h, JavaPushOptions{JavaConsumerOptions: JavaSubscribe(h.Group, h.Topic)})
	h.Pop(consumer.PopOptions{}, nil)

	all := func() (bodies []string) {
		for _, d := range java.Deliveries() {
			bodies = append(bodies, string(d.Body))
		}
		return append(bodies, harness.Bodies(h.Calls.All())...)
	}
	var sent []string
	began := time.Now()
	h.Await("each member to have a share, and the members to have been checked", func() bool {
		sent = append(sent, h.Send(100)...)
		h.Await("every message", func() bool { return len(all()) >= len(sent) })
		time.Sleep(100 * time.Millisecond) // to keep the load low
		return len(java.Deliveries()) > 0 && len(h.Calls.All()) > 0 && time.Since(began) > 3*time.Second
	})
	assert.ElementsMatch(t, sent, all())
}

func javaMemberThatPullsIsReported(t *testing.T, h *harness.Harness) {
	h.UseNewTopic(2)
	h.Faults.Allow("rebalance")
	java := StartJavaPush(h, JavaPushOptions{JavaConsumerOptions: JavaSubscribe(h.Group, h.Topic)})
	h.Pop(consumer.PopOptions{}, nil)
	assert.ErrorContains(t, h.Faults.Await("rebalance"), java.ClientID)
}

func staticTopicIsPopped(t *testing.T, h *harness.Harness) {
	static := useStaticTopic(h, 4)
	h.Send(8)
	h.Start = rocketmq.Latest()
	first := h.Pop(consumer.PopOptions{}, nil)
	bodies := h.Send(8)
	h.AwaitBodies(bodies)
	h.Close(first)

	bodies = append(bodies, h.Send(8)...) // half of these stay behind on broker-a
	static.move(brokerB)
	h.Pop(consumer.PopOptions{}, nil)
	bodies = append(bodies, h.Send(8)...)
	h.AwaitBodies(bodies)
	static.move(brokerA)
	bodies = append(bodies, h.Send(8)...)
	h.AwaitBodies(bodies)
	assert.ElementsMatch(t, bodies, harness.Bodies(h.Calls.All()))
}

func batchQueueIsNotPopped(t *testing.T, h *harness.Harness) {
	h.Faults.Allow("pop")
	consuming.UseTopicWith(h, "+queue.type=BatchCQ")
	c := h.NewPop(consumer.PopOptions{})
	h.Subscribe(c, consumer.Subscription{})
	err := c.Start(h.Ctx)
	assert.ErrorIs(t, err, rocketmq.ErrUnsupported)
	assert.ErrorContains(t, err, "BatchCQ")
}
