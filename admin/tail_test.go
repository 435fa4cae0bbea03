package admin_test

import (
	"context"
	"flag"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

var tailMessages = flag.Int("tail-messages", 20_000, "how many messages the test of Tail's memory reads")

// requireFault checks that the loop's next result is an error that lets it go on.
func requireFault(t *testing.T, tail operating.Tailing, phrase string) {
	t.Helper()
	_, _, err := tail.Next()
	var fault *rocketmq.OpError
	require.ErrorAs(t, err, &fault)
	require.ErrorContains(t, err, phrase)
}

func TestTailWaitsWithLongPolls(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		operating.Fill(h, onA, 0, 1)
		p, start := h.Producer(producer.Options{}), time.Now()
		pulls := h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Pull})
		time.AfterFunc(61*time.Second, func() { harness.SendOne(t, p, &rocketmq.Message{Topic: "T", Target: onA, Body: []byte("new")}) })
		require.Equal(t, []string{"new"}, harness.Bodies(operating.Tail(h, "T", rocketmq.Latest(), rocketmq.Filter{}).Take(1)))
		require.Equal(t, 61*time.Second, time.Since(start).Round(100*time.Millisecond))
		require.Less(t, pulls.Hits(), 10)
		harness.Sleep(time.Second) // for the sender to get its answer
	})
}

func TestTailOutlastsABrokerThatGoesAway(t *testing.T) {
	inBubble(t, 20, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		operating.Fill(h, onA, 0, 1)
		tail := operating.Tail(h, "T", rocketmq.Earliest(), rocketmq.Filter{})
		tail.Take(1)
		h.Mock.Broker(0).Stop()
		requireFault(t, tail, "broker-a")
		harness.Sleep(time.Minute)
		operating.Fill(h, onB, 1, 1)
		require.Equal(t, []string{"1"}, harness.Bodies(tail.Take(1)))
		require.NoError(t, h.Mock.Broker(0).Start())
		operating.Fill(h, onA, 2, 1)
		require.Equal(t, []string{"2"}, harness.Bodies(tail.Take(1)))
	})
}

func TestTailReadsABrokerThatAppearsLaterFromTheLoopsStart(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.Faults.AllowAny()
		operating.Fill(h, onA, 0, 1)
		h.Mock.Broker(0).Stop()
		harness.Sleep(time.Minute)
		time.AfterFunc(10*time.Second, func() {
			require.NoError(t, h.Mock.Broker(0).Start())
			operating.Fill(h, onA, 1, 1)
		})
		require.Equal(t, []string{"1"}, harness.Bodies(operating.Tail(h, "T", rocketmq.Latest(), rocketmq.Filter{}).Take(1)))
		harness.Sleep(time.Second) // for Fill to return
	})
}

func TestASilentBrokerDoesNotHoldUpTail(t *testing.T) {
	inBubble(t, 50, func(t *testing.T, h *harness.Harness) {
		h.Send(50, h.QueuesOf("T")[50:]...)
		h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Pull, Effect: mockbroker.Hang})
		tail, start := operating.Tail(h, "T", rocketmq.Earliest(), rocketmq.Filter{}), time.Now()
		tail.Take(50)
		require.Less(t, time.Since(start), time.Second)
		requireFault(t, tail, "broker-a")
		require.Equal(t, requestTimeout, time.Since(start).Round(time.Second))
	})
}

func TestTailGoesOnAfterDamagedAndExpiredMessages(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, h *harness.Harness) {
		h.StoreRaw(onA, protocol.FlagCompressed, []byte("not zlib"))
		operating.Fill(h, onA, 1, 1)
		tail := operating.Tail(h, "T", rocketmq.Earliest(), rocketmq.Filter{})
		requireFault(t, tail, "decode T/broker-a/0 at offset 0")
		require.Equal(t, []string{"1"}, harness.Bodies(tail.Take(1)))

		operating.Fill(h, onA, 2, 1) // the loop does not take this one yet, so the next one is not pulled
		harness.Sleep(time.Second)
		operating.Fill(h, onA, 3, 1)
		h.Mock.Advance(100 * time.Hour)
		operating.Fill(h, onA, 4, 1)
		tail.Take(1)
		requireFault(t, tail, "offset 3 is out of range")
		require.Equal(t, []string{"4"}, harness.Bodies(tail.Take(1)))
	})
}

func TestTailSaysWhyItEnds(t *testing.T) {
	t.Parallel()
	harness.InBubble(t, mockbroker.Options{DisableSQL: true}, func(t *testing.T, h *harness.Harness) {
		h.UseNewTopic(3)
		a := h.Admin()
		ends := func(ctx context.Context, topic string, from rocketmq.Position, filter rocketmq.Filter, want error) {
			t.Helper()
			var last error
			for _, err := range a.Tail(ctx, topic, from, filter) {
				last = err
			}
			require.ErrorIs(t, last, want)
		}
		ends(h.Ctx, "absent", rocketmq.Latest(), rocketmq.Filter{}, rocketmq.ErrTopicNotFound)
		ends(h.Ctx, h.Topic, rocketmq.AtOffset(-1), rocketmq.Filter{}, rocketmq.ErrInvalid)
		ends(h.Ctx, h.Topic, rocketmq.Latest(), rocketmq.Tags(), rocketmq.ErrInvalid)
		ends(h.Ctx, h.Topic, rocketmq.Latest(), rocketmq.SQL("a = 1"), rocketmq.ErrUnsupported)
		short, cancel := context.WithTimeout(h.Ctx, time.Minute)
		defer cancel()
		ends(short, h.Topic, rocketmq.Latest(), rocketmq.Filter{}, context.DeadlineExceeded)
		time.AfterFunc(time.Minute, func() { h.Close(a) })
		ends(h.Ctx, h.Topic, rocketmq.Latest(), rocketmq.Filter{}, rocketmq.ErrClosed)
	})
}

// Not parallel, because it looks at the whole process.
func TestTailHasFlatMemoryAndLeavesNoGoroutine(t *testing.T) {
	h := harness.OnMock(t, mockbroker.Options{Brokers: 2})
	h.UseNewTopic(4)
	batch := make([]*rocketmq.Message, 1000)
	for i := range batch {
		batch[i] = harness.Text(h.Topic, strings.Repeat("x", 200))
	}
	for range *tailMessages / len(batch) {
		_, err := h.Feeder.SendBatch(h.Ctx, batch)
		require.NoError(t, err)
	}
	before, count := testenv.LiveHeap(), 0
	for _, err := range h.Admin().Tail(h.Ctx, h.Topic, rocketmq.Earliest(), rocketmq.Filter{}) {
		require.NoError(t, err)
		count++
		if count%(*tailMessages/2) == 1 || count == *tailMessages-1 {
			grown := testenv.LiveHeap() - before
			t.Logf("after %d messages the heap has grown by %d KiB", count, grown>>10)
			require.Less(t, grown, 4<<20)
		}
		if count == *tailMessages {
			break
		}
	}
	stacks := make([]byte, 1<<20)
	require.NotRegexp(t, `admin\.\(\*(follower|tail)\)\.(run|watchRoute)\(`, string(stacks[:runtime.Stack(stacks, true)]))
}
