package producer_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

// The records of finished sends are used again, while requests may still hold those of sends that were given up.
func TestNoSendGetsTheBytesOrResultOfAnother(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	injectSend(h, 0, mockbroker.Fault{Delay: time.Millisecond})
	p := newProducer(h, producer.Options{})
	var (
		callers sync.WaitGroup
		results sync.Map // by text
	)
	for caller := range uint64(8) {
		random := rand.New(rand.NewPCG(1, caller))
		callers.Go(func() {
			for n := range 90 {
				patience := testenv.Patience
				if n%2 == 0 { // about as long as a request takes
					patience = time.Duration(random.IntN(8000)) * time.Microsecond
				}
				ctx, cancel := context.WithTimeout(h.Ctx, patience)
				note := func(msg *rocketmq.Message, res producer.Result, err error) {
					if err == nil {
						results.Store(msg.Tag, res)
					} else if n%2 != 0 {
						assert.NoError(t, err)
					}
				}
				msgs := make([]*rocketmq.Message, 3)
				for i := range msgs {
					text := fmt.Sprintf("%d-%d-%d%s", caller, n, i, strings.Repeat("x", random.IntN(120)))
					msgs[i] = &rocketmq.Message{Topic: topic, Tag: text, Body: []byte(text)}
				}
				sendInMode(ctx, p, []producer.Mode{producer.ModeSync, producer.ModeAsync, producer.ModeBatch}[n%3], msgs, note)
				cancel()
			}
		})
	}
	callers.Wait()
	require.NoError(t, p.Flush(h.Ctx))

	acknowledged := 0
	for _, m := range h.Mock.Messages(topic) {
		require.Equal(t, m.Tag, string(m.Body))
		if res, ok := results.Load(m.Tag); ok {
			res := res.(producer.Result)
			require.Equal(t, []string{m.ID, m.OffsetID()}, []string{res.ID, res.OffsetID()})
			acknowledged++
		}
	}
	assert.EqualValues(t, acknowledged, p.Stats().Sent)
	assert.GreaterOrEqual(t, acknowledged, 8*45*3)
}

func sendInMode(ctx context.Context, p *producer.Producer, mode producer.Mode, msgs []*rocketmq.Message, note func(*rocketmq.Message, producer.Result, error)) {
	if mode == producer.ModeBatch {
		results, err := p.SendBatch(ctx, msgs)
		failures := &producer.BatchError{Errs: make([]error, len(msgs))}
		errors.As(err, &failures)
		for i, msg := range msgs {
			note(msg, results[i], failures.Errs[i])
		}
		return
	}
	for _, msg := range msgs {
		if mode == producer.ModeSync {
			res, err := p.Send(ctx, msg)
			note(msg, res, err)
		} else if err := p.SendAsync(ctx, msg, func(res producer.Result, err error) { note(msg, res, err) }); err != nil {
			note(msg, producer.Result{}, err)
		}
	}
}

// An id has 16 bits to tell it from others of its millisecond.
func TestALongBatchRepeatsNoID(t *testing.T) {
	t.Parallel()
	h := onOwnMock(t, mockbroker.Options{})
	msgs := slices.Repeat([]*rocketmq.Message{message("x")}, 1<<16+100)
	results, err := newProducer(h, producer.Options{}).SendBatch(h.Ctx, msgs)
	require.NoError(t, err)
	ids := map[string]bool{}
	for _, res := range results {
		ids[res.ID] = true
	}
	assert.Equal(t, len(msgs), len(ids))
}
