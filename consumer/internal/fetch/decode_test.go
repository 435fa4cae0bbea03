package fetch_test

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/fetch"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

func compressed(t *testing.T, bodyBytes int) func(int64) []byte {
	packed, err := new(protocol.Compressor).Pack(protocol.Zlib, nil, make([]byte, bodyBytes))
	require.NoError(t, err)
	return func(offset int64) []byte {
		return encode(offset, protocol.Record{SysFlag: protocol.Zlib.SysFlag(), Body: packed})
	}
}

func TestADamagedRecordCostsOnlyItsOwnMessage(t *testing.T) {
	whole := ofSize(10)
	wrongSize := func(offset int64) []byte {
		record := whole(offset)
		binary.BigEndian.PutUint32(record, 1<<30)
		return record
	}
	notCompressed := func(offset int64) []byte {
		return encode(offset, protocol.Record{SysFlag: protocol.Zlib.SysFlag(), Body: []byte("plain")})
	}
	for name, test := range map[string]struct {
		at        int64
		record    func(int64) []byte
		logOffset int64
	}{
		"its size, first in a pull": {0, wrongSize, 1000},
		"its size, within a pull":   {2, wrongSize, 1002},
		"its compression":           {2, notCompressed, 1002},
		"its offset":                {2, func(int64) []byte { return whole(77) }, -1},
		"all of it":                 {2, func(int64) []byte { return []byte("garbage") }, -1},
	} {
		t.Run(name, func(t *testing.T) {
			withFetcher(t, mib, func(t *testing.T, r *fakedFetcher) {
				r.end = 6
				r.record = func(offset int64) []byte {
					if offset == test.at {
						return test.record(offset)
					}
					return whole(offset)
				}
				r.serve()
				require.Equal(t, upTo(6), r.buffered())
				for _, m := range r.look().messages {
					assert.Equal(t, m.Offset == test.at, m.Err != nil, "offset %d: %v", m.Offset, m.Err)
				}
				assert.Equal(t, test.logOffset, r.look().messages[test.at].LogOffset)
				reports := r.reports.Of(fault.OpDecode)
				require.Len(t, reports, 1)
				assert.Equal(t, test.at, reports[0].Message.Offset)
			})
		})
	}
}

func TestMessagesThatWereNotAskedForAreDropped(t *testing.T) {
	withFetcher(t, mib, func(t *testing.T, r *fakedFetcher) {
		r.change(func() { r.demand.Filter = compile(t, rocketmq.Tags("Aa")) })
		r.MoveTo(101)
		// The broker of a static topic counts its own offsets, here from 100.
		resp := &fetch.Response{PullResponse: protocol.PullResponse{NextOffset: 104, MaxOffset: 104, OffsetDelta: 100}}
		for i, tag := range []string{"Aa", "Aa", "BB", "Aa"} {
			record := protocol.Record{Properties: protocol.AppendProperty(nil, protocol.PropTag, tag)}
			resp.Body = append(resp.Body, encode(int64(i), record)...)
		}
		r.reply(r.first(), resp)
		assert.Equal(t, []int64{101, 103}, r.buffered())
		assert.Equal(t, []int64{104}, r.underWay())
	})
}

func TestBodiesAreDecompressedOnlyWhileTheyFit(t *testing.T) {
	const bodyBytes = 300 * kib
	for name, test := range map[string]struct{ budget, others, atOnce int }{
		"the queue's share":          {64 * mib, 0, 3},
		"what the others have left":  {64 * mib, 64*mib - 700*kib, 2},
		"a budget below one message": {100 * kib, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			withFetcher(t, test.budget, func(t *testing.T, r *fakedFetcher) {
				defer r.occupy(test.others)()
				r.end = 6
				r.record = compressed(t, bodyBytes)
				r.give(r.first(), 4)
				assert.Len(t, r.buffered(), test.atOnce)
				assert.Greater(t, r.look().bytes, test.atOnce*bodyBytes, "the bodies are charged")

				for range r.end {
					r.consume()
					r.serve()
				}
				require.Equal(t, upTo(r.end), r.buffered())
				for _, m := range r.look().messages {
					assert.Equal(t, bodyBytes, len(m.Body))
				}
			})
		})
	}
}

func TestABodyThatDoesNotFitDecompressedWaitsForTheBudget(t *testing.T) {
	withFetcher(t, mib, func(t *testing.T, r *fakedFetcher) {
		const others = 900 * kib
		refund := r.occupy(others)
		r.end = 1
		r.record = compressed(t, 300*kib)
		r.give(r.first(), 1)
		assert.Empty(t, r.buffered())
		assert.Empty(t, r.underWay())
		assert.Equal(t, others, r.budget.Used())

		refund()
		r.serve()
		assert.Equal(t, upTo(1), r.buffered())
	})
}
