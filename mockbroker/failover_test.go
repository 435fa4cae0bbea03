package mockbroker_test

import (
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

// copyInterval is how often a replica copies its master's offsets.
const copyInterval = 10 * time.Second

// startPair returns a master with a replica, which know the topic and the group, and a wire to the master.
func startPair(t *testing.T, opts mockbroker.Options) (*mockbroker.Cluster, *wire) {
	opts.Replicas = true
	c, w := start(t, opts)
	w.ok(heartbeat("c"))
	return c, w
}

// awaitRequest waits for the server to send a request with this code, and discards the others before it.
func (w *wire) awaitRequest(code int32) {
	w.t.Helper()
	ctx := testenv.Context(w.t)
	for {
		select {
		case req := <-w.inbox:
			if req.Code == code {
				return
			}
		case <-ctx.Done():
			require.FailNow(w.t, "the server sent no such request", "code %d", code)
		}
	}
}

func committedAt(offset int64) map[rocketmq.Queue]int64 {
	return map[rocketmq.Queue]int64{firstQueue(): offset}
}

func TestFailoverSwapsTheRoles(t *testing.T) {
	eachVersion(t, func(t *testing.T, v mockbroker.Version) {
		c, toFirst := startPair(t, mockbroker.Options{Version: v, Brokers: 2, NameServers: 2})
		first, second, other := c.Broker(0), c.Replica(0), c.Broker(1)
		toSecond := connect(t, second)
		refusal := toSecond.call(send(topic, "refused")).Code
		toFirst.ok(send(topic, "before"))

		require.NoError(t, c.Failover(0))
		assert.Same(t, second, c.Broker(0))
		assert.Same(t, first, c.Replica(0))
		for i := range 2 {
			route := connect(t, c.NameServer(i)).routed()
			assert.Equal(t, protocol.BrokerAddrs{0: second.Addr(), 1: first.Addr()}, route["broker-a"])
			assert.Equal(t, other.Addr(), route["broker-b"][0])
		}
		assert.Equal(t, refusal, toFirst.call(send(topic, "refused")).Code)
		toSecond.ok(send(topic, "after"))
		toFirst.ok(pull(topic, 1, false))

		require.NoError(t, c.Failover(0))
		assert.Same(t, first, c.Broker(0))
		toFirst.ok(send(topic, "back"))
		assert.Equal(t, []string{"before", "after", "back"}, bodies(c.Messages(topic)))
	})
}

func TestTheNewMasterHasTheOffsetsOfItsLastCopy(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c, old := startPair(t, mockbroker.Options{Dir: dir})
	require.NoError(t, c.CreateTopic("uncopied", 1))
	old.ok(commit(topic, 1))
	c.Advance(copyInterval)
	old.ok(commit(topic, 2))
	old.ok(commit("uncopied", 7))
	replica := connect(t, c.Replica(0))
	assert.Equal(t, "2", replica.ok(queryOffset()).Fields.Get("offset"), "a replica answers with its master's offset")

	require.NoError(t, c.Failover(0))
	assert.Equal(t, "1", replica.ok(queryOffset()).Fields.Get("offset"))

	old.ok(commit(topic, 3))
	assert.Equal(t, "3", old.ok(queryOffset()).Fields.Get("offset"))
	assert.Equal(t, committedAt(1), c.Committed(group, topic))
	c.Advance(copyInterval)
	assert.Equal(t, "1", old.ok(queryOffset()).Fields.Get("offset"), "the next copy replaces a commit to the old master")

	require.NoError(t, c.Close())
	reopened := mockbroker.Run(t, mockbroker.Options{Dir: dir, Replicas: true})
	assert.Equal(t, committedAt(1), reopened.Committed(group, topic))
	assert.Empty(t, reopened.Committed(group, "uncopied"))
	require.NoError(t, reopened.Failover(0))
	assert.Equal(t, committedAt(1), reopened.Committed(group, topic), "a replica starts with the offsets of the store")
}

func TestWhichOffsetSurvivesAFailover(t *testing.T) {
	t.Parallel()
	// Before each case, the replica has copied the offset 1, and the master has gone on to 2.
	for name, test := range map[string]struct {
		then func(*testing.T, *mockbroker.Cluster)
		want map[rocketmq.Queue]int64
	}{
		"no copy is due": {func(_ *testing.T, c *mockbroker.Cluster) { c.Advance(copyInterval / 10) }, committedAt(1)},
		"a copy is due":  {func(_ *testing.T, c *mockbroker.Cluster) { c.Advance(copyInterval) }, committedAt(2)},
		"a copy was due before the master stopped": {func(_ *testing.T, c *mockbroker.Cluster) {
			c.Advance(copyInterval)
			c.Broker(0).Stop()
		}, committedAt(2)},
		"a stopped master is not copied": {func(_ *testing.T, c *mockbroker.Cluster) {
			c.Broker(0).Stop()
			c.Advance(copyInterval)
		}, committedAt(1)},
		"a stopped replica does not copy": {func(t *testing.T, c *mockbroker.Cluster) {
			c.Replica(0).Stop()
			c.Advance(copyInterval)
			require.NoError(t, c.Replica(0).Start())
		}, committedAt(1)},
		"the replica took a commit while its master was away": {func(t *testing.T, c *mockbroker.Cluster) {
			c.Broker(0).Stop()
			connect(t, c.Replica(0)).ok(commit(topic, 3))
		}, committedAt(3)},
		"the old master returns before it has copied": {func(t *testing.T, c *mockbroker.Cluster) {
			require.NoError(t, c.Failover(0))
		}, committedAt(2)},
		"the old master returns after it has copied": {func(t *testing.T, c *mockbroker.Cluster) {
			require.NoError(t, c.Failover(0))
			connect(t, c.Replica(0)).ok(commit(topic, 3))
			c.Advance(copyInterval)
		}, committedAt(1)},
		"the topic was deleted": {func(t *testing.T, c *mockbroker.Cluster) {
			connect(t, c.Broker(0)).ok(protocol.NewCommand(protocol.ReqDeleteTopic, &protocol.TopicRequest{Topic: topic}, nil))
		}, map[rocketmq.Queue]int64{}},
	} {
		t.Run(name, func(t *testing.T) {
			c, w := startPair(t, mockbroker.Options{})
			w.ok(commit(topic, 1))
			c.Advance(copyInterval)
			w.ok(commit(topic, 2))
			test.then(t, c)
			require.NoError(t, c.Failover(0))
			assert.Equal(t, test.want, c.Committed(group, topic))
		})
	}
}

func TestMembersAndLocksStayWithTheirServer(t *testing.T) {
	t.Parallel()
	c, w := startPair(t, mockbroker.Options{})
	w.ok(lock("c"))
	require.NoError(t, c.Failover(0))
	assert.Empty(t, c.Members(group))
	assert.Empty(t, c.Locks(group))
	require.NoError(t, c.Failover(0))
	assert.Equal(t, []string{"c"}, c.Members(group))
	assert.Equal(t, map[rocketmq.Queue]string{firstQueue(): "c"}, c.Locks(group))
}

func TestAStoppedMasterComesBackAsAReplica(t *testing.T) {
	t.Parallel()
	c, _ := startPair(t, mockbroker.Options{})
	old, next := c.Broker(0), c.Replica(0)
	old.Stop()
	// A name server that starts now hears of no topic, because only masters register them.
	c.NameServer(0).Stop()
	require.NoError(t, c.NameServer(0).Start())
	ns := connect(t, c.NameServer(0))

	require.NoError(t, c.Failover(0))
	assert.Equal(t, protocol.BrokerAddrs{0: next.Addr()}, ns.routed()["broker-a"])
	require.NoError(t, old.Start())
	assert.Equal(t, protocol.BrokerAddrs{0: next.Addr(), 1: old.Addr()}, ns.routed()["broker-a"])
	assert.NotZero(t, connect(t, old).call(send(topic, "refused")).Code)
}

func TestTheNewMasterGoesOnWithWhatWaits(t *testing.T) {
	t.Parallel()
	c, old := startPair(t, mockbroker.Options{DelayLevels: []time.Duration{20 * time.Millisecond, time.Hour}, CheckAfter: time.Hour})
	old.ok(send(topic, "failed"))
	old.ok(sendBack(c.Messages(topic)[0]))
	old.ok(send(topic, "in an hour", protocol.PropDelayLevel, "2"))
	old.ok(half("undecided"))
	require.NoError(t, c.Failover(0))
	c.Replica(0).Stop()

	// Nothing moves the clock here, so the new master's own timer must deliver this.
	next := connect(t, c.Broker(0))
	next.ok(send(topic, "soon", protocol.PropDelayLevel, "1"))
	_, err := next.Call(testenv.Context(t), pull(topic, 1, true))
	require.NoError(t, err)

	next.ok(heartbeat("c"))
	var advancing sync.WaitGroup
	advancing.Go(func() { c.Advance(time.Hour) })
	next.awaitRequest(protocol.ReqCheckTransaction)
	next.Close() // or Advance would wait for the answer
	advancing.Wait()
	assert.Equal(t, []string{"failed", "soon", "in an hour"}, bodies(c.Messages(topic)))
	assert.Equal(t, []string{"failed"}, bodies(c.Messages(protocol.RetryTopic(group))))
}

func TestAFailoverThatCannotBeMadeSaysWhy(t *testing.T) {
	t.Parallel()
	refused := func(err error, why string) {
		t.Helper()
		assert.ErrorIs(t, err, rocketmq.ErrInvalid)
		assert.ErrorContains(t, err, why)
	}
	refused(mockbroker.Run(t, mockbroker.Options{}).Failover(0), "Options.Replicas")

	c, w := startPair(t, mockbroker.Options{})
	refused(c.Failover(-1), "no broker -1")
	refused(c.Failover(1), "no broker 1")
	c.Replica(0).Stop()
	refused(c.Failover(0), "replica of broker-a is stopped")
	w.ok(send(topic, "still the master"))

	require.NoError(t, c.Close())
	assert.ErrorIs(t, c.Failover(0), rocketmq.ErrClosed)
}

func TestInABubbleAReplicaCopiesEveryTenSeconds(t *testing.T) {
	t.Parallel()
	// The master commits the number of each second as that second begins, and stops after some time.
	for runsFor, want := range map[time.Duration]map[rocketmq.Queue]int64{
		9 * time.Second:  {},
		10 * time.Second: committedAt(9),
		29 * time.Second: committedAt(19),
	} {
		harness.InBubble(t, mockbroker.Options{Replicas: true}, func(t *testing.T, h *harness.Harness) {
			require.NoError(t, h.Mock.CreateTopic(topic, 1))
			w := connectInMemory(t, h.Mock)
			w.ok(heartbeat("c"))
			for second := range int64(runsFor / time.Second) {
				w.ok(commit(topic, second))
				time.Sleep(time.Second)
			}
			h.Mock.Broker(0).Stop()
			require.NoError(t, h.Mock.Failover(0))
			assert.Equal(t, want, h.Mock.Committed(group, topic), runsFor)
		})
	}
}

func TestClientsLoseNothingInFailovers(t *testing.T) {
	eachVersion(t, func(t *testing.T, v mockbroker.Version) {
		harness.InBubble(t, mockbroker.Options{Version: v, Replicas: true}, func(t *testing.T, h *harness.Harness) {
			h.Faults.AllowAny()
			h.UseNewTopic(2)
			p := h.Producer(producer.Options{})
			h.Push(consumer.PushOptions{}, harness.FailFirst(1))

			var sent []string
			sendForAWhile := func() {
				for range 15 {
					body := strconv.Itoa(len(sent))
					harness.SendOne(t, p, harness.Text(h.Topic, body))
					sent = append(sent, body)
					time.Sleep(time.Second)
				}
			}
			sendForAWhile()
			require.NoError(t, h.Mock.Failover(0))
			sendForAWhile()
			h.Mock.Broker(0).Stop()
			require.NoError(t, h.Mock.Failover(0))
			sendForAWhile()

			harness.Sleep(2 * time.Minute)
			retried := slices.DeleteFunc(slices.Clone(h.Calls.All()), func(call harness.Call) bool { return call.Attempt == 1 })
			assert.Subset(t, harness.Bodies(retried), sent)
		})
	})
}
