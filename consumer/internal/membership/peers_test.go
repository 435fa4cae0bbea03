package membership_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/test/parttest"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// seeMembers returns once the member has taken in this list. A rebalance does that after it has passed on the shares.
func (m *member) seeMembers(ids ...string) {
	listMembers(m.Cluster, ids...)
	m.divide()
	m.divide()
}

func TestAMemberCountsAsDepartedUntilItIsBack(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	m := joined(c, "a")
	var before map[string]time.Time
	for _, step := range []struct{ listed, departed []string }{
		{[]string{"a", "b", "c"}, nil},
		{[]string{"a", "c"}, []string{"b"}},
		{[]string{"a"}, []string{"b", "c"}},
		{[]string{"a", "b"}, []string{"c"}},
		{[]string{"a"}, []string{"b", "c"}},
	} {
		began := time.Now()
		m.seeMembers(step.listed...)
		leftAt, _ := m.group.Departed()
		assert.ElementsMatch(t, step.departed, slices.Collect(maps.Keys(leftAt)), step.listed)
		for id, at := range leftAt {
			if earlier, wasGone := before[id]; wasGone {
				assert.Equal(t, earlier, at, id)
			} else {
				assert.False(t, at.Before(began), id)
			}
		}
		before = leftAt
	}
}

func TestTheDepartedAreNotCurrentBetweenANoticeAndTheNextList(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	m := joined(c, "a")
	isCurrent := func() bool {
		_, current := m.group.Departed()
		return current
	}
	c.Await("the first list", isCurrent)
	arrived, release := c.Hold(protocol.ReqConsumerList)
	m.group.Rebalance()
	assert.False(t, isCurrent())
	arrived()
	assert.False(t, isCurrent())
	release()
	c.Await("the next list", isCurrent)
}

func TestAClientThatIsListedTwiceReadsBothSharesAndSaysSo(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 3)
	listMembers(c, "a", "b", "a")
	assert.Equal(t, c.Queues[:2], joined(c, "a").share())
	assert.ErrorContains(t, c.Reports.Await(t, fault.OpRebalance), `client id "a" twice`)
}

// meet has the member find a new peer, while the broker has these subscriptions for the group.
// It returns once the member has asked for them.
func (m *member) meet(peer string, theirs ...protocol.Subscription) {
	byTopic := map[string]protocol.Subscription{}
	for _, s := range theirs {
		byTopic[s.Topic] = s
	}
	asked := len(m.Requests(protocol.ReqConsumerConns))
	m.Intercept(protocol.ReqConsumerConns, parttest.Answer(protocol.Connections{Subscriptions: byTopic}))
	m.seeMembers(m.id, peer)
	m.Await("the subscriptions to be compared", func() bool { return len(m.Requests(protocol.ReqConsumerConns)) > asked })
}

func TestEachDifferenceInTheSubscriptionsIsReportedOnce(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	m := joined(c, "a")
	same := m.onWire(c.Topic, rocketmq.Tags("b", "a"))
	retries := m.onWire(m.env.RetryTopic(), rocketmq.Filter{})
	other := m.onWire("other", rocketmq.Filter{})

	m.meet("b", same, retries)
	m.meet("c", m.onWire(c.Topic, rocketmq.Tags("a")))
	m.meet("d", other)
	m.meet("e", other)
	m.meet("f", m.onWire(c.Topic, rocketmq.SQL("a = 1")))
	m.meet("g", same, other)

	want := []string{`another by "a"`, "another does not subscribe", `another by "a = 1"`, "this one does not subscribe"}
	c.Await("the reports", func() bool { return len(c.Reports.Of(fault.OpRebalance)) >= len(want) })
	for i, text := range want {
		assert.ErrorContains(t, c.Reports.Of(fault.OpRebalance)[i], text)
	}
}
