package membership_test

import (
	"testing"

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
	for _, step := range []struct {
		listed, departed []string
		departures       int
	}{
		{[]string{"a", "b", "c"}, nil, 0},
		{[]string{"a", "c"}, []string{"b"}, 1},
		{[]string{"a"}, []string{"b", "c"}, 2},
		{[]string{"a", "b"}, []string{"c"}, 2},
		{[]string{"a"}, []string{"b", "c"}, 3},
	} {
		m.seeMembers(step.listed...)
		departed, departures := m.group.Departed()
		assert.ElementsMatch(t, step.departed, departed, step.listed)
		assert.Equal(t, step.departures, departures, step.listed)
	}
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
