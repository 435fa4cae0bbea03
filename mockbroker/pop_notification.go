package mockbroker

import (
	"container/list"
	"time"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// A notification is a long poll that says when a pop would find a message. It waits as a pop does, in lines of its own.

func newHeldNotifications(b *broker) *heldPops {
	held := newHeldPops(b)
	held.read = b.lookForMessages
	held.keepsWaiting = hasNoMessage
	held.next = endingLast
	return held
}

func (b *broker) notification(r *request, h *protocol.NotificationRequest) *remoting.Command {
	asPop := &protocol.PopRequest{QueueRequest: h.QueueRequest, Group: h.Group}
	wait := pollWait(h.BornTime, h.PollMillis)
	resp := b.lookForMessages(r, asPop)
	if !hasNoMessage(resp) || wait <= 0 || !b.server.conns[r.conn] {
		return resp
	}
	if b.notifications.hold(r, asPop, wait) {
		return nil
	}
	return protocol.NewCommand(protocol.Success, &protocol.NotificationResponse{IsFull: true}, nil)
}

// pollWait is how long a pop or a notification may still wait. It is negative if its time is over.
func pollWait(bornTime, pollMillis int64) time.Duration {
	wait := time.Duration(min(max(pollMillis, 0), maxWait.Milliseconds())) * time.Millisecond
	if bornTime != 0 { // a client's time, and so real time
		return time.Until(time.UnixMilli(bornTime).Add(wait))
	}
	return wait
}

// lookForMessages answers a notification with what there is now. It applies no filter.
func (b *broker) lookForMessages(r *request, h *protocol.PopRequest) *remoting.Command {
	if _, refusal := b.popSelection(r, h); refusal != nil {
		return refusal
	}
	var answer protocol.NotificationResponse
	for _, q := range b.queuesToPop(h) {
		_, end := b.store.Range(q)
		answer.HasMessage = answer.HasMessage || b.popPosition(groupQueue{h.Group, q}, protocol.PopFromFirst) < end
	}
	return protocol.NewCommand(protocol.Success, &answer, nil)
}

func hasNoMessage(resp *remoting.Command) bool {
	var answer protocol.NotificationResponse
	return resp.Code == protocol.Success && protocol.DecodeFields(resp.Fields, &answer) == nil && !answer.HasMessage
}

// endingLast is the notification that RocketMQ wakes. Of requests that ask for the same wait, that is the newest.
func endingLast(line *list.List) *heldPop {
	last := oldest(line)
	for e := line.Front(); e != nil; e = e.Next() {
		if p := e.Value.(*heldPop); !p.endsAt.Before(last.endsAt) {
			last = p
		}
	}
	return last
}
