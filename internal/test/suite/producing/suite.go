// Package producing holds the producer's test bodies, which run on the mock and on real RocketMQ alike.
package producing

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

// A Suite is a cluster with two brokers, and a way to see what they stored.
type Suite struct {
	testenv.Env
	// Read returns all that is visible in a topic, by queue and then by offset, once that is at least n messages.
	Read func(t testing.TB, topic string, n int) []rocketmq.Received
}

// Run runs every body as a parallel subtest.
func (s Suite) Run(t *testing.T) {
	for name, body := range map[string]func(*testing.T){
		"sync sends carry every field":                   s.syncSendsCarryEveryField,
		"a first send creates its topic":                 s.firstSendCreatesTopic,
		"async sends are coalesced":                      s.asyncSendsAreCoalesced,
		"one-way sends arrive":                           s.onewaySendsArrive,
		"free messages survive a shrinking topic":        s.freeMessagesSurviveAShrinkingTopic,
		"a key's messages keep their queue and order":    s.keysKeepOrder,
		"targets and selectors pin":                      s.targetsAndSelectorsPin,
		"large bodies are compressed":                    s.largeBodiesAreCompressed,
		"a delay level holds a message back":             s.delayLevelHoldsBack,
		"DeliverAt works on 5.x only":                    s.deliverAt,
		"a batch of 50 MiB arrives whole":                s.hugeBatchArrivesWhole,
		"a batch splits at the size limit":               s.batchSplitsAtLimit,
		"a batch splits at 1,024 messages":               s.batchSplitsByCount,
		"a batch's odd members go their own way":         s.batchWithOddMembers,
		"a request over the broker's limit is undone":    s.oversizedRequestGoesSingly,
		"coalescing does not show":                       s.coalescingDoesNotShow,
		"transactions end as the local function says":    s.transactionsEndAsDecided,
		"an undecided transaction is settled by a check": s.undecidedIsChecked,
		"a restarted producer is asked":                  s.restartedProducerIsAsked,
		"a request gets its reply":                       s.requestGetsReply,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			body(t)
		})
	}
}

// Producer returns a producer that is closed when the test ends, and whose background faults fail it.
func (s Suite) Producer(t testing.TB, opts producer.Options) *producer.Producer {
	t.Helper()
	if opts.OnError == nil {
		opts.OnError = func(err error) { t.Errorf("background fault: %v", err) }
	}
	// A loaded machine must not cause the repeats that a timeout allows.
	p, err := producer.New(rocketmq.Config{NameServers: s.NameServers, RequestTimeout: testenv.Patience / 2}, opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Close(testenv.Context(t))) })
	return p
}

// OwnReader returns a Suite.Read that pulls with this library's codec.
func OwnReader(env testenv.Env) func(testing.TB, string, int) []rocketmq.Received {
	return func(t testing.TB, topic string, n int) (all []rocketmq.Received) {
		t.Helper()
		c, err := cluster.New(env.Config(), cluster.Options{})
		require.NoError(t, err)
		ctx := testenv.Context(t)
		defer func() { assert.NoError(t, c.Close(ctx)) }()
		testenv.Await(t, "the topic's messages", func() bool {
			route, err := c.Lookup(ctx, topic)
			if all = nil; err != nil {
				return false
			}
			for _, q := range route.Read {
				all = append(all, readQueue(ctx, t, c, q)...)
			}
			return len(all) >= n
		})
		return all
	}
}

func readQueue(ctx context.Context, t testing.TB, c *cluster.Client, q rocketmq.Queue) (all []rocketmq.Received) {
	for offset := int64(0); ; {
		msgs, next, err := c.Read(ctx, "reader", q, offset, 32)
		require.NoError(t, err)
		if next == offset {
			return all
		}
		for i := range msgs {
			require.NoError(t, msgs[i].Unpack(c.MaxBodyBytes()))
			all = append(all, msgs[i].Received)
		}
		offset = next
	}
}

// requireStored checks that a topic holds exactly these messages, each where its result says.
func (s Suite) requireStored(t testing.TB, topic string, msgs []*rocketmq.Message, results []producer.Result) []rocketmq.Received {
	t.Helper()
	stored := s.Read(t, topic, len(msgs))
	require.Equal(t, len(msgs), len(stored), "messages stored")
	byID := map[string]*rocketmq.Received{}
	for i := range stored {
		byID[stored[i].ID] = &stored[i]
	}
	for i, msg := range msgs {
		got, res := byID[results[i].ID], results[i]
		require.NotNil(t, got, "message %d is missing", i)
		delete(byID, res.ID)
		requireSame(t, msg, got)
		require.Equal(t, res.Queue, got.Queue)
		require.Equal(t, res.Offset, got.Offset)
		require.Equal(t, res.OffsetID(), got.OffsetID())
	}
	return stored
}

func requireSame(t testing.TB, sent *rocketmq.Message, got *rocketmq.Received) {
	t.Helper()
	require.True(t, string(sent.Body) == string(got.Body), "a body of %d bytes came back as %d other bytes", len(sent.Body), len(got.Body))
	type fields struct {
		Topic, Tag, ShardingKey string
		Flag                    int32
	}
	require.Equal(t, fields{sent.Topic, sent.Tag, sent.ShardingKey, sent.Flag}, fields{got.Topic, got.Tag, got.ShardingKey, got.Flag})
	if len(sent.Keys)+len(got.Keys) > 0 {
		require.Equal(t, sent.Keys, got.Keys)
	}
	if len(sent.Properties)+len(got.Properties) > 0 {
		require.Equal(t, sent.Properties, got.Properties)
	}
}

// SendAll sends asynchronously, and fails the test unless all succeed.
func SendAll(t testing.TB, p *producer.Producer, msgs []*rocketmq.Message) []producer.Result {
	t.Helper()
	ctx, results := testenv.Context(t), make([]producer.Result, len(msgs))
	for i, msg := range msgs {
		require.NoError(t, p.SendAsync(ctx, msg, func(res producer.Result, err error) {
			assert.NoError(t, err)
			results[i] = res
		}))
	}
	require.NoError(t, p.Flush(ctx))
	return results
}

// Noise returns seeded bytes that do not compress.
func Noise(seed uint64, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(b) // never fails
	return b
}
