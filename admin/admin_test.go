package admin_test

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/offsetstore"
	"github.com/rocketmq/rocketmq/producer"
)

func TestMain(m *testing.M) { testrun.Main(m) }

func TestOnTheMock(t *testing.T) {
	t.Parallel()
	harness.OnEachMock(t, operating.Admin)
}

// start makes the test parallel, and returns a 5.x mock that has the topic T, and an admin client of it.
func start(t *testing.T) (*harness.Harness, *admin.Client) {
	t.Parallel()
	h := harness.OnMock(t, mockenv.Options(mockbroker.V5))
	h.SetQueues("T", 1)
	return h, h.Admin()
}

var onA, onB = rocketmq.Queue{Topic: "T", Broker: "broker-a"}, rocketmq.Queue{Topic: "T", Broker: "broker-b"}

// requireCode checks that err holds a broker's answer with this code.
func requireCode(t *testing.T, err error, code int) {
	t.Helper()
	var answer *rocketmq.BrokerError
	require.ErrorAs(t, err, &answer)
	require.Equal(t, code, answer.Code, err)
}

func TestAnIDNeverLeadsOutsideTheRoutes(t *testing.T) {
	_, a := start(t)
	outsider := mockbroker.Run(t, mockbroker.Options{}).Broker(0)
	requests := outsider.Inject(mockbroker.Fault{})
	id := protocol.AppendOffsetID(nil, netip.MustParseAddrPort(outsider.Addr()), 0)
	msgs, err := a.FindByID(testenv.Context(t), "T", string(id))
	require.NoError(t, err)
	require.Empty(t, msgs)
	require.Zero(t, requests.Hits())
}

func TestAFailingBrokerCostsOnlyItsOwnPart(t *testing.T) {
	h, a := start(t)
	ctx, p := testenv.Context(t), h.Producer(producer.Options{})
	for _, q := range []rocketmq.Queue{onA, onB} {
		harness.SendOne(t, p, &rocketmq.Message{Topic: "T", Target: q, Keys: []string{"k"}, Body: []byte(q.Broker)})
	}
	require.NoError(t, a.CreateGroup(ctx, "G", admin.GroupOptions{}))
	_, err := a.SetOffsets(ctx, "G", map[rocketmq.Queue]int64{onA: 0, onB: 0})
	require.NoError(t, err)
	h.Faults.Allow("heartbeat")
	h.Mock.Broker(0).Inject(mockbroker.Fault{Effect: mockbroker.Busy})

	msgs, _, err := a.FindByKey(ctx, "T", "k", time.Time{}, time.Time{})
	require.ErrorContains(t, err, "broker-a")
	require.Equal(t, []string{"broker-b"}, harness.Bodies(msgs))
	lags, err := a.Lag(ctx, "G")
	require.ErrorContains(t, err, "broker-a")
	require.Len(t, lags, 1)
	plan, err := a.PlanReset(ctx, "G", "T", rocketmq.Latest())
	require.ErrorContains(t, err, "broker-a")
	require.Equal(t, map[rocketmq.Queue]int64{onB: 1}, plan)

	_, err = a.SetOffsets(ctx, "G", map[rocketmq.Queue]int64{onA: 1, onB: 1})
	requireCode(t, err, protocol.SystemBusy)
	require.Equal(t, map[rocketmq.Queue]int64{onA: 0, onB: 0}, h.Mock.Committed("G", "T"))
	requireCode(t, a.DeleteTopic(ctx, "T"), protocol.SystemBusy)
	_, err = a.Queues(ctx, "T")
	require.NoError(t, err, "what is left must stay in the route")
}

func TestAMessageThatWillNotUnpackSparesItsNeighbours(t *testing.T) {
	h, _ := start(t)
	p := h.Producer(producer.Options{})
	for _, body := range []string{"first", string(make([]byte, 1<<20)), "last"} {
		harness.SendOne(t, p, &rocketmq.Message{Topic: "T", Target: onA, Body: []byte(body)})
	}
	h.Operator.MaxFrameBytes = 64 << 10
	msgs, next, err := h.Admin().Read(testenv.Context(t), onA, rocketmq.Earliest(), 10)
	require.Equal(t, []string{"first", "last"}, harness.Bodies(msgs))
	require.Equal(t, rocketmq.AtOffset(3), next)
	var fault *rocketmq.OpError
	require.ErrorAs(t, err, &fault)
	require.EqualValues(t, 1, fault.Message.Offset)
}

