package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"net"
	"strings"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

const fullPull = 32 // the most messages that a broker returns

// ceiling writes ready-made frames on one connection, and skips over the answers: what the broker can give.
func (m *meter) ceiling() error {
	conn, err := net.Dial("tcp", m.Broker)
	if err != nil {
		return err
	}
	defer conn.Close()
	w := wire{conn, bufio.NewReaderSize(conn, 1<<20)}
	if m.Work == drain {
		return m.ceilingDrain(w)
	}

	// Messages that are in flight together travel in batches of 32.
	inFlight := max(m.InFlight, m.Callers*m.Batch)
	batch := min(inFlight, 32)
	frames := make([][]byte, queues)
	for q := range frames {
		if frames[q], err = m.sendFrame(q, batch); err != nil {
			return err
		}
	}
	first, err := m.sendFrame(0, 1)
	if err != nil {
		return err
	}
	if _, err := w.exchange(1, func(i int) ([]byte, bool) { return first, i == 0 }); err != nil {
		return err
	}
	m.begin()
	_, err = w.exchange(inFlight/batch, func(i int) ([]byte, bool) {
		if !m.more() {
			return nil, false
		}
		m.next.Add(int64(batch))
		return frames[i%queues], true
	})
	m.end(int(m.next.Load()), nil)
	return err
}

func (m *meter) sendFrame(queue, batch int) ([]byte, error) {
	properties := protocol.AppendProperty(nil, protocol.PropTag, "tag")
	properties = protocol.AppendProperty(properties, protocol.PropKeys, keys[queue])
	properties = protocol.AppendProperty(properties, protocol.PropID, strings.Repeat("0", protocol.IDLength))
	h := &protocol.SendRequest{Group: m.Group, Topic: m.Topic, TemplateTopic: protocol.TemplateTopic, TemplateQueues: 4, QueueID: int32(queue)}
	if batch == 1 {
		h.Properties = string(properties)
		return protocol.NewCommand(protocol.ReqSend, h, m.Body).AppendBinary(nil)
	}
	var body []byte
	for range batch {
		body = protocol.Entry{Body: m.Body, Properties: properties}.Append(body, nil)
	}
	h.Batch = true
	return protocol.NewCommand(protocol.ReqSend, h, body).AppendBinary(nil)
}

func (m *meter) ceilingDrain(w wire) error {
	var frames [][]byte
	for offset := 0; offset < m.Messages/queues; offset += fullPull {
		for q := range int32(queues) {
			frame, err := protocol.NewCommand(protocol.ReqPull, &protocol.PullRequest{
				QueueRequest: protocol.QueueRequest{Topic: m.Topic, QueueID: q}, Group: m.Group, Offset: int64(offset),
				MaxMessages: fullPull, SysFlag: protocol.PullSubscription, Expression: "*", ExpressionType: protocol.ExpressionTag,
			}, nil).AppendBinary(nil)
			if err != nil {
				return err
			}
			frames = append(frames, frame)
		}
	}
	m.begin()
	read, err := w.exchange(2*queues, func(i int) ([]byte, bool) { return frames[i%len(frames)], i < len(frames) })
	m.end(m.Messages, nil)
	if least := int64(m.Messages) * int64(protocol.MinRecordBytes+len(m.Body)); err == nil && read < least {
		return fmt.Errorf("the pulls returned %d bytes, and the backlog has over %d", read, least)
	}
	return err
}

type wire struct {
	conn net.Conn
	in   *bufio.Reader
}

// exchange keeps window requests in flight for as long as next has any, and returns the bytes that came back.
func (w wire) exchange(window int, next func(i int) ([]byte, bool)) (read int64, err error) {
	for written, answered := 0, 0; ; answered++ {
		for ; written-answered < window; written++ {
			frame, ok := next(written)
			if !ok {
				break
			}
			if _, err := w.conn.Write(frame); err != nil {
				return read, err
			}
		}
		if answered == written {
			return read, nil
		}
		prefix, err := w.in.Peek(4)
		if err != nil {
			return read, err
		}
		n, err := w.in.Discard(4 + int(binary.BigEndian.Uint32(prefix)))
		if read += int64(n); err != nil {
			return read, err
		}
	}
}
