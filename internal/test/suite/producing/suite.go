// Package producing holds the producer's test bodies, which run on the mock and on real RocketMQ alike.
package producing

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

// A Reader shows what a cluster stored, as [harness.Harness.Stored] does. Another client can take that method's place.
type Reader func(h *harness.Harness, topic string, n int) []*rocketmq.Received

// Run runs every body as a parallel subtest. The cluster needs two brokers.
func Run(t *testing.T, h *harness.Harness, read Reader) {
	for name, body := range map[string]func(*testing.T, *harness.Harness, Reader){
		"sync sends carry every field":                   syncSendsCarryEveryField,
		"a first send creates its topic":                 firstSendCreatesTopic,
		"async sends are coalesced":                      asyncSendsAreCoalesced,
		"one-way sends arrive":                           onewaySendsArrive,
		"free messages survive a shrinking topic":        freeMessagesSurviveAShrinkingTopic,
		"a key's messages keep their queue and order":    keysKeepOrder,
		"targets and selectors pin":                      targetsAndSelectorsPin,
		"large bodies are compressed":                    largeBodiesAreCompressed,
		"a delay level holds a message back":             delayLevelHoldsBack,
		"DeliverAt works on 5.x only":                    deliverAt,
		"only a timer can be recalled":                   onlyATimerCanBeRecalled,
		"a batch above the limit arrives whole":          hugeBatchArrivesWhole,
		"a batch splits at the size limit":               batchSplitsAtLimit,
		"a batch splits at 1,024 messages":               batchSplitsByCount,
		"a batch's odd members go their own way":         batchWithOddMembers,
		"a request over the broker's limit is undone":    oversizedRequestGoesSingly,
		"coalescing does not show":                       coalescingDoesNotShow,
		"transactions end as the local function says":    transactionsEndAsDecided,
		"an undecided transaction is settled by a check": undecidedIsChecked,
		"a restarted producer is asked":                  restartedProducerIsAsked,
		"a request gets its reply":                       requestGetsReply,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := h.For(t)
			h.Config.RequestTimeout = testenv.Patience / 2 // a loaded machine must not cause the repeats that a timeout allows
			body(t, h, read)
		})
	}
	for name, body := range singleFateBodies(h) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inEachBulk(t, h, body)
		})
	}
}

// requireStored checks that a topic holds exactly these messages, each where its result says.
func requireStored(h *harness.Harness, read Reader, topic string, msgs []*rocketmq.Message, results []producer.Result) []*rocketmq.Received {
	t := h.T
	t.Helper()
	stored := read(h, topic, len(msgs))
	require.Equal(t, len(msgs), len(stored), "messages stored")
	byID := map[string]*rocketmq.Received{}
	for _, m := range stored {
		byID[m.ID] = m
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

// Noise returns seeded bytes that do not compress.
func Noise(seed uint64, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(b) // never fails
	return b
}
