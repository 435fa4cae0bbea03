package mockbroker_test

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func BenchmarkStartAndClose(b *testing.B) {
	for b.Loop() {
		c, err := mockbroker.Start(mockbroker.Options{})
		require.NoError(b, err)
		require.NoError(b, c.Close())
	}
}

// Each round includes starting and closing its cluster.
func BenchmarkSeventeenDeliveriesToTheDeadLetters(b *testing.B) {
	for b.Loop() {
		c, w := start(b, mockbroker.Options{})
		w.ok(send(topic, "poison"))
		require.Equal(b, 17, failToTheEnd(c, w))
		require.NoError(b, c.Close())
	}
}

// Two clusters, of 100,000 and 1,000,000 messages of 1 KiB, take turns, so that the machine's load hits both alike.
// Each turn is 100 sends and 100 pulls of 32 messages from random offsets. The heap is that of both together.
func BenchmarkGrowthToAMillionMessages(b *testing.B) {
	type side struct {
		*wire
		stored       int64
		sends, pulls time.Duration
	}
	const turn = 100
	body, sides := strings.Repeat("x", 1024), []*side{{stored: 100_000}, {stored: 1_000_000}}
	for _, s := range sides {
		_, s.wire = start(b, mockbroker.Options{})
		for id := int64(0); id < s.stored; {
			req := send(topic, "")
			req.Fields = protocol.AppendFields(nil, &protocol.SendRequest{Topic: topic, Batch: true})
			for range 1000 {
				key := strconv.FormatInt(id, 10)
				properties := protocol.AppendProperty(protocol.AppendProperty(nil, protocol.PropID, "id"+key), protocol.PropKeys, key)
				req.Body = protocol.Entry{Body: []byte(body), Properties: properties}.Append(req.Body, nil)
				id++
			}
			s.ok(req)
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	for b.Loop() {
		for _, s := range sides {
			began := time.Now()
			for range turn {
				s.ok(send(topic, body, protocol.PropKeys, strconv.Itoa(random.Int())))
			}
			s.sends, began = s.sends+time.Since(began), time.Now()
			for range turn {
				s.ok(pull(topic, random.Int64N(s.stored), false))
			}
			s.pulls += time.Since(began)
		}
	}
	small, large := sides[0], sides[1]
	b.ReportMetric(float64(large.sends.Microseconds())/float64(b.N*turn), "µs/send")
	b.ReportMetric(float64(large.pulls.Microseconds())/float64(b.N*turn), "µs/pull")
	b.ReportMetric(float64(large.sends)/float64(small.sends), "send-ratio")
	b.ReportMetric(float64(large.pulls)/float64(small.pulls), "pull-ratio")
	b.ReportMetric(float64(testenv.LiveHeap())/(1<<20), "heap-MiB")
}
