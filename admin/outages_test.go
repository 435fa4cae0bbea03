package admin_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/mockbroker"
)

const requestTimeout = 6 * time.Second // the default

// inBubble makes the test parallel, and runs it on each version with two brokers that have the topic T.
func inBubble(t *testing.T, queuesPerBroker int, body harness.Body) {
	t.Parallel()
	for _, v := range []mockbroker.Version{mockbroker.V4, mockbroker.V5} {
		t.Run(v.String(), func(t *testing.T) {
			harness.InBubble(t, mockbroker.Options{Version: v, Brokers: 2}, func(t *testing.T, h *harness.Harness) {
				h.Topic = "T"
				h.SetQueues("T", queuesPerBroker)
				body(t, h)
			})
		})
	}
}

func TestASilentBrokerCostsACallOneTimeout(t *testing.T) {
	const queues = 100
	inBubble(t, queues, func(t *testing.T, h *harness.Harness) {
		a := h.Admin()
		require.NoError(t, a.CreateGroup(h.Ctx, "G", admin.GroupOptions{}))
		_, err := a.Reset(h.Ctx, "G", "T", rocketmq.Earliest())
		require.NoError(t, err)
		h.Faults.AllowAny()
		h.Mock.Broker(0).Inject(mockbroker.Fault{Effect: mockbroker.Hang})

		for name, call := range map[string]struct {
			want int
			run  func(a *admin.Client) (int, error)
		}{
			"Brokers":   {2, func(a *admin.Client) (int, error) { got, err := a.Brokers(h.Ctx); return len(got), err }},
			"Groups":    {1, func(a *admin.Client) (int, error) { got, err := a.Groups(h.Ctx, ""); return len(got), err }},
			"Groups(T)": {1, func(a *admin.Client) (int, error) { got, err := a.Groups(h.Ctx, "T"); return len(got), err }},
			"Lag":       {queues, func(a *admin.Client) (int, error) { got, err := a.Lag(h.Ctx, "G"); return len(got), err }},
			"Trace":     {0, func(a *admin.Client) (int, error) { got, err := a.Trace(h.Ctx, "T", "id"); return len(got), err }},
			"DescribeTopic": {queues, func(a *admin.Client) (int, error) {
				got, err := a.DescribeTopic(h.Ctx, "T")
				return len(got.Queues), err
			}},
			"DescribeGroup": {queues, func(a *admin.Client) (int, error) {
				got, err := a.DescribeGroup(h.Ctx, "G")
				return len(got.Queues), err
			}},
			"a group that only the silent broker may have": {0, func(a *admin.Client) (int, error) {
				got, err := a.DescribeGroup(h.Ctx, "H")
				return len(got.Queues), err
			}},
			"PlanReset": {queues, func(a *admin.Client) (int, error) {
				got, err := a.PlanReset(h.Ctx, "G", "T", rocketmq.Latest())
				return len(got), err
			}},
			"Reset": {0, func(a *admin.Client) (int, error) {
				got, err := a.Reset(h.Ctx, "G", "T", rocketmq.Latest())
				return len(got), err
			}},
			"SetWritable": {0, func(a *admin.Client) (int, error) { return 0, a.SetWritable(h.Ctx, "broker-a", false) }},
		} {
			start := time.Now()
			got, err := call.run(h.Admin())
			require.Equal(t, call.want, got, name)
			require.ErrorContains(t, err, "broker-a", name)
			require.NotContains(t, err.Error(), "broker-b", name)
			require.Less(t, len(err.Error()), 400, "%s must name the outage once: %v", name, err)
			require.NotErrorIs(t, err, admin.ErrGroupNotFound, name)
			require.Equal(t, requestTimeout, time.Since(start).Round(time.Second), name)
		}
	})
}

func TestSilentMembersDoNotHoldUpTheRest(t *testing.T) {
	inBubble(t, 20, func(t *testing.T, h *harness.Harness) {
		h.Push(consumer.PushOptions{}, nil)
		for range 20 {
			operating.JoinSilently(h, "T")
		}
		start := time.Now()
		info, err := h.Admin().DescribeGroup(h.Ctx, h.Group)
		require.NoError(t, err)
		require.Equal(t, requestTimeout, time.Since(start).Round(time.Second))
		require.Len(t, info.Members, 21)
		answered := slices.DeleteFunc(info.Members, func(m admin.MemberInfo) bool { return m.Err != nil })
		require.Len(t, answered, 1)
		require.Equal(t, []admin.Subscription{{Topic: "T"}}, answered[0].Subscriptions)

		if !h.V5 {
			_, err = h.Admin().SetOffsets(h.Ctx, h.Group, map[rocketmq.Queue]int64{onA: 0})
			require.ErrorContains(t, err, "a member that may own a queue")
		}
	})
}

