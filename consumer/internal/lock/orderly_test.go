package lock_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/lock"
	"github.com/rocketmq/rocketmq/consumer/internal/test/parttest"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestDeliveryEndsWithTheLeaseAndCommitsWithTheExpiry(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	timing := patientTiming()
	m := orderly(c, timing)
	held := m.acquire(c.Queues[0])
	granted := held.GrantedAt()

	assert.True(t, held.AllowsDelivery(granted.Add(timing.Lease-1)))
	assert.False(t, held.AllowsDelivery(granted.Add(timing.Lease)))
	assert.True(t, held.AllowsCommit(granted.Add(timing.Expiry-1)))
	assert.False(t, held.AllowsCommit(granted.Add(timing.Expiry)))
	assert.ErrorIs(t, m.first(&held.losses), lock.ErrLost)
	assert.ErrorIs(t, c.Reports.Await(t, fault.OpRenewLock), lock.ErrLost)

	m.renew(held)
	assert.False(t, held.AllowsDelivery(time.Now()), "a grant does not bring a lease back")
	assert.False(t, held.AllowsCommit(time.Now()))
	assert.Len(t, held.losses.All(), 1)
}

func TestALeaseCountsFromTheRequestAndNotFromTheAnswer(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	arrived, release := c.Hold(protocol.ReqLock)
	held := orderly(c, patientTiming()).beginAcquire(c.Queues[0])
	arrived()
	beforeTheAnswer := time.Now()
	release()
	require.NoError(t, held.acquired())
	assert.WithinRange(t, held.GrantedAt(), beforeTheAnswer.Add(-time.Hour), beforeTheAnswer)
}

func TestALeaseEndsEvenIfNobodyAsks(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	timing := patientTiming()
	timing.Lease = 20 * time.Millisecond
	m := orderly(c, timing)
	held := m.acquire(c.Queues[0])
	assert.ErrorIs(t, m.first(&held.losses), lock.ErrLost)
	assert.True(t, held.AllowsCommit(time.Now()), "the broker still keeps the lock")
}

func TestALockThatTheBrokerGaveAwayAllowsNothing(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	q := c.Queues[0]
	m := orderly(c, patientTiming())
	held := m.acquire(q)
	m.requestAs(m.id, protocol.ReqUnlock, q)
	m.requestAs("other", protocol.ReqLock, q)

	m.policy.RenewSoon()
	assert.ErrorIs(t, m.first(&held.losses), lock.ErrLost)
	assert.False(t, held.AllowsDelivery(time.Now()))
	assert.False(t, held.AllowsCommit(time.Now()))
}

func TestAFailedRenewalIsRepeatedEarlyAndCostsNoLease(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	m := orderly(c, patientTiming())
	held := m.acquire(c.Queues[0])

	c.Intercept(protocol.ReqLock, parttest.Times(2, parttest.Refuse(protocol.SystemError)))
	m.renew(held)
	assert.True(t, held.AllowsDelivery(time.Now()))
	assert.Len(t, c.Reports.Of(fault.OpLock), 1)
}

func TestTheHolderHearsWhyAnOrderlyLockCannotBeAskedFor(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	c.Intercept(protocol.ReqLock, parttest.Refuse(protocol.NoPermission))
	m := orderly(c, patientTiming())
	wanted := m.beginAcquire(c.Queues[0])
	assert.ErrorIs(t, m.first(&wanted.delays), rocketmq.ErrDenied)
	assert.Zero(t, wanted.GrantedAt())
}

func TestDuringCloseReleaseWaitsUntilAnOrderlyLockIsReturned(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	m := orderly(c, patientTiming())
	held := m.acquire(c.Queues[0])

	c.Intercept(protocol.ReqUnlock, parttest.Times(2, parttest.Refuse(protocol.SystemError)))
	m.env.Life.BeginClose()
	held.Release()
	assert.Empty(t, m.owner(c.Queues[0]))
}
