package interop

import (
	"flag"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/popping"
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

func TestPop(t *testing.T) {
	t.Parallel()
	OnBothLines(t, func(t *testing.T, h *harness.Harness) {
		if !h.V5 {
			popping.IsUnsupported(t, h, "POP needs RocketMQ 5.1.4 or later")
			return
		}
		bodies := popping.Bodies()
		bodies["a group is shared with Java"] = popSharesAGroupWithJava
		bodies["a Java member that pulls is reported"] = javaMemberThatPullsIsReported
		bodies["colliding retries stay apart"] = func(t *testing.T, h *harness.Harness) {
			NeedsRelease(t, "5.5.0", "the group's name in a retry")
			popping.CollidingRetriesStayApart(t, h)
		}
		if V5.Before("5.5.0") {
			delete(bodies, "the highest priority comes first")
		}
		runTogether(t, h, bodies)
	})
}

// The shared cluster has the revive log, retry names of the first version, and shows a retry under its first topic.
// These brokers have the other values of those settings. A pop's answer differs with each pair of them.
func TestPopOnOtherEngines(t *testing.T) {
	NeedsRelease(t, "5.3.3", "the KV engine")
	h, _ := Private(t, Options{Line: V5, Brokers: 3, BrokerProperties: map[string]string{"popConsumerKVServiceInit": "true"}})
	for i, settings := range []string{
		"popConsumerKVServiceEnable=true",
		"popConsumerKVServiceEnable=true\nenableRetryTopicV2=true\npopResponseReturnActualRetryTopic=true",
		"enableRetryTopicV2=true\npopResponseReturnActualRetryTopic=true",
	} {
		h.UpdateBrokerConfig(h.Brokers[i].Addr, settings)
	}
	bodies := popping.BodiesOfEngines()
	if *allPopBodies {
		maps.Copy(bodies, popping.Bodies())
	}
	runTogether(t, h, bodies)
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
