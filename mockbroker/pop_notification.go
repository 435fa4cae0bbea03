package mockbroker

import (
	"container/list"
	"strconv"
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
	return notificationAnswer(protocol.NotificationResponse{IsFull: true})
}

// pollWait is how long a pop or a notification may still wait. It is negative if its time is over.
func pollWait(bornTime, pollMillis int64) time.Duration {
	wait := time.Duration(min(max(pollMillis, 0), maxWait.Milliseconds())) * time.Millisecond
	if bornTime == 0 {
		return wait
	}
	left := time.Until(time.UnixMilli(bornTime).Add(wait)) // a client's time, and so real time
	if wait == 0 {
		return min(left, 0) // it does not wait, even if it is born in the future
	}
	return left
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
	return notificationAnswer(answer)
}

// notificationAnswer writes both fields, even if they are false.
func notificationAnswer(answer protocol.NotificationResponse) *remoting.Command {
	return &remoting.Command{Fields: remoting.Fields{
		{Key: "hasMsg", Value: strconv.FormatBool(answer.HasMessage)}, {Key: "pollingFull", Value: strconv.FormatBool(answer.IsFull)},
	}}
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