func TestExpiredMessagesAreNotCountedOrRead(t *testing.T) {
	h, a := start(t)
	ctx := testenv.Context(t)
	operating.Fill(h, onA, 0, 3)
	require.NoError(t, a.CreateGroup(ctx, "G", admin.GroupOptions{}))
	_, err := a.SetOffsets(ctx, "G", map[rocketmq.Queue]int64{onA: 1})
	require.NoError(t, err)
	h.Mock.Advance(100 * time.Hour)
	operating.Fill(h, onA, 3, 1)

	msgs, _, err := a.Read(ctx, onA, rocketmq.AtOffset(0), 10)
	require.NoError(t, err)
	require.Equal(t, []string{"3"}, harness.Bodies(msgs))
	lags, err := a.Lag(ctx, "G")
	require.NoError(t, err)
	require.Equal(t, []admin.QueueLag{{Queue: onA, Start: 3, Committed: 1, End: 4, OldestAt: msgs[0].StoredAt}, {Queue: onB, Committed: -1}}, lags)
	require.EqualValues(t, 1, lags[0].Waiting())
}

func TestABroadcastGroupHasNoLagAndCannotBeMoved(t *testing.T) {
	h, a := start(t)
	ctx := testenv.Context(t)
	operating.Consume(h, consumer.PushOptions{Group: "G", Broadcast: true, Offsets: offsetstore.NewMemory()}, nil, "T")
	lags, err := a.Lag(ctx, "G")
	require.NoError(t, err)
	require.Empty(t, lags)
	_, err = a.SetOffsets(ctx, "G", map[rocketmq.Queue]int64{onA: 0})
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
}

func TestRedriveSaysWhetherTheMessageMayBeStored(t *testing.T) {
	h, a := start(t)
	ctx := testenv.Context(t)
	in := operating.Consume(h, consumer.PushOptions{Group: "G", MaxAttempts: 1}, harness.FailFirst(1), "T")
	operating.Fill(h, onA, 0, 1)
	letter := operating.AwaitDeadLetters(h, "G", time.Time{}, 1)[0]
	require.NoError(t, in.Close(ctx))
	for effect, unknown := range map[mockbroker.Effect]bool{
		mockbroker.Busy: false, mockbroker.Denied: false, mockbroker.Fail: true, mockbroker.Disconnect: true, mockbroker.NotDurable: true,
	} {
		h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Send, Times: 1, Effect: effect})
		err := a.Redrive(ctx, "G", letter)
		require.Error(t, err)
		require.Equal(t, unknown, errors.Is(err, rocketmq.ErrOutcomeUnknown), err)
		require.Equal(t, effect == mockbroker.Denied, errors.Is(err, rocketmq.ErrDenied), err)
		require.Equal(t, effect == mockbroker.NotDurable, errors.Is(err, rocketmq.ErrNotDurable), err)
	}
	letter.ID += "\x02DELAY\x0118"
	require.ErrorIs(t, a.Redrive(ctx, "G", letter), rocketmq.ErrInvalid)
}

func TestBadInputIsNamed(t *testing.T) {
	_, a := start(t)
	ctx := testenv.Context(t)
	second := func(_ any, err error) error { return err }
	third := func(_, _ any, err error) error { return err }
	for cause, err := range map[string]error{
		"topic is empty":       a.CreateTopic(ctx, "", admin.TopicOptions{}),
		"QueuesPerBroker -1":   a.CreateTopic(ctx, "T", admin.TopicOptions{QueuesPerBroker: -1}),
		"TopicOptions.Type":    a.CreateTopic(ctx, "T", admin.TopicOptions{Type: "NORMAL,+queue.type=BatchCQ"}),
		"RocketMQ's own":       a.DeleteTopic(ctx, "TBW102"),
		"RetryQueues -1":       a.CreateGroup(ctx, "G", admin.GroupOptions{RetryQueues: -1}),
		`group "a b"`:          second(a.Lag(ctx, "a b")),
		"id is empty":          second(a.FindByID(ctx, "T", " ")),
		"holds a space":        third(a.FindByKey(ctx, "T", "a b", time.Time{}, time.Time{})),
		"from is after to":     third(a.FindByKey(ctx, "T", "k", time.Unix(2, 0), time.Unix(1, 0))),
		"must be positive":     third(a.Read(ctx, onA, rocketmq.Earliest(), 0)),
		"not a dead letter of": a.Redrive(ctx, "G", nil),
	} {
		require.ErrorIs(t, err, rocketmq.ErrInvalid, cause)
		require.ErrorContains(t, err, cause)
	}
	require.NoError(t, a.Close(ctx))
	require.ErrorIs(t, second(a.Topics(ctx)), rocketmq.ErrClosed)
}
