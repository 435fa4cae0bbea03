package lock_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/lock"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/test/parttest"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestMain(m *testing.M) { testrun.Main(m) }

// A member is one client with one policy.
type member struct {
	*parttest.Cluster
	env    *part.Env
	policy lock.Policy
	id     string
	group  string // under which the broker keeps its locks
}

// patientTiming renews only when the test asks for it, and lets no lease end by itself.
func patientTiming() *lock.Timing {
	return &lock.Timing{Renew: time.Hour, Lease: 2 * time.Hour, Expiry: 3 * time.Hour, UnlockFor: time.Hour}
}

func orderly(c *parttest.Cluster, timing *lock.Timing) *member {
	env := c.NewEnv(cluster.Options{})
	return &member{c, env, lock.Orderly(env, timing), env.Cluster.ID(), env.WireGroup()}
}

func handover(c *parttest.Cluster, wait time.Duration, departed ...string) *member {
	env := c.NewEnv(cluster.Options{})
	leftAt := map[string]time.Time{}
	for _, id := range departed {
		leftAt[id] = time.Now()
	}
	policy := lock.Handover(env, patientTiming(), wait, func() (map[string]time.Time, bool) { return leftAt, true })
	return &member{c, env, policy, env.Cluster.ID(), env.WireGroup() + ".handover"}
}

// A heldLock is a Lock, and the Holder that records what happens to it.
type heldLock struct {
	lock.Lock
	delays, losses harness.Log[error]
	// acquired waits for Acquire, and returns the error of its context.
	acquired func() error
}

func (h *heldLock) LockDelayed(err error) { h.delays.Add(err) }
func (h *heldLock) LockLost(cause error)  { h.losses.Add(cause) }

func (m *member) beginAcquire(q rocketmq.Queue) *heldLock {
	h := new(heldLock)
	h.Lock = m.policy.NewLock(q, h)
	h.acquired = parttest.Go(m.T, func() error {
		h.Acquire(m.Ctx)
		return m.Ctx.Err()
	})
	return h
}

func (m *member) acquire(q rocketmq.Queue) *heldLock {
	m.T.Helper()
	h := m.beginAcquire(q)
	require.NoError(m.T, h.acquired())
	return h
}

// renew waits for a renewal of h to be granted.
func (m *member) renew(h *heldLock) {
	m.T.Helper()
	before := h.GrantedAt()
	m.Await("the clock to move", func() bool { return time.Now().After(before) })
	m.policy.RenewSoon()
	m.Await("a renewal", func() bool { return h.GrantedAt().After(before) })
}

// first waits for a log's first error.
func (m *member) first(log *harness.Log[error]) error {
	m.T.Helper()
	m.Await("the holder to be told", func() bool { return len(log.All()) > 0 })
	return log.All()[0]
}

// owner returns the client id for which the broker keeps q locked, or "".
func (m *member) owner(q rocketmq.Queue) string {
	return m.Mock.Locks(m.group)[rocketmq.Queue(m.env.NS.WrapQueue(q))]
}

func (m *member) awaitOwner(q rocketmq.Queue, clientID string) {
	m.T.Helper()
	m.Await(fmt.Sprintf("the lock's owner to be %q", clientID), func() bool { return m.owner(q) == clientID })
}

// requestAs locks or unlocks q in the name of any client.
func (m *member) requestAs(clientID string, code int32, q rocketmq.Queue) {
	m.T.Helper()
	body := protocol.LockRequest{ClientID: clientID, Group: m.group, Queues: []protocol.MessageQueue{m.env.NS.WrapQueue(q)}}
	m.Ask(q, protocol.NewCommand(code, nil, protocol.Marshal(body)))
}

func TestAcquireWaitsForThePreviousOwnersRelease(t *testing.T) {
	t.Parallel()
	for name, join := range map[string]func(*parttest.Cluster) *member{
		"orderly":   func(c *parttest.Cluster) *member { return orderly(c, patientTiming()) },
		"hand-over": func(c *parttest.Cluster) *member { return handover(c, time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			c := parttest.Start(t, mockbroker.Options{}, 1)
			q := c.Queues[0]
			previous, next := join(c), join(c)
			held := previous.acquire(q)

			wanted := next.beginAcquire(q)
			require.NoError(t, next.first(&wanted.delays))
			assert.Zero(t, wanted.GrantedAt())

			held.Release()
			assert.NotEqual(t, previous.id, next.owner(q), "Release waits for the answer")
			require.NoError(t, wanted.acquired())
			assert.Equal(t, next.id, next.owner(q))
		})
	}
}

func TestLocksAreRenewedUnasked(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	timing := patientTiming()
	timing.Renew = 5 * time.Millisecond
	held := orderly(c, timing).acquire(c.Queues[0])
	for range 3 {
		before := held.GrantedAt()
		c.Await("a renewal", func() bool { return held.GrantedAt().After(before) })
	}
}

func TestAnAbandonedLockIsNeitherRenewedNorReturned(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 2)
	m := orderly(c, patientTiming())
	abandoned := m.acquire(c.Queues[0])
	kept := m.acquire(c.Queues[1])

	abandoned.Abandon()
	m.renew(kept)
	renewal, err := protocol.Unmarshal[protocol.LockRequest](c.LastRequest(protocol.ReqLock).Body)
	require.NoError(t, err)
	assert.Equal(t, []protocol.MessageQueue{m.env.NS.WrapQueue(c.Queues[1])}, renewal.Queues)
	assert.Equal(t, m.id, m.owner(c.Queues[0]))
}

func TestAFailedUnlockIsRepeatedInTheBackground(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	q := c.Queues[0]
	m := orderly(c, patientTiming())
	held := m.acquire(q)

	c.Intercept(protocol.ReqUnlock, parttest.Refuse(protocol.SystemError))
	held.Release()
	assert.Equal(t, m.id, m.owner(q))
	assert.Len(t, c.Reports.Of(fault.OpUnlock), 1)

	c.Intercept(protocol.ReqUnlock, parttest.Request.Forward)
	m.awaitOwner(q, "")
}

func TestALockThatIsTakenAgainIsNoLongerReturned(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	q := c.Queues[0]
	m := orderly(c, patientTiming())
	c.Intercept(protocol.ReqUnlock, parttest.Refuse(protocol.SystemError))
	m.acquire(q).Release()

	again := m.acquire(q)
	unlocks := len(c.Requests(protocol.ReqUnlock))
	m.renew(again) // which is also a retry
	assert.Len(t, c.Requests(protocol.ReqUnlock), unlocks)
}

func TestARequestThatTheBrokerRunsLateIsUndone(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	q := c.Queues[0]
	timing := patientTiming()
	timing.LateRequests = time.Hour
	m := orderly(c, timing)
	c.Intercept(protocol.ReqLock, parttest.Times(1, parttest.HangUp))
	held := m.acquire(q)

	m.requestAs(m.id, protocol.ReqUnlock, q)
	m.awaitOwner(q, m.id)

	held.Release()
	m.requestAs(m.id, protocol.ReqLock, q)
	m.awaitOwner(q, "")
}
