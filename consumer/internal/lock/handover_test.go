package lock_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/test/parttest"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestAHandoverLockIsNotKeptUnderTheRealGroup(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	m := handover(c, time.Hour)
	m.acquire(c.Queues[0])
	assert.Equal(t, m.id, m.owner(c.Queues[0]))
	assert.Empty(t, c.Mock.Locks(m.env.WireGroup()))
}

func TestAMemberThatWentOnWithoutTheLockKeepsAskingForIt(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	q := c.Queues[0]
	m := handover(c, time.Millisecond)
	m.requestAs("other", protocol.ReqLock, q)

	held := m.acquire(q)
	assert.Zero(t, held.GrantedAt())
	assert.True(t, held.AllowsDelivery(time.Now()))
	assert.True(t, held.AllowsCommit(time.Now()))

	asked := len(c.Requests(protocol.ReqLock))
	c.Await("more requests", func() bool { return len(c.Requests(protocol.ReqLock)) >= asked+2 })
	m.requestAs("other", protocol.ReqUnlock, q)
	m.awaitOwner(q, m.id)
}

func TestAForbiddenHandoverLockIsNeitherAwaitedNorReported(t *testing.T) {
	c := parttest.Start(t, mockbroker.Options{}, 1)
	c.Intercept(protocol.ReqLock, parttest.Refuse(protocol.NoPermission))
	c.Intercept(protocol.ReqUnlock, parttest.Refuse(protocol.NoPermission))
	held := handover(c, time.Hour).acquire(c.Queues[0])
	held.Release()
	assert.Empty(t, held.delays.All())
	assert.Empty(t, c.Reports.Of(fault.OpLock))
	assert.Empty(t, c.Reports.Of(fault.OpUnlock))
}

func TestOnlyTheLocksOfADepartedMemberAreFreed(t *testing.T) {
	const reconnectGrace = 250 * time.Millisecond
	c := parttest.Start(t, mockbroker.Options{}, 2)
	m := handover(c, time.Hour, "departed")
	m.requestAs("present", protocol.ReqLock, c.Queues[0])
	m.requestAs("departed", protocol.ReqLock, c.Queues[1])

	m.beginAcquire(c.Queues[0])
	began := time.Now()
	freed := m.acquire(c.Queues[1])
	assert.Greater(t, freed.GrantedAt().Sub(began), reconnectGrace, "it may only have lost its connection")
	assert.Equal(t, m.id, m.owner(c.Queues[1]))
	assert.Equal(t, "present", m.owner(c.Queues[0]))
}
