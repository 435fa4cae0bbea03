package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"time"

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
	// The frames go through the same keys as the clients do.
	ids := protocol.NewIDSource(netip.IPv6Loopback())
	frames := make([]readyFrame, len(keys)/batch)
	for i := range frames {
		frames[i], err = m.sendFrame(i%queues, keys[i*batch:(i+1)*batch], ids)
		if err != nil {
			return err
		}
	}
	first, err := m.sendFrame(0, keys[:1], ids)
	if err != nil {
		return err
	}
	if _, err := w.exchange(1, func(i int) ([]byte, bool) { return first.bytes, i == 0 }); err != nil {
		return err
	}
	m.begin()
	_, err = w.exchange(inFlight/batch, func(i int) ([]byte, bool) {
		if !m.more() {
			return nil, false
		}
		m.next.Add(int64(batch))
		frame := frames[i%len(frames)]
		frame.renumber(i)
		return frame.bytes, true
	})
	m.end(int(m.next.Load()), nil)
	return err
}

// A readyFrame is an encoded send request.
type readyFrame struct {
	bytes []byte
	ids   [][]byte // the id of each message, inside bytes
}

// renumber gives the messages ids that no other request has. A broker indexes each id, and a repeated one costs it less.
func (f readyFrame) renumber(request int) {
	number := binary.BigEndian.AppendUint32(nil, uint32(request))
	for _, id := range f.ids {
		hex.Encode(id, number) // the rest of the id tells the messages of one request apart
	}
}

// sendFrame returns a request that has one message for each key.
func (m *meter) sendFrame(queue int, keys []string, source *protocol.IDSource) (readyFrame, error) {
	h := &protocol.SendRequest{Group: m.Group, Topic: m.Topic, TemplateTopic: protocol.TemplateTopic, TemplateQueues: 4, QueueID: int32(queue)}
	h.Batch = len(keys) > 1
	var ids []string
	var body []byte
	for _, key := range keys {
		id := source.Next(time.Now())
		ids = append(ids, id)
		properties := protocol.AppendProperty(nil, protocol.PropTag, "tag")
		properties = protocol.AppendProperty(properties, protocol.PropKeys, key)
		properties = protocol.AppendProperty(properties, protocol.PropID, id)
		if h.Batch {
			body = protocol.Entry{Body: m.Body, Properties: properties}.Append(body, nil)
		} else {
			body = m.Body
			h.Properties = string(properties)
		}
	}
	encoded, err := protocol.NewCommand(protocol.ReqSend, h, body).AppendBinary(nil)
	if err != nil {
		return readyFrame{}, err
	}
	frame := readyFrame{bytes: encoded}
	for _, id := range ids {
		at := bytes.Index(encoded, []byte(id))
		frame.ids = append(frame.ids, encoded[at:at+len(id)])
	}
	return frame, nil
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
