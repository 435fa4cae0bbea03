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
