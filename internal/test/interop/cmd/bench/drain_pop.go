package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// drainByPop is a drain that ends when the consumer has closed. Only then has the broker answered every acknowledgement.
func (m *meter) drainByPop(c client) error {
	var first sync.Once
	begin, t := m.begin, newTally(m.Messages)
	stop, err := c.consumer(m.job, func(body []byte) {
		first.Do(begin)
		t.add(body)
	})
	if err != nil {
		return err
	}
	if err := t.wait(); err != nil {
		return errors.Join(err, stop())
	}
	if err := stop(); err != nil {
		return err
	}
	m.end(m.Messages, nil)
	return nil
}

// measurePop has a worker drain a backlog by POP, and checks that the broker has stored an acknowledgement of each message.
func (s *stage) measurePop(ctx context.Context, w worker, j job) (o outcome, err error) {
	if err := s.SetPopMode(ctx, j.Group, j.Topic); err != nil {
		return o, err
	}
	client, err := cluster.New(rocketmq.Config{NameServers: s.NameServerAddrs()}, cluster.Options{})
	if err != nil {
		return o, err
	}
	defer func() { err = errors.Join(err, client.Close(ctx)) }()
	log := ackLog{client: client, queue: rocketmq.Queue{Topic: protocol.TimerTopic, Broker: s.Brokers[0].Name}}
	if log.offset, err = client.MaxOffset(ctx, log.queue); err != nil {
		return o, err
	}
	if o, err = w.do(ctx, j); err != nil {
		return o, err
	}
	return o, log.awaitAcks(ctx, j.Group, j.Messages)
}

// An ackLog reads the broker's timer queue, where the default POP engine stores each acknowledgement at once.
type ackLog struct {
	client *cluster.Client
	queue  rocketmq.Queue
	offset int64 // of the next record to read
}

// A storedAck is the body of such a record.
type storedAck struct {
	Group   string  `json:"c"`
	Topic   string  `json:"t"`
	Queue   int     `json:"q"`
	Offset  int64   `json:"ao"`  // with the tag "ack"
	Offsets []int64 `json:"aol"` // with the tag "bAck"
}

// awaitAcks reads on until the group has acknowledged so many different messages. A broker shows a record a moment
// after it has stored it.
func (l *ackLog) awaitAcks(ctx context.Context, group string, want int) error {
	type place struct {
		queue  int
		offset int64
	}
	acked := map[place]bool{}
	for lastRecord := time.Now(); len(acked) < want; {
		records, next, err := l.client.Read(ctx, protocol.ToolsGroup, l.queue, l.offset, 32)
		if err != nil {
			return err
		}
		if next == l.offset {
			if time.Since(lastRecord) > 5*time.Second {
				return fmt.Errorf("the broker has the acknowledgements of %d of %d messages", len(acked), want)
			}
			time.Sleep(10 * time.Millisecond)
			continue
		}
		l.offset, lastRecord = next, time.Now()
		for _, r := range records {
			if r.Tag != "ack" && r.Tag != "bAck" {
				continue
			}
			var ack storedAck
			if err := json.Unmarshal(r.Body, &ack); err != nil {
				return fmt.Errorf("a stored acknowledgement: %w", err)
			}
			if ack.Group != group || protocol.IsRetryTopic(ack.Topic) {
				continue
			}
			if r.Tag == "ack" {
				ack.Offsets = []int64{ack.Offset}
			}
			for _, offset := range ack.Offsets {
				acked[place{ack.Queue, offset}] = true
			}
		}
	}
	return nil
}
