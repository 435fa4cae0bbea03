package fetch_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fetch"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

var logicalQueue = rocketmq.Queue{Topic: someQueue.Topic, Broker: protocol.LogicalBroker(protocol.GlobalScope)}

// giveOne answers the first pull with the message at its offset, from the segment that a host keeps from an offset on.
func (r *fakedFetcher) giveOne(host string, segmentStart int64) {
	p := r.first()
	resp := &fetch.Response{Body: encode(p.Offset-segmentStart, protocol.Record{StoreHost: netip.MustParseAddrPort(host)})}
	resp.PullResponse = protocol.PullResponse{NextOffset: p.Offset + 1, MaxOffset: p.Offset + 1, OffsetDelta: segmentStart}
	r.reply(p, resp)
}

func TestAQueueThatHasMovedNeedsItsOldBrokerNoMore(t *testing.T) {
	withFetcherOf(t, logicalQueue, 64*mib, func(t *testing.T, r *fakedFetcher) {
		r.giveOne("127.0.0.1:1", 0)
		gap := protocol.PullResponse{NextOffset: 10000, MinOffset: 10000, MaxOffset: 10000, OffsetDelta: 10000}
		r.reply(r.first(), &fetch.Response{Code: protocol.PullRetryImmediately, PullResponse: gap})
		r.giveOne("127.0.0.1:2", 10000)

		assert.Equal(t, []int64{0, 10000}, r.buffered())
		assert.Equal(t, []int64{10001}, r.underWay(), "no pull looks for the message at 0")
	})
}

func TestTheEndOfAQueueInAnOldSegmentIsThatOfItsLast(t *testing.T) {
	withFetcherOf(t, logicalQueue, 64*mib, func(t *testing.T, r *fakedFetcher) {
		r.give(r.first(), pullSize) // the answer's end is 1000
		r.give(r.first(), pullSize)
		require.EqualValues(t, 2001, r.look().knownEnd)
		assert.Equal(t, 1, r.look().endAsked)
	})
	withFetcher(t, 64*mib, func(t *testing.T, r *fakedFetcher) {
		r.give(r.first(), pullSize)
		assert.Zero(t, r.look().endAsked, "a plain queue's pulls tell its end")
	})
}
