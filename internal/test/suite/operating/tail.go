package operating

import (
	"iter"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

// A Tailing is a loop over Tail that the test steps through. It ends with the test.
type Tailing struct {
	t    testing.TB
	next func() (*rocketmq.Received, error, bool)
}

// Tail begins when the first message is asked for.
func Tail(h *harness.Harness, topic string, from rocketmq.Position, filter rocketmq.Filter) Tailing {
	next, stop := iter.Pull2(h.Admin().Tail(h.Ctx, topic, from, filter))
	h.T.Cleanup(stop)
	return Tailing{h.T, next}
}

// Next returns what the loop gets next, or that it has ended.
func (tail Tailing) Next() (m *rocketmq.Received, goesOn bool, err error) {
	m, err, goesOn = tail.next()
	return m, goesOn, err
}

// Take returns the next n messages, and fails the test on an error.
func (tail Tailing) Take(n int) (msgs []*rocketmq.Received) {
	tail.t.Helper()
	for range n {
		m, goesOn, err := tail.Next()
		require.True(tail.t, goesOn)
		require.NoError(tail.t, err)
		msgs = append(msgs, m)
	}
	return msgs
}

func tailFollowsEveryQueue(t *testing.T, h *harness.Harness) {
	h = h.In(testenv.Name("ns"))
	a, topic := h.Admin(), CreateTopic(h, "")
	first, last := h.QueuesOf(topic)[0], lastBrokersQueue(h, topic, 1)
	Fill(h, first, 0, 2)
	since := tick(h, h.Stored(topic, 2)[1])
	Fill(h, last, 2, 2)

	require.ElementsMatch(t, []string{"1", "3"}, harness.Bodies(Tail(h, topic, rocketmq.AtOffset(1), rocketmq.Filter{}).Take(2)))
	recent, all := Tail(h, topic, rocketmq.AtTime(since), rocketmq.Filter{}), Tail(h, topic, rocketmq.Earliest(), rocketmq.Filter{})
	require.Equal(t, []string{"2", "3"}, harness.Bodies(recent.Take(2)))
	require.ElementsMatch(t, []string{"0", "1", "2", "3"}, harness.Bodies(all.Take(4)))
	Fill(h, first, 4, 1)
	m := recent.Take(1)[0]
	require.Equal(t, []any{topic, first, int64(2), "4"}, []any{m.Topic, m.Queue, m.Offset, string(m.Body)})

	require.NoError(t, a.CreateTopic(h.Ctx, topic, admin.TopicOptions{QueuesPerBroker: 3}))
	Fill(h, lastBrokersQueue(h, topic, 2), 5, 1)
	require.ElementsMatch(t, []string{"4", "5"}, harness.Bodies(all.Take(2)))
	groups, err := a.Groups(h.Ctx, topic)
	require.NoError(t, err)
	require.Empty(t, groups)
}

func tailFilters(t *testing.T, h *harness.Harness) {
	q, p := lastBrokersQueue(h, CreateTopic(h, ""), 0), h.Producer(producer.Options{})
	send := func(tag, n string) {
		harness.SendOne(t, p, &rocketmq.Message{Topic: q.Topic, Target: q, Tag: tag, Properties: map[string]string{"n": n}, Body: []byte(tag + n)})
	}
	send("BB", "1") // this tag has the hash of Aa
	send("Aa", "2")
	send("c", "3")
	byTag, bySQL := Tail(h, q.Topic, rocketmq.Earliest(), rocketmq.Tags("Aa")), Tail(h, q.Topic, rocketmq.Earliest(), rocketmq.SQL("n > 2"))
	require.Equal(t, []string{"Aa2"}, harness.Bodies(byTag.Take(1)))
	require.Equal(t, []string{"c3"}, harness.Bodies(bySQL.Take(1)))
	send("Aa", "0")
	send("d", "9")
	require.Equal(t, []string{"Aa0"}, harness.Bodies(byTag.Take(1)))
	require.Equal(t, []string{"d9"}, harness.Bodies(bySQL.Take(1)))

	refused := Tail(h, q.Topic, rocketmq.Earliest(), rocketmq.SQL("n LIKE 'a'"))
	_, _, err := refused.Next()
	require.ErrorIs(t, err, rocketmq.ErrInvalid)
	_, goesOn, _ := refused.Next()
	require.False(t, goesOn)
}
