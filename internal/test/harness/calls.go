package harness

import (
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
)

// A Call is a message as it was given to a handler.
type Call struct {
	*rocketmq.Received
	Member int // counts the harness's push consumers from 0
	Began  time.Time
}

// Messages lists the messages of calls.
func Messages(calls []Call) (msgs []*rocketmq.Received) {
	for _, c := range calls {
		msgs = append(msgs, c.Received)
	}
	return msgs
}

// Bodies lists the bodies of calls or of messages.
func Bodies[M Call | *rocketmq.Received](items []M) []string {
	bodies := make([]string, len(items))
	for i, item := range items {
		switch item := any(item).(type) {
		case Call:
			bodies[i] = string(item.Body)
		case *rocketmq.Received:
			bodies[i] = string(item.Body)
		}
	}
	return bodies
}

// AwaitCalls returns the calls once there are at least n. On the mock it moves the clock, so that retries fall due.
func (h *Harness) AwaitCalls(n int) []Call {
	h.T.Helper()
	h.AwaitDue(h.T, retryStep, strconv.Itoa(n)+" deliveries", func() bool { return len(h.Calls.All()) >= n })
	return h.Calls.All()
}

// AwaitBodies waits until each of these has been delivered. There must be at least one.
func (h *Harness) AwaitBodies(bodies []string) {
	h.T.Helper()
	require.NotEmpty(h.T, bodies, "there is nothing to wait for")
	missing, read := map[string]bool{}, 0
	for _, body := range bodies {
		missing[body] = true
	}
	h.Await("every message", func() bool {
		for _, c := range h.Calls.All()[read:] {
			delete(missing, string(c.Body))
			read++
		}
		return len(missing) == 0
	})
}
