package main

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

// A ledger notes, by body, what the broker has confirmed. A request that got no answer may have had either fate.
type ledger struct {
	t            *testing.T
	sent, rounds atomic.Int64
	mustCome     sync.Map // true: it was popped and not acknowledged. False: it was acknowledged or recalled
}

// call returns nil once the broker is gone.
func (l *ledger) call(conn *remoting.Conn, req *remoting.Command) *remoting.Command {
	resp, err := conn.Call(l.t.Context(), req)
	if err != nil || !assert.Zero(l.t, resp.Code, resp.Remark) {
		return nil
	}
	return resp
}

func (l *ledger) send(conn *remoting.Conn, delaySeconds string) (body string, resp *remoting.Command) {
	body = strconv.FormatInt(l.sent.Add(1), 10)
	properties := protocol.AppendProperty(protocol.AppendProperty(nil, protocol.PropID, body), protocol.PropDelaySecs, delaySeconds)
	return body, l.call(conn, protocol.NewCommand(protocol.ReqSend, &protocol.SendRequest{
		Topic: "load", TemplateTopic: protocol.TemplateTopic, TemplateQueues: 1, Properties: string(properties),
	}, []byte(body)))
}

// recallOne and popOne report whether the broker still answers.
func (l *ledger) recallOne(conn *remoting.Conn) bool {
	body, resp := l.send(conn, "3600")
	if resp == nil {
		return false
	}
	if l.call(conn, protocol.NewCommand(protocol.ReqRecall, &protocol.RecallRequest{Topic: "load", Handle: resp.Fields.Get("recallHandle")}, nil)) == nil {
		return false
	}
	l.mustCome.Store(body, false)
	return true
}

func (l *ledger) popOne(conn *remoting.Conn) bool {
	if _, resp := l.send(conn, ""); resp == nil {
		return false
	}
	queue := protocol.QueueRequest{Topic: "load"}
	resp := l.call(conn, protocol.NewCommand(protocol.ReqPop,
		&protocol.PopRequest{QueueRequest: queue, Group: "g", MaxMessages: 1, InvisibleMillis: time.Hour.Milliseconds()}, nil))
	var h protocol.PopResponse
	if resp == nil || !assert.NoError(l.t, protocol.DecodeFields(resp.Fields, &h)) {
		return false
	}
	var rec protocol.Record
	_, err := rec.Decode(resp.Body)
	assert.NoError(l.t, err)
	receipt := protocol.Receipt{Checkpoint: h.Checkpoint, StartOffset: rec.QueueOffset, Broker: "broker-a", Offset: rec.QueueOffset}
	ack := protocol.AckRequest{QueueRequest: queue, Group: "g", Offset: rec.QueueOffset, Receipt: receipt.String()}

	if l.rounds.Add(1)%2 == 0 {
		l.mustCome.Store(string(rec.Body), true)
		change := protocol.ChangeInvisibleRequest{AckRequest: ack, InvisibleMillis: time.Hour.Milliseconds()}
		return l.call(conn, protocol.NewCommand(protocol.ReqChangeInvisible, &change, nil)) != nil
	}
	if l.call(conn, protocol.NewCommand(protocol.ReqAck, &ack, nil)) == nil {
		return false
	}
	l.mustCome.Store(string(rec.Body), false)
	return true
}

func TestPopsAcksAndRecallsOutliveAKill(t *testing.T) {
	t.Parallel()
	dir, l := t.TempDir(), &ledger{t: t}
	for range *kills {
		cmd := command(t, "-dir", dir)
		r, _ := route(t, start(t, cmd))
		conn, enough := dial(t, r.Brokers[0].Addrs[0]), l.rounds.Load()+100
		var clients sync.WaitGroup
		for range 8 {
			clients.Go(func() {
				for isUp := true; isUp; {
					isUp = l.popOne(conn) && l.recallOne(conn)
				}
			})
		}
		testenv.Await(t, "enough pops", func() bool { return l.rounds.Load() >= enough })
		require.NoError(t, cmd.Process.Kill())
		require.Error(t, cmd.Wait())
		clients.Wait()
	}

	c := mockbroker.Run(t, mockbroker.Options{Dir: dir})
	var popped int64
	for _, offset := range c.Committed("g", "load") {
		popped += offset
	}
	c.Advance(2 * time.Hour)
	comes := map[string]bool{}
	for _, m := range slices.Concat(c.Messages("load")[popped:], c.Messages("%RETRY%g_load")) {
		comes[string(m.Body)] = true
	}
	checked := 0
	for body, mustCome := range l.mustCome.Range {
		require.Equal(t, mustCome, comes[fmt.Sprint(body)], "message %s", body)
		checked++
	}
	t.Logf("%d kills, %d messages checked", *kills, checked)
}