func TestAMoveThatTheOwnerDoesNotConfirmIsTakenBack(t *testing.T) {
	t.Parallel()
	harness.InBubble(t, mockbroker.Options{Version: mockbroker.V4}, func(t *testing.T, h *harness.Harness) {
		h.UseNewTopic(1)
		q := h.Queues[0]
		operating.Fill(h, q, 0, 3)
		h.Push(consumer.PushOptions{}, nil)
		h.AwaitCommitted(q, 3)
		// The first query is the admin client's, and the second is the member's.
		h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.QueryOffset, Skip: 1, Times: 1, Effect: mockbroker.Fail})
		previous, err := h.Admin().SetOffsets(h.Ctx, h.Group, map[rocketmq.Queue]int64{q: 1})
		require.ErrorContains(t, err, "did not confirm")
		require.Empty(t, previous)
		require.EqualValues(t, 3, h.Committed(q))
	})
}

func TestAMoveOutlastsACommitThatComesInBetween(t *testing.T) {
	t.Parallel()
	harness.InBubble(t, mockbroker.Options{Version: mockbroker.V4}, func(t *testing.T, h *harness.Harness) {
		h.UseNewTopic(1)
		q := h.Queues[0]
		operating.Fill(h, q, 0, 3)
		h.Push(consumer.PushOptions{}, nil)
		h.AwaitCommitted(q, 3)
		h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.QueryOffset, Skip: 1, Times: 1, Delay: time.Second})
		time.AfterFunc(time.Second/2, func() { h.SetCommitted(q, 3) })
		_, err := h.Admin().SetOffsets(h.Ctx, h.Group, map[rocketmq.Queue]int64{q: 1})
		require.NoError(t, err)
		require.ElementsMatch(t, []string{"1", "2"}, harness.Bodies(h.AwaitCalls(5)[3:]))
	})
}

func TestLagAsksNothingAboutAQueueThatIsUpToDate(t *testing.T) {
	inBubble(t, 50, func(t *testing.T, h *harness.Harness) {
		a := h.Admin()
		h.Send(100, h.QueuesOf("T")...)
		require.NoError(t, a.CreateGroup(h.Ctx, "G", admin.GroupOptions{}))
		_, err := a.Reset(h.Ctx, "G", "T", rocketmq.Latest())
		require.NoError(t, err)
		requests := h.Mock.Broker(0).Inject(mockbroker.Fault{})
		lags, err := a.Lag(h.Ctx, "G")
		require.NoError(t, err)
		require.Len(t, lags, 100)
		require.Less(t, requests.Hits(), 10)
	})
}

// A 4.x broker needs pulls to find a time, and a pull in the group's name would create the group.
func TestPlanningAResetCreatesNoGroup(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		a := h.Admin()
		_, err := a.PlanReset(h.Ctx, "G", "T", rocketmq.AtTime(time.Now()))
		require.NoError(t, err)
		_, err = a.DescribeGroup(h.Ctx, "G")
		require.ErrorIs(t, err, admin.ErrGroupNotFound)
	})
}

func TestLagCountsTheQueuesThatMayNotBeRead(t *testing.T) {
	inBubble(t, 2, func(t *testing.T, h *harness.Harness) {
		a := h.Admin()
		require.NoError(t, a.CreateGroup(h.Ctx, "G", admin.GroupOptions{}))
		_, err := a.Reset(h.Ctx, "G", "T", rocketmq.Earliest())
		require.NoError(t, err)
		h.Send(8, h.QueuesOf("T")...)
		writeOnly := &protocol.CreateTopicRequest{
			Topic: "T", TemplateTopic: protocol.TemplateTopic, FilterType: "SINGLE_TAG", ReadQueues: 2, WriteQueues: 2, Perm: protocol.PermWrite,
		}
		_, err = h.Client.Call(h.Ctx, h.Brokers[0].Addr, protocol.NewCommand(protocol.ReqCreateTopic, writeOnly, nil))
		require.NoError(t, err)

		lags, err := a.Lag(h.Ctx, "G")
		require.NoError(t, err)
		var waiting int64
		for _, lag := range lags {
			waiting += lag.Waiting()
		}
		require.EqualValues(t, 8, waiting)
	})
}
