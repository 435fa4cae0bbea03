package budget

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/consumer/internal/task"
)

func TestTheBudgetServesItsLineInTurn(t *testing.T) {
	b := New(100)
	require.True(t, b.Take(80, 0))
	large := b.Claim(150, task.NewSignal())
	small := b.Claim(10, task.NewSignal())
	assert.False(t, b.Granted(small) || b.Take(10, 0), "nothing new passes the line")

	b.Refund(80)
	assert.True(t, b.Granted(large), "alone, it may exceed the limit")
	assert.False(t, b.Granted(small))
	b.Withdraw(large)
	assert.True(t, b.Granted(small))
	assert.Equal(t, 10, b.Used())
}

func TestWorkThatHoldsBytesMayGrowPastWaitingClaims(t *testing.T) {
	b := New(100)
	require.True(t, b.Take(40, 0))
	require.True(t, b.Take(40, 0))
	wake := task.NewSignal()
	claim := b.Claim(50, wake)

	assert.True(t, b.Take(20, 40))
	assert.False(t, b.Take(1, 60), "the budget is full, and this work is not alone")
	assert.Empty(t, wake)

	b.Refund(60)
	assert.True(t, b.Granted(claim))
	assert.Len(t, wake, 1)
	assert.Equal(t, 90, b.Used())
}

func TestAWithdrawnClaimLetsTheNextOneThrough(t *testing.T) {
	b := New(100)
	require.True(t, b.Take(80, 0))
	large := b.Claim(50, task.NewSignal())
	small := b.Claim(20, task.NewSignal())
	b.Withdraw(large)
	assert.True(t, b.Granted(small))
	assert.Equal(t, 100, b.Used())
}

func TestTheFairShareFollowsTheUsers(t *testing.T) {
	b := New(120)
	assert.Equal(t, 120, b.FairShare())
	for range 4 {
		b.Join()
	}
	b.Leave()
	assert.Equal(t, 40, b.FairShare())
}
